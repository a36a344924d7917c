// What the reader has chosen. It lives in the URL's fragment, so that a view can be bookmarked.
import { firstQuery, heads, rowCount, tokenCount } from "./data.js";
import { clamp } from "./dom.js";

export const choices = {
  sort: ["layer", "previous", "duplicate", "induction", "sink", "entropy"],
  scale: ["linear", "log"],
  sink: ["shown", "hidden"],
  direction: ["reads", "read-by"],
  theme: ["auto", "light", "dark"],
};

/** @typedef {keyof typeof choices} Setting */

const defaults = {
  head: heads[0],
  token: firstQuery + rowCount - 1,
  // The heat map shows `span` cells each way, from row `top` and key `left`. None need be whole.
  span: tokenCount,
  top: 0,
  left: 0,
  sort: choices.sort[0],
  scale: choices.scale[0],
  sink: choices.sink[0],
  direction: choices.direction[0],
  theme: choices.theme[0],
};

/** @typedef {typeof defaults} State */

export const state = { ...defaults };
export const leastSpan = Math.min(6, tokenCount);

const settings = /** @type {Setting[]} */ (Object.keys(choices));

/** @type {{fields: (keyof State)[], draw: () => void}[]} */
const watchers = [];

/**
 * Calls `draw` now, and whenever one of `fields` changes.
 * @param {(keyof State)[]} fields
 * @param {() => void} draw
 */
export function watch(fields, draw) {
  watchers.push({ fields, draw });
  draw();
}

function writeFragment() {
  const parts = [`head=${state.head.name}`, `token=${state.token}`];
  for (const name of settings) {
    if (state[name] !== defaults[name]) parts.push(`${name}=${state[name]}`);
  }
  if (state.span < tokenCount) parts.push(`zoom=${[state.span, state.top, state.left].map(Math.round)}`);
  // In a frame's srcdoc, as in a notebook, a bare fragment would mean the outer page's address.
  history.replaceState(null, "", new URL(`#${parts.join("&")}`, location.href));
}

// Browsers limit how often the address may change.
let fragmentTimer = 0;

/** @param {Partial<State>} changes */
export function update(changes) {
  const before = { ...state };
  Object.assign(state, changes);
  state.token = clamp(Math.round(state.token), 0, tokenCount - 1);
  state.span = clamp(state.span, leastSpan, tokenCount);
  state.top = clamp(state.top, 0, rowCount - Math.round(state.span));
  state.left = clamp(state.left, 0, tokenCount - Math.round(state.span));
  for (const { fields, draw } of watchers) {
    if (fields.some((field) => state[field] !== before[field])) draw();
  }
  clearTimeout(fragmentTimer);
  fragmentTimer = setTimeout(writeFragment, 120);
}

/**
 * A zoomed heat map follows, if the token's row or column is out of view.
 * @param {number} token
 */
export function pickToken(token) {
  const place = state.direction === "reads" ? token - firstQuery - state.top : token - state.left;
  const inView = place >= 0 && place < state.span - 0.5;
  update(inView ? { token } : { token, ...centredOn(token, state.span) });
}

/**
 * The view around a token's own cell.
 * @param {number} token
 * @param {number} span
 */
export function centredOn(token, span) {
  return { span, top: token - firstQuery - span / 2, left: token - span / 2 };
}

/** @param {Setting} name */
export function cycle(name) {
  update({ [name]: choices[name][(choices[name].indexOf(state[name]) + 1) % choices[name].length] });
}

/** Whatever the fragment lacks or gets wrong takes its default. */
export function readFragment() {
  const given = new URLSearchParams(location.hash.slice(1));
  const wanted = { ...defaults, head: heads.find((head) => head.name === given.get("head")) || defaults.head };
  for (const name of settings) {
    wanted[name] = choices[name].find((choice) => choice === given.get(name)) || defaults[name];
  }
  if (/^\d+$/.test(String(given.get("token")))) wanted.token = Number(given.get("token"));
  const zoom = /^(\d+),(\d+),(\d+)$/.exec(String(given.get("zoom")));
  if (zoom) [wanted.span, wanted.top, wanted.left] = zoom.slice(1).map(Number);
  update(wanted);
}
