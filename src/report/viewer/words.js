// How tokens, weights and reductions are put into words.
import { cellAt, extras, header, heads, tokenCount } from "./data.js";
import { element, showTooltip } from "./dom.js";

/** @typedef {import("./data.js").Head} Head */

/**
 * With the characters that would steer the layout, or that XML cannot hold, as visible signs.
 * @param {string} text
 */
export function printable(text) {
  return text.replace(/\n/g, "↵").replace(/\t/g, "⇥").replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069\ufffe\uffff]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** @param {number} position */
export function tokenLabel(position) {
  const text = printable(header.tokens[position]);
  return /^ *$/.test(text) ? "␣".repeat(text.length) : text.replace(/^ /, "");
}

/**
 * @param {number} position
 * @param {string} className
 */
export function tokenWithPosition(position, className) {
  return element("span", className,
    element("bdi", "", tokenLabel(position)), element("span", "position", String(position)));
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * The fewest digits that read back as this f32.
 * @param {number} weight
 */
function exactText(weight) {
  let digits = 1;
  while (digits < 9 && Math.fround(Number(weight.toPrecision(digits))) !== weight) digits++;
  const shortest = Number(weight.toPrecision(digits));
  return weight > 0 && weight < 0.001 ? shortest.toExponential() : String(shortest);
}

/** @param {number} value */
export function shortText(value) {
  return value > 0 && value < 0.001 ? value.toExponential(0) : value.toFixed(3);
}

/**
 * @param {{clientX: number, clientY: number}} near
 * @param {Head} head
 * @param {number} query
 * @param {number} key
 */
export function showCell(near, head, query, key) {
  const cell = cellAt(head, query, key);
  const verb = cell === "masked" ? " cannot see " : " reads ";
  const absent = cell === "masked" ? "Masked" : `Not among the row's top ${extras.kept_keys}`;
  showTooltip(near, typeof cell === "number" ? exactText(cell) : absent,
    tokenWithPosition(query, "chip"), verb, tokenWithPosition(key, "chip"));
}

/**
 * How much weight hiding the first token takes out of view.
 * @param {Head} head
 */
export function hiddenWeightText(head) {
  if (head.scores.sink === null) return "First token hidden";
  const overall = heads.reduce((sum, other) => sum + Number(other.scores.sink), 0) / heads.length;
  // The rows of a greatest-of-heads matrix do not sum to 1, so there a share would mislead.
  if (head.number === "max") return `First token hidden: its mean weight is ${shortText(head.scores.sink)}`;
  const percent = (/** @type {number} */ share) => `${(100 * share).toFixed(1)}%`;
  const others = heads.length > 1 ? ` (all heads: ${percent(overall)})` : "";
  return `Hiding ${percent(head.scores.sink)} of the weight${others}`;
}

/** Empty if the page holds every weight. */
export function keptKeysText() {
  if (!extras.kept_keys || extras.kept_keys >= tokenCount) return "";
  return `Each row keeps its ${counted(extras.kept_keys, "heaviest key")}`;
}
