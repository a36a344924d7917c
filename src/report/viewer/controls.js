// The buttons that set the view, and the keyboard.
import { currentTheme } from "./colour.js";
import { tokenCount } from "./data.js";
import { byId, element } from "./dom.js";
import { savePng, saveSvg } from "./export.js";
import { moveHead } from "./head_grid.js";
import { moveCursor, zoomBy } from "./heat_map.js";
import { cycle, pickToken, state, update, watch } from "./state.js";

const shortcutDialog = /** @type {HTMLDialogElement} */ (byId("shortcuts"));

function switchTheme() {
  update({ theme: currentTheme() === "dark" ? "light" : "dark" });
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
    keys: { "0": () => update({ span: tokenCount }), "+": () => zoomBy(2), "-": () => zoomBy(1 / 2) },
  },
  { words: "Order heads by the next score", keys: { o: () => cycle("sort") } },
  { words: "Linear or log colour", keys: { l: () => cycle("scale") } },
  { words: "Hide or show the first token", keys: { h: () => cycle("sink") } },
  { words: "What it reads, or who reads it", keys: { r: () => cycle("direction") } },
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

export function startControls() {
  for (const button of document.querySelectorAll("button")) {
    const name = /** @type {import("./state.js").Setting | undefined} */ (button.dataset.setting);
    if (!name) continue;
    button.addEventListener("click", () => update({ [name]: button.value }));
    watch([name], () => button.setAttribute("aria-pressed", String(state[name] === button.value)));
  }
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
