// The buttons that set the view, and the keyboard.
import { currentTheme } from "./colour.js";
import { stacks } from "./data.js";
import { byId, element } from "./dom.js";
import { savePng, saveSvg } from "./export.js";
import { moveHead } from "./head_grid.js";
import { moveCursor, zoomBy } from "./heat_map.js";
import { choicesFor, cycle, pickToken, showStack, state, update, watch } from "./state.js";
import { capitalised, sinksName } from "./words.js";

/** @typedef {import("./state.js").Setting} Setting */

const shortcutDialog = /** @type {HTMLDialogElement} */ (byId("shortcuts"));

function switchTheme() {
  update({ theme: currentTheme() === "dark" ? "light" : "dark" });
}

// In the order in which a text passes through them.
const shownStacks = ["encoder", "decoder", "cross"]
  .flatMap((name) => stacks.filter((stack) => stack.name === name && stack.rowCount > 0));

function switchStack() {
  showStack(shownStacks[(shownStacks.indexOf(state.stack) + 1) % shownStacks.length]);
}

function switchOverlay() {
  update({ overlay: state.overlay ? null : [] });
}

/** @param {number} step */
function moveToken(step) {
  pickToken(state.token + step);
}

/**
 * @param {number} across
 * @param {number} down
 */
function moveInFocus(across, down) {
  if (document.activeElement === byId("plot")) moveCursor(across, down);
  else if (document.activeElement === byId("passage")) moveToken(across + down);
  else moveHead(across, down);
}

/** @type {{words: string, keys: Record<string, () => void>}[]} */
const shortcuts = [
  {
    words: "Move among the heads, cells or tokens",
    keys: {
      "←": () => moveInFocus(-1, 0),
      "→": () => moveInFocus(1, 0),
      "↑": () => moveInFocus(0, -1),
      "↓": () => moveInFocus(0, 1),
    },
  },
  { words: "Previous or next head", keys: { "[": () => moveHead(-1, 0), "]": () => moveHead(1, 0) } },
  { words: "Previous or next token", keys: { ",": () => moveToken(-1), ".": () => moveToken(1) } },
  {
    words: "Zoom to fit, in or out",
    keys: { "0": () => update({ span: Infinity }), "+": () => zoomBy(2), "-": () => zoomBy(1 / 2) },
  },
  { words: "Order heads by the next score", keys: { o: () => cycle("sort") } },
  { words: "Linear or log colour", keys: { l: () => cycle("scale") } },
  { words: "Hide or show the first or special tokens", keys: { h: () => cycle("sink") } },
  { words: "What it reads, who reads it, or the whole answer", keys: { r: () => cycle("direction") } },
  { words: "Overlay several heads, or stop", keys: { v: switchOverlay } },
  ...(shownStacks.length > 1 ? [{ words: "Encoder, decoder or cross", keys: { e: switchStack } }] : []),
  { words: "Light or dark", keys: { t: switchTheme } },
  { words: "Save as SVG or PNG", keys: { s: saveSvg, p: savePng } },
  { words: "This list", keys: { "?": () => shortcutDialog.showModal() } },
];

/** @type {Record<string, string>} */
const keyNames = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", "=": "+" };

/** @param {KeyboardEvent} event */
function runShortcut(event) {
  const browserKey = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  const key = keyNames[event.key] || event.key.toLowerCase();
  const shortcut = shortcuts.find(({ keys }) => key in keys);
  if (!shortcut || browserKey || shortcutDialog.open) return;
  event.preventDefault();
  shortcut.keys[key]();
}

/**
 * Fills a group of buttons with the choices that the stack has.
 * @param {Setting} name also the group's id
 * @param {(choice: string) => string} labelOf
 */
function offerChoices(name, labelOf) {
  watch([], () => byId(name).replaceChildren(...choicesFor(state.stack)[name].map((value) => {
    const button = Object.assign(element("button", "", labelOf(value)), { value });
    button.addEventListener("click", () => update({ [name]: value }));
    return button;
  })));
  watch([name], () => byId(name).querySelectorAll("button")
    .forEach((button) => button.setAttribute("aria-pressed", String(state[name] === button.value))));
}

function offerStacks() {
  byId("stacks").hidden = shownStacks.length === 1;
  for (const stack of shownStacks) {
    const button = Object.assign(element("button", "", capitalised(stack.name)), { value: stack.name });
    button.addEventListener("click", () => showStack(stack));
    watch([], () => button.setAttribute("aria-pressed", String(state.stack === stack)));
    byId("stacks").append(button);
  }
}

/** @type {Record<string, string>} */
const directionLabels = { "reads": "What it reads", "read-by": "Who reads it", "answer": "Whole answer" };

export function startControls() {
  offerStacks();
  offerChoices("scale", capitalised);
  offerChoices("sort", capitalised);
  offerChoices("direction", (choice) => directionLabels[choice]);
  watch(["overlay"], () => byId("overlay").setAttribute("aria-pressed", String(state.overlay !== null)));
  byId("overlay").addEventListener("click", switchOverlay);
  watch([], () => (byId("sink").textContent = `Hide ${sinksName(state.stack)}`));
  watch(["sink"], () => byId("sink").setAttribute("aria-checked", String(state.sink === "hidden")));
  byId("sink").addEventListener("click", () => cycle("sink"));
  byId("theme").addEventListener("click", switchTheme);
  byId("export-svg").addEventListener("click", saveSvg);
  byId("export-png").addEventListener("click", savePng);
  byId("help").addEventListener("click", () => shortcutDialog.showModal());
  for (const { words, keys } of shortcuts) {
    const caps = Object.keys(keys).map((key) => element("kbd", "", key));
    byId("shortcut-list").append(element("dt", "", ...caps), element("dd", "", words));
  }
  addEventListener("keydown", runShortcut);
}
