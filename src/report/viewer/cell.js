// One cell of the heads that are shown.
import { swatch } from "./colour.js";
import { cellAt, choseNext } from "./data.js";
import { element, showTooltip } from "./dom.js";
import { shownHeads, state } from "./state.js";
import { exactText, tokenLabel, tokenWithPosition } from "./words.js";

/**
 * A weight, and the place among the shown heads of the one that it belongs to.
 * @typedef {{weight: number, place: number}} Strongest
 */

/**
 * @param {number[]} weights by shown head
 * @returns {Strongest}
 */
export function strongestOf(weights) {
  const weight = Math.max(...weights);
  return { weight, place: weights.indexOf(weight) };
}

/**
 * By shown head, with 0 for a weight that the page lacks. Null if it is masked in all of them.
 * @param {number} query a position that has a row
 * @param {number} key
 */
export function weightsAt(query, key) {
  const cells = shownHeads().map((head) => cellAt(head, query, key));
  return cells.every((cell) => cell === "masked") ? null : cells.map((cell) => (typeof cell === "number" ? cell : 0));
}

/**
 * A tooltip's headline.
 * @param {string[]} texts by shown head
 */
export function linesByHead(texts) {
  if (texts.length === 1) return texts;
  return shownHeads().map(({ name }, place) =>
    element("span", "line", element("span", "", swatch(place), name), texts[place]));
}

/**
 * @param {{clientX: number, clientY: number}} near
 * @param {number} query
 * @param {number} key
 */
export function showCell(near, query, key) {
  const { stack } = state;
  const absent = { masked: "Masked", dropped: `Not among the row's top ${stack.extras.kept_keys}` };
  const cells = shownHeads().map((head) => cellAt(head, query, key));
  const verb = weightsAt(query, key) ? " reads " : " cannot see ";
  const chosen = !choseNext(stack, query) ? [] :
    [" to choose ", element("bdi", "chip", tokenLabel(stack.queries, query + 1))];
  showTooltip(near, linesByHead(cells.map((cell) => (typeof cell === "number" ? exactText(cell) : absent[cell]))),
    tokenWithPosition(stack.queries, query, "chip"), verb, tokenWithPosition(stack.keys, key, "chip"), ...chosen);
}
