// The page's data, as html_dump.cpp writes it. A matrix is decoded when it is first needed.
import { byId } from "./dom.js";

/**
 * @typedef {object} Header The dump's header: see docs/attention.schema.json.
 * @property {string} model
 * @property {string} precision
 * @property {string} [stack]
 * @property {string} text
 * @property {string[]} tokens
 * @property {number[][]} offsets
 * @property {string} [key_text]
 * @property {string[]} [key_tokens]
 * @property {number[][]} [key_offsets]
 * @property {number} prompt_tokens
 * @property {number[]} layers
 * @property {(number | string)[][]} heads
 * @property {number[]} queries
 * @property {number} [top_keys]
 */

/** @typedef {{name: string, label: string, meaning: string}} ScoreField */
/** @typedef {{token: string, probability: number, chosen: boolean}} Prediction */

/**
 * @typedef {object} Extras
 * @property {number} kept_keys per row, as (u32 key, f32 weight) pairs; if 0, a row is its unmasked weights
 * @property {{bounds: number[][], by_layer: number[]}} masks the distinct ones, and which each layer has
 * @property {ScoreField[]} score_fields
 * @property {Record<string, number | null>[]} scores by head
 * @property {number[]} sinks the keys on which heads park their spare weight
 * @property {(number | null)[]} on_sinks by head: their mean weight in a row
 * @property {Record<number, Prediction[]>} predictions by row, likeliest first
 */

/** @typedef {{text: string, tokens: string[], offsets: number[][]}} Side the tokens along one axis */

/**
 * @typedef {object} Stack One kind of attention. An encoder-decoder has three.
 * @property {string} name
 * @property {Header} header
 * @property {Extras} extras
 * @property {Side} queries
 * @property {Side} keys the same object, but in cross-attention
 * @property {number} firstQuery
 * @property {number} rowCount
 * @property {number} extent the cells along the matrix's longer side
 * @property {Uint8Array} isSink by key
 * @property {Head[]} heads
 */

/**
 * @typedef {object} Head
 * @property {Stack} stack
 * @property {number} index within it
 * @property {number} layer
 * @property {number | string} number or how the layer's heads were merged
 * @property {string} name such as "5.1"
 * @property {string} title
 * @property {number[]} mask [rows, 2]: the first key that each row sees, and one past its last
 * @property {Record<string, number | null>} scores
 * @property {Element} encoded
 * @property {Matrix} [decoded]
 */

/**
 * @typedef {object} Matrix
 * @property {Uint32Array} starts [rows + 1]: where each row's entries begin
 * @property {Float32Array} weights
 * @property {Uint32Array | null} keys of the entries, unless rows are whole
 * @property {number} peak the greatest weight
 * @property {number} peakPastSinks the same, without the sinks
 */

/** @typedef {number | "masked" | "dropped"} Cell */

/** @type {{ramps: Record<string, number[]>, stacks: [Header, Extras][]}} */
const page = JSON.parse(String(byId("header").textContent));
const encodedMatrices = [...document.querySelectorAll("script.matrix")];

/** By theme, as 0xRRGGBB stops. */
export const rampStops = page.ramps;

/** @param {[Header, Extras]} parts */
function makeStack([header, extras]) {
  const { key_text: text = "", key_tokens: tokens, key_offsets: offsets = [] } = header;
  const keys = tokens ? { text, tokens, offsets } : header;
  const rowCount = header.queries.length;
  /** @type {Stack} */
  const stack = {
    name: header.stack || "decoder",
    header,
    extras,
    queries: header,
    keys,
    firstQuery: header.queries[0],
    rowCount,
    extent: Math.max(rowCount, keys.tokens.length),
    isSink: new Uint8Array(keys.tokens.length),
    heads: [],
  };
  for (const key of extras.sinks) stack.isSink[key] = 1;
  header.layers.forEach((layer, place) => {
    const encoded = encodedMatrices.splice(0, rowCount > 0 ? header.heads[place].length : 0);
    header.heads[place].forEach((number, within) => stack.heads.push({
      stack,
      index: stack.heads.length,
      layer,
      number,
      name: `${layer}.${number}`,
      title: `Layer ${layer}, ${typeof number === "number" ? `head ${number}` : `${number} of heads`}`,
      mask: extras.masks.bounds[extras.masks.by_layer[place]],
      scores: extras.scores[stack.heads.length],
      encoded: encoded[within],
    }));
  });
  return stack;
}

