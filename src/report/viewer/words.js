// How tokens, weights and reductions are put into words.
import { sinkShare } from "./data.js";
import { element } from "./dom.js";

/** @typedef {import("./data.js").Head} Head */
/** @typedef {import("./data.js").Side} Side */
/** @typedef {import("./data.js").Stack} Stack */

/**
 * With the characters that would steer the layout, or that XML cannot hold, as visible signs.
 * @param {string} text
 */
export function printable(text) {
  return text.replace(/\n/g, "↵").replace(/\t/g, "⇥").replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069\ufffe\uffff]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** @param {string} token */
export function labelOf(token) {
  const text = printable(token);
  return /^ *$/.test(text) ? "␣".repeat(text.length || 1) : text.replace(/^ /, "");
}

/**
 * @param {Side} side
 * @param {number} position
 */
export function tokenLabel(side, position) {
  return labelOf(side.tokens[position]);
}

/**
 * @param {Side} side
 * @param {number} position
 * @param {string} className
 */
export function tokenWithPosition(side, position, className) {
  return element("span", className,
    element("bdi", "", tokenLabel(side, position)), element("span", "position", String(position)));
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string} word */
export function capitalised(word) {
  return word[0].toUpperCase() + word.slice(1);
}

/**
 * The fewest digits that read back as this f32.
 * @param {number} weight
 */
export function exactText(weight) {
  let digits = 1;
  while (digits < 9 && Math.fround(Number(weight.toPrecision(digits))) !== weight) digits++;
  const shortest = Number(weight.toPrecision(digits));
  return weight > 0 && weight < 0.001 ? shortest.toExponential() : String(shortest);
}

/** @param {number} value */
export function shortText(value) {
  return value > 0 && value < 0.001 ? value.toExponential(0) : value.toFixed(3);
}

/** @param {number} share */
export function percentText(share) {
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

/** @param {Head[]} heads */
export function headsTitle(heads) {
  return heads.length === 1 ? heads[0].title : `Heads ${heads.map(({ name }) => name).join(", ")}`;
}

/** @param {Stack} stack */
export function sinksName(stack) {
  return stack.name === "decoder" ? "first token" : "special tokens";
}

/**
 * How much weight hiding the sinks takes out of view.
 * @param {Head[]} shown
 */
export function hiddenWeightText(shown) {
  const [{ stack, index, number }] = shown;
  const hidden = `${capitalised(sinksName(stack))} hidden`;
  if (stack.extras.on_sinks[index] === null) return hidden;
  const meanOf = (/** @type {Head[]} */ heads) => heads.reduce((sum, head) => sum + sinkShare(head), 0) / heads.length;
  // The rows of a greatest-of-heads matrix do not sum to 1, so there a share would mislead.
  if (number === "max") return `${hidden}: the mean weight is ${shortText(meanOf(shown))}`;
  const others = stack.heads.length > shown.length ? ` (all heads: ${percentText(meanOf(stack.heads))})` : "";
  return `Hiding ${percentText(meanOf(shown))} of the weight${others}`;
}

/**
 * Empty if the page holds every weight.
 * @param {Stack} stack
 */
export function keptKeysText({ extras, keys }) {
  if (!extras.kept_keys || extras.kept_keys >= keys.tokens.length) return "";
  return `Each row keeps its ${counted(extras.kept_keys, "heaviest key")}`;
}
