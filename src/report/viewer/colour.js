// From weights to colours, by the chosen theme and scale.
import { matrixOf, rampStops } from "./data.js";
import { element } from "./dom.js";
import { shownHeads, state } from "./state.js";

/** @typedef {import("./data.js").Head} Head */
/** @typedef {number[][]} Ramp red, green and blue for each level */

export const topLevel = 255;

export const systemPrefersDark = matchMedia("(prefers-color-scheme: dark)");

export function currentTheme() {
  if (state.theme !== "auto") return state.theme;
  return systemPrefersDark.matches ? "dark" : "light";
}

/** The log scale reaches this many powers of ten below its top: a little past an even spread. */
export function decades() {
  return Math.max(3, Math.ceil(Math.log10(state.stack.keys.tokens.length)) + 1);
}

/**
 * @param {number[]} stops
 * @returns {Ramp}
 */
function spreadRamp(stops) {
  return Array.from({ length: topLevel + 1 }, (_, level) => {
    const place = level / topLevel * (stops.length - 1);
    const below = Math.min(Math.floor(place), stops.length - 2);
    return [16, 8, 0].map((shift) => {
      const [from, to] = [stops[below] >> shift & 255, stops[below + 1] >> shift & 255];
      return Math.round(from + (to - from) * (place - below));
    });
  });
}

/**
 * @param {number[]} stops for a head on its own
 * @param {number[]} hues for the heads of an overlay
 */
function themeRamps(stops, hues) {
  return { alone: spreadRamp(stops), overlaid: hues.map((hue) => spreadRamp([stops[0], hue])) };
}

const ramps = {
  light: themeRamps(rampStops.light, [0x1d56c4, 0xcc1f5f, 0x0a8754, 0xb07d00, 0x7433c9, 0x3c4352]),
  dark: themeRamps(rampStops.dark, [0x62a8ff, 0xff6b9f, 0x42d694, 0xf2cf4a, 0xbd94ff, 0xd5d9e4]),
};

/** @param {number} count how many heads share a picture */
export function rampsFor(count) {
  const { alone, overlaid } = currentTheme() === "dark" ? ramps.dark : ramps.light;
  return count === 1 ? [alone] : overlaid.slice(0, count);
}

/**
 * @param {number} weight
 * @param {number} peak the weight of the top level
 */
export function levelOf(weight, peak) {
  if (weight <= 0) return 0;
  const share = state.scale === "log" ? 1 + Math.log10(weight / peak) / decades() : weight / peak;
  return Math.max(0, Math.round(topLevel * share));
}

/**
 * The greatest weight of these heads that is not hidden.
 * @param {Head[]} heads
 */
export function peakOf(heads) {
  return Math.max(...heads.map((head) => matrixOf(head)[state.sink === "hidden" ? "peakPastSinks" : "peak"])) || 1;
}

/**
 * @param {number} level
 * @param {number} place among the shown heads
 */
export function fillOf(level, place) {
  return `rgb(${rampsFor(shownHeads().length)[place][level]})`;
}

/**
 * A text colour that can be read on that fill.
 * @param {number} level
 * @param {number} place
 */
export function inkOn(level, place) {
  const [red, green, blue] = rampsFor(shownHeads().length)[place][level];
  return 0.3 * red + 0.59 * green + 0.11 * blue > 130 ? "#12151f" : "#ffffff";
}

/**
 * What stands for one head of an overlay. Empty if there is no overlay.
 * @param {number} place
 */
export function hueOf(place) {
  return shownHeads().length > 1 ? fillOf(topLevel, place) : "";
}

/** @param {number} place */
export function swatch(place) {
  const made = element("span", "swatch");
  made.style.background = hueOf(place);
  return made;
}

/** @param {string} name of a custom property in viewer.css */
export function themeValue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}
