// The server, as any other client sees it.

/**
 * @typedef {object} Question
 * @property {string} prompt
 * @property {boolean} isChat
 * @property {{max_tokens: number, temperature: number, seed: number}} settings
 */

/**
 * @typedef {object} Word One token, or several if they share a character.
 * @property {string} text
 * @property {Map<string, number>} odds the log-probabilities of the likeliest tokens in its place
 */

const alternatives = 20;

let key = "";

/** @param {string} secret */
export function useKey(secret) {
  key = secret;
}

export class Refused extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} path
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 */
async function send(path, body, signal) {
  const headers = { "Content-Type": "application/json", ...(key ? { Authorization: `Bearer ${key}` } : {}) };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
  if (!response.ok) throw new Refused((await response.json()).error.message, response.status);
  return response;
}

/** @returns {Promise<{id: string, layers: number, heads: number, precision: string, chat_template: boolean}>} */
export async function describeModel() {
  return (await (await send("v1/models")).json()).data[0];
}

/**
 * @param {Question} question
 * @param {string[]} off
 */
function bodyOf({ prompt, isChat, settings }, off) {
  const text = isChat ? { messages: [{ role: "user", content: prompt }] } : { prompt };
  return { ...text, ...settings, ablate: off.join() };
}

/** @param {Response} response */
async function* eventsOf(response) {
  const reader = /** @type {ReadableStream<Uint8Array>} */ (response.body).getReader();
  const decoder = new TextDecoder();
  let pending = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const events = (pending + decoder.decode(part.value, { stream: true })).split("\n\n");
    pending = String(events.pop());
    yield* events.filter((event) => event.startsWith("data: {")).map((event) => JSON.parse(event.slice(6)));
  }
}

/** @typedef {{token: string, logprob: number}} Scored */

/**
 * Chat and completions each have their own form.
 * @param {{content?: (Scored & {top_logprobs: Scored[]})[], tokens: string[],
 *          top_logprobs: Record<string, number>[]}} logprobs
 * @returns {Word[]}
 */
function tokensOf({ content, tokens, top_logprobs: odds }) {
  if (!content) return tokens.map((text, index) => ({ text, odds: new Map(Object.entries(odds[index])) }));
  return content.map((one) => ({
    text: one.token,
    odds: new Map([one, ...one.top_logprobs].map(({ token, logprob }) => [token, logprob])),
  }));
}

/**
 * The answer's words, a few at a time.
 * @param {Question} question
 * @param {string[]} off
 * @param {AbortSignal} signal
 */
export async function* wordsOf(question, off, signal) {
  const path = question.isChat ? "v1/chat/completions" : "v1/completions";
  const body = { ...bodyOf(question, off), stream: true, logprobs: alternatives };
  /** @type {Word[]} */
  let tokens = [];
  for await (const { error, choices } of eventsOf(await send(path, body, signal))) {
    if (error) throw new Refused(error.message, 0);
    const [{ logprobs, text, delta }] = choices;
    const piece = delta ? delta.content : text;
    if (logprobs) tokens.push(...tokensOf(logprobs));
    if (!piece) continue;
    const areWhole = tokens.map((token) => token.text).join("") === piece;
    yield areWhole ? tokens : [{ text: piece, odds: tokens.length > 0 ? tokens[0].odds : new Map() }];
    tokens = [];
  }
}

/**
 * The viewer's page, for the same answer.
 * @param {Question} question
 * @param {string[]} off
 * @param {AbortSignal} signal
 */
export async function viewerOf(question, off, signal) {
  const body = { ...bodyOf(question, off), raw: !question.isChat, format: "html" };
  return (await send("attention", body, signal)).blob();
}
