// The page's data, as html_dump.cpp writes it. A matrix is decoded when it is first needed.
import { byId } from "./dom.js";

/** @typedef {"previous" | "duplicate" | "induction" | "sink" | "entropy"} ScoreName */

/**
 * @typedef {object} Header The dump's header: see docs/attention.schema.json.
 * @property {string} model
 * @property {string} precision
 * @property {string} text
 * @property {string[]} tokens
 * @property {number[][]} offsets
 * @property {number} prompt_tokens
 * @property {number[]} layers
 * @property {(number | string)[][]} heads
 * @property {number[]} queries
 * @property {number} [top_keys]
 */

/**
 * @typedef {object} Extras
 * @property {number} kept_keys per row, as (u32 key, f32 weight) pairs; if 0, a row is its unmasked weights
 * @property {{bounds: number[][], by_layer: number[]}} masks the distinct ones, and which each layer has
 * @property {Record<string, number[]>} ramps by theme, as 0xRRGGBB stops
 * @property {Record<ScoreName, number | null>[]} scores by head
 */

/**
 * @typedef {object} Head
 * @property {number} index
 * @property {number} layer
 * @property {number | string} number or how the layer's heads were merged
 * @property {string} name such as "5.1"
 * @property {string} title
 * @property {number[]} mask [rows, 2]: the first key that each row sees, and one past its last
 * @property {Record<ScoreName, number | null>} scores
 */

/**
 * @typedef {object} Matrix
 * @property {Uint32Array} starts [rows + 1]: where each row's entries begin
 * @property {Float32Array} weights
 * @property {Uint32Array | null} keys of the entries, unless rows are whole
 * @property {number} peak the greatest weight
 * @property {number} peakPastSink the same, without key 0
 */

/** @typedef {number | "masked" | "dropped"} Cell */

/** @type {[Header, Extras]} */
export const [header, extras] = JSON.parse(String(byId("header").textContent));

export const tokenCount = header.tokens.length;
export const rowCount = header.queries.length;
export const firstQuery = header.queries[0];

/** @type {Head[]} */
export const heads = [];
header.layers.forEach((layer, place) => {
  for (const number of header.heads[place]) {
    heads.push({
      index: heads.length,
      layer,
      number,
      name: `${layer}.${number}`,
      title: `Layer ${layer}, ${typeof number === "number" ? `head ${number}` : `${number} of heads`}`,
      mask: extras.masks.bounds[extras.masks.by_layer[place]],
      scores: extras.scores[heads.length],
    });
  }
});

/** @param {number} position */
export function hasRow(position) {
  return position >= firstQuery && position < firstQuery + rowCount;
}

/**
 * The first key that a row sees, and one past its last.
 * @param {Head} head
 * @param {number} row
 */
export function visibleKeys(head, row) {
  return [head.mask[2 * row], head.mask[2 * row + 1]];
}

const encodedMatrices = document.querySelectorAll("script.matrix");

/** @type {Matrix[]} */
const decodedMatrices = [];

/** @param {string} base64 */
function decodeBase64(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes.buffer;
}

/**
 * @param {Head} head
 * @returns {Matrix}
 */
function decodeMatrix(head) {
  const buffer = decodeBase64(String(encodedMatrices[head.index].textContent));
  const floats = new Float32Array(buffer);
  const weights = extras.kept_keys ? floats.filter((_, i) => i % 2 === 1) : floats;
  const keys = extras.kept_keys ? new Uint32Array(buffer).filter((_, i) => i % 2 === 0) : null;
  const starts = new Uint32Array(rowCount + 1);
  let onSink = 0;
  let peakPastSink = 0;
  for (let row = 0; row < rowCount; row++) {
    const [first, end] = visibleKeys(head, row);
    starts[row + 1] = starts[row] + Math.min(end - first, extras.kept_keys || Infinity);
    for (let at = starts[row]; at < starts[row + 1]; at++) {
      if ((keys ? keys[at] : first + at - starts[row]) === 0) onSink = Math.max(onSink, weights[at]);
      else if (weights[at] > peakPastSink) peakPastSink = weights[at];
    }
  }
  return { starts, weights, keys, peak: Math.max(onSink, peakPastSink), peakPastSink };
}

/** @param {Head} head */
export function matrixOf(head) {
  if (!decodedMatrices[head.index]) decodedMatrices[head.index] = decodeMatrix(head);
  return decodedMatrices[head.index];
}

/**
 * @param {Head} head
 * @param {number} query a position that has a row
 * @param {number} key
 * @returns {Cell}
 */
export function cellAt(head, query, key) {
  const row = query - firstQuery;
  const [first, end] = visibleKeys(head, row);
  if (key < first || key >= end) return "masked";
  const { starts, weights, keys } = matrixOf(head);
  const place = keys ? keys.subarray(starts[row], starts[row + 1]).indexOf(key) : key - first;
  return place < 0 ? "dropped" : weights[starts[row] + place];
}