/** The first is the one that was asked for. */
export const stacks = page.stacks.map(makeStack);

/**
 * @param {Stack} stack
 * @param {number} position
 */
export function hasRow({ firstQuery, rowCount }, position) {
  return position >= firstQuery && position < firstQuery + rowCount;
}

/**
 * Whether the row of this position chose the next token, as part of the output.
 * @param {Stack} stack
 * @param {number} position
 */
export function choseNext({ header }, position) {
  return position + 1 >= header.prompt_tokens && position + 1 < header.tokens.length;
}

/**
 * Those rows, as far as the page holds them.
 * @param {Stack} stack
 */
export function answerRows(stack) {
  return stack.header.queries.filter((position) => choseNext(stack, position));
}

/** @param {Head} head */
export function sinkShare(head) {
  return Number(head.stack.extras.on_sinks[head.index]);
}

/**
 * The first key that a row sees, and one past its last.
 * @param {Head} head
 * @param {number} row
 */
export function visibleKeys(head, row) {
  return [head.mask[2 * row], head.mask[2 * row + 1]];
}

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
  const { rowCount, isSink, extras: { kept_keys: kept } } = head.stack;
  const buffer = decodeBase64(String(head.encoded.textContent));
  const floats = new Float32Array(buffer);
  const weights = kept ? floats.filter((_, i) => i % 2 === 1) : floats;
  const keys = kept ? new Uint32Array(buffer).filter((_, i) => i % 2 === 0) : null;
  const starts = new Uint32Array(rowCount + 1);
  let onSinks = 0;
  let peakPastSinks = 0;
  for (let row = 0; row < rowCount; row++) {
    const [first, end] = visibleKeys(head, row);
    starts[row + 1] = starts[row] + Math.min(end - first, kept || Infinity);
    for (let at = starts[row]; at < starts[row + 1]; at++) {
      if (isSink[keys ? keys[at] : first + at - starts[row]]) onSinks = Math.max(onSinks, weights[at]);
      else if (weights[at] > peakPastSinks) peakPastSinks = weights[at];
    }
  }
  return { starts, weights, keys, peak: Math.max(onSinks, peakPastSinks), peakPastSinks };
}

/** @param {Head} head */
export function matrixOf(head) {
  if (!head.decoded) head.decoded = decodeMatrix(head);
  return head.decoded;
}

/**
 * @param {Head} head
 * @param {number} query a position that has a row
 * @param {number} key
 * @returns {Cell}
 */
export function cellAt(head, query, key) {
  const row = query - head.stack.firstQuery;
  const [first, end] = visibleKeys(head, row);
  if (key < first || key >= end) return "masked";
  const { starts, weights, keys } = matrixOf(head);
  const place = keys ? keys.subarray(starts[row], starts[row + 1]).indexOf(key) : key - first;
  return place < 0 ? "dropped" : weights[starts[row] + place];
}

/**
 * Calls `take` with each weight that the page holds of a row.
 * @param {Head} head
 * @param {number} query a position that has a row
 * @param {(key: number, weight: number) => void} take
 */
export function forEachWeight(head, query, take) {
  const row = query - head.stack.firstQuery;
  const [first] = visibleKeys(head, row);
  const { starts, weights, keys } = matrixOf(head);
  for (let at = starts[row]; at < starts[row + 1]; at++) take(keys ? keys[at] : first + at - starts[row], weights[at]);
}
