// The page at /: ask, see where the model looked, switch heads off, and compare the answers.
import { byId, element } from "../../report/viewer/dom.js";
import { showAnswers } from "./answer.js";
import { describeModel, Refused, useKey, viewerOf, wordsOf } from "./api.js";
import { showSwitches, showViewer } from "./stage.js";

/** @typedef {import("./answer.js").Answer} Answer */
/** @typedef {import("./api.js").Question} Question */

const examples = {
  "Who gets it?": "When Mary and John went to the store, John gave a drink to",
  "A pattern": "red fox, blue owl, green cat, red fox, blue owl, green",
  "Counting": "Monday, Tuesday, Wednesday,",
  "A story": "Once upon a time, there was a little",
};

const field = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (byId(id));
const settingsForm = /** @type {HTMLFormElement} */ (byId("settings"));
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** @type {Set<string>} */
const off = new Set();
let headsPerLayer = 0;
let running = new AbortController();

/** @type {{question: Question, whole: Answer} | null} */
let asked = null;

/** @param {unknown} error */
function showProblem(error) {
  const needsKey = error instanceof Refused && error.status === 401;
  byId("unlock").hidden = !needsKey;
  byId("examples").hidden = needsKey;
  byId("problem").hidden = !error;
  const message = error instanceof Refused ? error.message : "the server does not answer. Is it still running?";
  byId("problem").textContent = needsKey ? "This server needs its API key." : `That did not work: ${message}`;
}

/** Whole layers go by one name. */
function listHeadsOff() {
  /** @type {Map<string, string[]>} */
  const layers = new Map();
  for (const head of [...off].sort((a, b) => a.localeCompare(b, "en", { numeric: true }))) {
    const [layer] = head.split(".");
    layers.set(layer, [...(layers.get(layer) || []), head]);
  }
  const chip = (/** @type {string} */ name, /** @type {string[]} */ heads) => {
    const button = element("button", "", name);
    button.title = `Switch ${name} on again`;
    button.addEventListener("click", () => toggle(heads));
    return button;
  };
  byId("off").replaceChildren("Without", ...[...layers].flatMap(([layer, heads]) =>
    (heads.length === headsPerLayer ? [chip(`layer ${layer}`, heads)] : heads.map((head) => chip(head, [head])))));
  byId("restore").hidden = off.size === 0;
}

/**
 * The answers and the dump are asked for at once, so they share the server's steps. They agree, because the same
 * request always gives the same tokens.
 * @param {boolean} isSameText
 */
async function run(isSameText) {
  if (!asked) return;
  running.abort();
  const { signal } = running = new AbortController();
  if (!asked.whole.done) asked.whole = { words: [], done: false };
  const { question, whole } = asked;
  /** @type {Answer | null} */
  const changed = off.size > 0 ? { words: [], done: false } : null;
  const write = async (/** @type {Answer | null} */ answer, /** @type {string[]} */ heads) => {
    if (!answer || answer.done) return;
    for await (const words of wordsOf(question, heads, signal)) {
      answer.words.push(...words);
      showAnswers(whole, changed);
    }
    answer.done = true;
    if (!signal.aborted) showAnswers(whole, changed);
  };
  const look = async () => showViewer(await viewerOf(question, [...off], signal), { off, toggle }, isSameText, signal);

  showProblem(null);
  showAnswers(whole, changed);
  byId("stage").setAttribute("aria-busy", "true");
  const outcomes = await Promise.allSettled([write(whole, []), write(changed, [...off]), look()]);
  if (signal.aborted) return;
  const failure = outcomes.find((outcome) => outcome.status === "rejected");
  if (failure && "reason" in failure) showProblem(failure.reason);
  for (const id of ["stage", "whole", "changed"]) byId(id).setAttribute("aria-busy", "false");
}

/**
 * Off, unless all of them already are.
 * @param {string[]} heads
 */
function toggle(heads) {
  const areOff = heads.every((head) => off.has(head));
  for (const head of heads) off[areOff ? "delete" : "add"](head);
  listHeadsOff();
  showSwitches(off);
  run(true);
}

function ask() {
  const isChat = byId("chat").getAttribute("aria-pressed") === "true";
  // A space belongs to the token after it, so a last one would send the model astray.
  const prompt = field("prompt").value.replace(/ +$/, "");
  if (!prompt) return field("prompt").focus();
  const settings = {
    max_tokens: field("length").valueAsNumber,
    temperature: field("temperature").valueAsNumber,
    seed: Math.floor(Math.random() * 2 ** 32),
  };
  asked = { question: { prompt, isChat, settings }, whole: { words: [], done: false } };
  run(false);
}

/** @param {string} mode */
function chooseMode(mode) {
  for (const id of ["continue", "chat"]) byId(id).setAttribute("aria-pressed", String(id === mode));
  field("prompt").placeholder = `Type ${mode === "chat" ? "a question" : "the start of a sentence"}, and press Enter`;
}

async function connect() {
  const model = await describeModel();
  headsPerLayer = model.heads;
  document.title = `${model.id} · attn-run`;
  byId("model").textContent = model.id;
  byId("summary").textContent = `${model.layers} layers of ${model.heads} heads · ${model.precision}`;
  byId("modes").hidden = !model.chat_template;
  showProblem(null);
}

function applyTheme() {
  document.documentElement.dataset.theme = prefersDark.matches ? "dark" : "light";
}

for (const [name, prompt] of Object.entries(examples)) {
  const button = element("button", "plain", name);
  button.addEventListener("click", () => {
    field("prompt").value = prompt;
    chooseMode("continue");
    settingsForm.requestSubmit();
  });
  byId("examples").append(button);
}
for (const mode of ["continue", "chat"]) byId(mode).addEventListener("click", () => chooseMode(mode));
settingsForm.addEventListener("submit", (event) => {
  event.preventDefault();
  ask();
});
byId("prompt").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  settingsForm.requestSubmit();
});
byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  useKey(field("key").value);
  connect().catch(showProblem);
});
byId("restore").addEventListener("click", () => toggle([...off]));
prefersDark.addEventListener("change", applyTheme);
applyTheme();
connect().catch(showProblem);
