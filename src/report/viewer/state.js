// What the reader has chosen. It lives in the URL's fragment, so that a view can be bookmarked.
import { answerRows, stacks } from "./data.js";
import { clamp } from "./dom.js";
import { openingOf } from "./opening.js";

/** @typedef {import("./data.js").Head} Head */
/** @typedef {import("./data.js").Stack} Stack */
/** @typedef {"sort" | "scale" | "sink" | "direction" | "theme"} Setting */

/** As many as there are hues. */
export const mostHeads = 6;

/**
 * The first of each is its default.
 * @param {Stack} stack
 * @returns {Record<Setting, string[]>}
 */
export function choicesFor(stack) {
  return {
    sort: ["layer", ...stack.extras.score_fields.map(({ name }) => name)],
    scale: ["linear", "log"],
    sink: ["shown", "hidden"],
    direction: ["reads", "read-by", ...(answerRows(stack).length > 0 ? ["answer"] : [])],
    theme: ["auto", "light", "dark"],
  };
}

const defaults = {
  stack: stacks[0],
  head: stacks[0].heads[0],
  // The heads that are drawn with it; null unless a click adds one.
  overlay: /** @type {Head[] | null} */ (null),
  // The position of a row, or under "read-by" of a column.
  token: 0,
  // The heat map shows `span` cells each way, from row `top` and key `left`. None need be whole.
  span: Infinity,
  top: 0,
  left: 0,
  sort: "layer",
  scale: "linear",
  sink: "shown",
  direction: "reads",
  theme: "auto",
};

/** @typedef {typeof defaults} State */

export const state = { ...defaults };

const settings = /** @type {Setting[]} */ (Object.keys(choicesFor(stacks[0])));

/** @type {{fields: (keyof State)[], draw: () => void}[]} */
const watchers = [];

/**
 * Calls `draw` now, and whenever the stack or one of `fields` changes.
 * @param {(keyof State)[]} fields
 * @param {() => void} draw
 */
export function watch(fields, draw) {
  watchers.push({ fields: ["stack", ...fields], draw });
  draw();
}

export function leastSpan() {
  return Math.min(6, state.stack.extent);
}

export function shownHeads() {
  return [state.head, ...(state.overlay || [])];
}

export function picksKeys() {
  return state.direction === "read-by";
}

/** @param {number} key */
export function isHidden(key) {
  return state.sink === "hidden" && state.stack.isSink[key] === 1;
}

function writeFragment() {
  const parts = [`head=${state.head.name}`, `token=${state.token}`];
  if (stacks.length > 1) parts.unshift(`stack=${state.stack.name}`);
  if (state.overlay) parts.push(`overlay=${state.overlay.map(({ name }) => name)}`);
  for (const name of settings) {
    if (state[name] !== defaults[name]) parts.push(`${name}=${state[name]}`);
  }
  if (state.span < state.stack.extent) parts.push(`zoom=${[state.span, state.top, state.left].map(Math.round)}`);
  // In a frame's srcdoc, as in a notebook, a bare fragment would mean the outer page's address.
  history.replaceState(null, "", new URL(`#${parts.join("&")}`, location.href));
}

// Browsers limit how often the address may change.
let fragmentTimer = 0;

/** @param {Partial<State>} changes */
export function update(changes) {
  const before = { ...state };
  Object.assign(state, changes);
  const { queries, keys, rowCount, extent } = state.stack;
  if (state.overlay && state.overlay.includes(state.head)) {
    state.overlay = state.overlay.filter((head) => head !== state.head);
  }
  state.token = clamp(Math.round(state.token), 0, (picksKeys() ? keys : queries).tokens.length - 1);
  state.span = clamp(state.span, leastSpan(), extent);
  state.top = clamp(state.top, 0, rowCount - Math.round(state.span));
  state.left = clamp(state.left, 0, keys.tokens.length - Math.round(state.span));
  for (const { fields, draw } of watchers) {
    if (fields.some((field) => state[field] !== before[field])) draw();
  }
  clearTimeout(fragmentTimer);
  fragmentTimer = setTimeout(writeFragment, 120);
}

/**
 * A zoomed heat map follows, if the token's row or column is out of view.
 * @param {number} token
 * @param {boolean} asKey
 */
export function pickToken(token, asKey = picksKeys()) {
  update({ token, direction: asKey ? "read-by" : "reads" });
  const place = asKey ? state.token - state.left : state.token - state.stack.firstQuery - state.top;
  if (place < 0 || place >= state.span - 0.5) update(centredOnToken(state.span));
}

/**
 * The view around the place where the picked token meets the diagonal.
 * @param {number} span
 */
export function centredOnToken(span) {
  const { queries, keys, firstQuery } = state.stack;
  const slope = keys.tokens.length / queries.tokens.length;
  const query = picksKeys() ? state.token / slope : state.token;
  return { span, top: query - firstQuery - span / 2, left: query * slope - span / 2 };
}

/**
 * Adds a head to those that are drawn, or takes it out. One always stays.
 * @param {Head} head
 */
export function toggleOverlaid(head) {
  const shown = shownHeads();
  const wanted = shown.includes(head) ? shown.filter((other) => other !== head) :
    [...shown.slice(0, mostHeads - 1), head];
  const [first = head, ...overlay] = wanted;
  update({ head: first, overlay });
}

/** @param {Setting} name */
export function cycle(name) {
  const choices = choicesFor(state.stack)[name];
  update({ [name]: choices[(choices.indexOf(state[name]) + 1) % choices.length] });
}

/** @param {Stack} stack */
function openingState(stack) {
  const { head, token, hidesSinks } = openingOf(stack);
  return { ...defaults, stack, head, token, sink: hidesSinks ? "hidden" : "shown" };
}

/** @param {Stack} stack */
export function showStack(stack) {
  update({ ...openingState(stack), scale: state.scale, theme: state.theme });
}

/** Whatever the fragment lacks or gets wrong takes its default. */
export function readFragment() {
  const given = new URLSearchParams(location.hash.slice(1));
  const stack = stacks.find(({ name, rowCount }) => name === given.get("stack") && rowCount > 0) || stacks[0];
  const named = (/** @type {string | null} */ name) => stack.heads.filter((head) => head.name === name);
  const wanted = openingState(stack);
  const [head] = named(given.get("head"));
  if (head) Object.assign(wanted, { head, sink: defaults.sink });
  const overlay = given.get("overlay");
  if (overlay !== null) wanted.overlay = [...new Set(overlay.split(","))].flatMap(named).slice(0, mostHeads - 1);
  for (const name of settings) {
    wanted[name] = choicesFor(stack)[name].find((choice) => choice === given.get(name)) || wanted[name];
  }
  if (/^\d+$/.test(String(given.get("token")))) wanted.token = Number(given.get("token"));
  const zoom = /^(\d+),(\d+),(\d+)$/.exec(String(given.get("zoom")));
  if (zoom) [wanted.span, wanted.top, wanted.left] = zoom.slice(1).map(Number);
  update(wanted);
}
