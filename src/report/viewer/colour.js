// From weights to colours, by the chosen theme and scale.
import { extras, matrixOf, tokenCount } from "./data.js";
import { state } from "./state.js";

export const topLevel = 255;

/** The log scale reaches this many powers of ten below its top: a little past an even spread. */
export const decades = Math.max(3, Math.ceil(Math.log10(tokenCount)) + 1);

export const systemPrefersDark = matchMedia("(prefers-color-scheme: dark)");

export function currentTheme() {
  if (state.theme !== "auto") return state.theme;
  return systemPrefersDark.matches ? "dark" : "light";
}

/**
 * Red, green and blue for each level.
 * @param {number[]} stops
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

const ramps = { light: spreadRamp(extras.ramps.light), dark: spreadRamp(extras.ramps.dark) };

export function currentRamp() {
  return currentTheme() === "dark" ? ramps.dark : ramps.light;
}

/**
 * @param {number} weight
 * @param {number} peak the weight of the top level
 */
export function levelOf(weight, peak) {
  if (weight <= 0) return 0;
  const share = state.scale === "log" ? 1 + Math.log10(weight / peak) / decades : weight / peak;
  return Math.max(0, Math.round(topLevel * share));
}

/**
 * The greatest weight of a head that is not hidden.
 * @param {import("./data.js").Head} head
 */
export function peakOf(head) {
  const { peak, peakPastSink } = matrixOf(head);
  return (state.sink === "hidden" ? peakPastSink : peak) || 1;
}

/** @param {number} level */
export function fillOf(level) {
  return `rgb(${currentRamp()[level]})`;
}

/**
 * A text colour that can be read on a level's fill.
 * @param {number} level
 */
export function inkOn(level) {
  const [red, green, blue] = currentRamp()[level];
  return 0.3 * red + 0.59 * green + 0.11 * blue > 130 ? "#12151f" : "#ffffff";
}

/** @param {string} name of a custom property in viewer.css */
export function themeValue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}
