// Part of a matrix as pixels. Where cells share a pixel the greatest wins, so that a sharp line survives.
import { levelOf, peakOf, rampsFor } from "./colour.js";
import { matrixOf, visibleKeys } from "./data.js";
import { contextOf } from "./dom.js";
import { isHidden } from "./state.js";

/** @typedef {import("./data.js").Head} Head */
/** @typedef {{top: number, left: number, rows: number, keys: number}} Region of a matrix, in whole cells */

/**
 * @param {Head} head
 * @param {Region} region
 * @param {number} width
 * @param {number} height
 * @returns {Float32Array} [height, width], with -1 where all is masked or hidden
 */
function poolWeights(head, region, width, height) {
  const { starts, weights, keys } = matrixOf(head);
  const pooled = new Float32Array(width * height).fill(-1);
  const columnOf = new Int32Array(region.keys).map((_, place) => place * width / region.keys);
  const hidden = new Uint8Array(region.keys).map((_, place) => Number(isHidden(region.left + place)));
  const inView = new Uint8Array(width);
  columnOf.forEach((column, place) => (inView[column] |= 1 - hidden[place]));
  for (let row = region.top; row < region.top + region.rows; row++) {
    const line = Math.floor((row - region.top) * height / region.rows) * width;
    const [first, end] = visibleKeys(head, row);
    const low = Math.max(first - region.left, 0);
    const high = Math.min(end - region.left, region.keys) - 1;
    if (low > high) continue;
    for (let column = columnOf[low]; column <= columnOf[high]; column++) {
      if (inView[column] && pooled[line + column] < 0) pooled[line + column] = 0;
    }
    for (let at = starts[row]; at < starts[row + 1]; at++) {
      const place = (keys ? keys[at] : first + at - starts[row]) - region.left;
      if (place < low || place > high || hidden[place]) continue;
      const pixel = line + columnOf[place];
      if (weights[at] > pooled[pixel]) pooled[pixel] = weights[at];
    }
  }
  return pooled;
}

/**
 * Masked and hidden cells are transparent. Of several heads, the one with the greatest weight colours a cell.
 * @param {Head[]} heads
 * @param {Region} region
 * @param {number} mostWidth in pixels
 * @param {number} mostHeight
 */
export function rasterise(heads, region, mostWidth, mostHeight) {
  const width = Math.min(region.keys, Math.max(1, Math.floor(mostWidth)));
  const height = Math.min(region.rows, Math.max(1, Math.floor(mostHeight)));
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  const greatest = new Float32Array(pixels.length).fill(-1);
  const peak = peakOf(heads);
  rampsFor(heads.length).forEach((ramp, place) => {
    const colours = ramp.map(([red, green, blue]) => red | green << 8 | blue << 16 | 255 << 24);
    const pooled = poolWeights(heads[place], region, width, height);
    for (let pixel = 0; pixel < pooled.length; pixel++) {
      if (pooled[pixel] <= greatest[pixel]) continue;
      greatest[pixel] = pooled[pixel];
      pixels[pixel] = colours[levelOf(pooled[pixel], peak)];
    }
  });
  return image;
}

/**
 * @param {ImageData} image
 * @param {HTMLCanvasElement} canvas takes the image's size
 */
export function putImage(image, canvas = document.createElement("canvas")) {
  canvas.width = image.width;
  canvas.height = image.height;
  contextOf(canvas).putImageData(image, 0, 0);
  return canvas;
}
