// What a page shows first. Most heads look at a sink, at the token itself or at its neighbour, and most rows
// predict nothing that the reader asked for. So it opens on a row that decided the answer, and on the head
// that reaches for a word there.
import { answerRows, choseNext, forEachWeight, hasRow, sinkShare } from "./data.js";
import { tokenLabel } from "./words.js";

/** @typedef {import("./data.js").Head} Head */
/** @typedef {import("./data.js").Stack} Stack */
/** @typedef {{head: Head, token: number, hidesSinks: boolean, reason: string}} Opening */

// Of a long text, only so many rows are searched.
const mostRows = 64;

/** @param {string} token */
function wordOf(token) {
  return /^\s*[\p{L}\p{N}]/u.test(token) ? token.trim().toLowerCase() : "";
}

/**
 * The heaviest cell among those that count.
 * @param {Head[]} heads
 * @param {number[]} rows
 * @param {(query: number, key: number) => boolean} counts
 */
function heaviestCell(heads, rows, counts) {
  let best = { head: heads[0], query: rows[0], key: -1, weight: 0 };
  for (const head of heads) {
    for (const query of rows) {
      forEachWeight(head, query, (key, weight) => {
        if (weight > best.weight && counts(query, key)) best = { head, query, key, weight };
      });
    }
  }
  return best;
}

/**
 * The row that chose the output's first word, or that predicts one. Failing those, many.
 * @param {Stack} stack
 */
function tellingRows(stack) {
  const { tokens, queries } = stack.header;
  const answer = answerRows(stack);
  const predicting = Object.keys(stack.extras.predictions).map(Number).filter((row) => hasRow(stack, row));
  const rows = [...answer.filter((row) => wordOf(tokens[row + 1])), ...answer, ...predicting];
  if (rows.length > 0) return rows.slice(0, 1);
  return stack.name === "encoder" ? queries.slice(0, mostRows) : queries.slice(-1);
}

/**
 * @param {Stack} stack
 * @returns {Omit<Opening, "hidesSinks">}
 */
function findOpening(stack) {
  const { heads, keys, queries, isSink } = stack;
  const rows = tellingRows(stack);
  const quoted = (/** @type {number} */ key) => `“${tokenLabel(keys, key)}”`;
  const words = keys.tokens.map((token, key) => (isSink[key] ? "" : wordOf(token)));
  // Early layers match tokens by their place and spelling, and later ones by what they mean.
  const late = heads.slice(Math.floor(heads.length / 2));
  if (stack.name === "cross") {
    const head = late.reduce((a, b) => (Number(b.scores.alignment) > Number(a.scores.alignment) ? b : a));
    const startsWord = (/** @type {number} */ row) => /^ \p{L}/u.test(queries.tokens[row + 1] || "");
    const { query } = heaviestCell([head], [...rows, ...answerRows(stack).slice(0, mostRows)],
      (row, key) => startsWord(row) && words[key] !== "");
    return { head, token: query, reason: "Of the later heads, this one best follows the source from word to word." };
  }
  const [likeliest] = stack.extras.predictions[rows[0]] || [];
  const next = wordOf(choseNext(stack, rows[0]) ? queries.tokens[rows[0] + 1] : likeliest ? likeliest.token : "");
  const isCopy = (/** @type {number} */ query, /** @type {number} */ key) => words[key] === next && key !== query;
  const copies = [...new Set(late.map(({ layer }) => layer))]
    .map((layer) => heaviestCell(late.filter((head) => head.layer === layer), rows, isCopy));
  // The first heads to find the word tend to copy it, and the last to hold it back.
  const enough = Math.max(0.1, ...copies.map(({ weight }) => weight / 2));
  const copy = copies.find(({ weight }) => weight >= enough);
  if (copy && next !== "") {
    const reason = `This head is among the first to look at ${quoted(copy.key)} as the model predicts that word.`;
    return { head: copy.head, token: copy.query, reason };
  }
  const far = (/** @type {number} */ query, /** @type {number} */ key) => Math.abs(query - key) > 1 &&
    words[key] !== "" && words[key] !== words[query] && (rows.length === 1 || words[query] !== "");
  const { head, query, key } = heaviestCell(late, rows, far);
  if (key < 0) return { head, token: query, reason: "" };
  return { head, token: query, reason: `Of the later heads, this one ties ${quoted(query)} most firmly to a word ` +
    `further off: ${quoted(key)}.` };
}

/** @type {Map<Stack, Opening>} */
const openings = new Map();

/** @param {Stack} stack that has rows */
export function openingOf(stack) {
  if (!openings.has(stack)) {
    const found = findOpening(stack);
    openings.set(stack, { ...found, hidesSinks: sinkShare(found.head) > 0.3 });
  }
  return /** @type {Opening} */ (openings.get(stack));
}
