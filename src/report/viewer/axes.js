// The labels along the heat map's two sides.
import { themeValue } from "./colour.js";
import { choseNext } from "./data.js";
import { clamp } from "./dom.js";
import { state } from "./state.js";
import { textWidth } from "./surfaces.js";
import { tokenLabel } from "./words.js";

/** @typedef {import("./data.js").Stack} Stack */
/** @typedef {import("./plot.js").Layout} Layout */
/** @typedef {import("./surfaces.js").Surface} Surface */

const labelSize = 11.5;
const leastLabelPitch = 10;
const longestLabel = 68;
const longestLead = 44;
const keyAngle = -60;

/**
 * @param {string} label
 * @param {number} room
 */
function fitted(label, room) {
  if (textWidth(label, labelSize) <= room) return label;
  const characters = [...label].slice(0, 24);
  while (textWidth(`${characters.join("")}…`, labelSize) > room) characters.pop();
  return `${characters.join("")}…`;
}

/**
 * A row that chose a token is named for it, after its own token and an arrow.
 * @param {boolean} ofQueries
 * @param {number} position
 */
function labelParts(ofQueries, position) {
  const { stack } = state;
  const own = tokenLabel(ofQueries ? stack.queries : stack.keys, position);
  if (!ofQueries || !choseNext(stack, position)) return { lead: "", label: fitted(own, longestLabel) };
  const label = fitted(tokenLabel(stack.queries, position + 1), longestLabel);
  return { lead: `${fitted(own, longestLead)} \u200e→`, label };
}

/**
 * @param {boolean} ofQueries
 * @param {number[]} positions
 */
function measureRoom(ofQueries, positions) {
  const { tokens } = ofQueries ? state.stack.queries : state.stack.keys;
  const widest = positions.reduce((room, position) => {
    const { lead, label } = labelParts(ofQueries, position);
    return Math.max(room, textWidth(lead ? `${lead} ${label}` : label, labelSize) + 3);
  }, 24);
  // A short text has room to label every token, and then shows no positions.
  return widest + (positions.length > 24 ? textWidth(String(tokens.length).replace(/./g, "0"), 10) + 5 : 0);
}

/** @type {Map<Stack, {left: number, bottom: number}>} */
const rooms = new Map();

/** For the longest labels. It does not change with zoom, so the map stays in its place. */
export function axisRoom() {
  const { stack } = state;
  const room = rooms.get(stack) || {
    left: Math.ceil(measureRoom(true, stack.header.queries) + 28),
    bottom: Math.ceil(0.87 * measureRoom(false, [...stack.keys.tokens.keys()]) + 28),
  };
  rooms.set(stack, room);
  return room;
}

/**
 * Every position while there is room; else round ones, and the picked token in place of its neighbours.
 * @param {number} first
 * @param {number} count
 * @param {number} cell
 * @param {number} picked
 */
function ticksFor(first, count, cell, picked) {
  const steps = [1, 10, 100, 1000, 10000].flatMap((power) => [power, 2 * power, 5 * power]);
  const step = cell >= leastLabelPitch ? 1 : steps.find((size) => size * cell >= 17) || count;
  const ticks = picked >= first && picked < first + count ? [picked] : [];
  for (let position = Math.ceil(first / step) * step; position < first + count; position += step) {
    if (picked < 0 || Math.abs(position - picked) * cell >= (step > 1 ? 14 : 1)) ticks.push(position);
  }
  return { ticks, numbered: step > 1 };
}

/**
 * @param {Surface} surface
 * @param {Layout} layout
 * @param {boolean} ofQueries
 */
function paintTitle(surface, { area, box, bottom, pooled }, ofQueries) {
  const [query, key] = state.stack.name === "cross" ? ["Query: the output", "Key: the source"] : ["Query", "Key"];
  const [x, y] = ofQueries ? [area.x + 6, box.y + box.height / 2] : [box.x + box.width / 2, bottom - 8];
  surface.text(`${ofQueries ? query : key}${pooled[ofQueries ? "rows" : "keys"] ? ", max-pooled" : ""}`, x, y,
    { colour: themeValue("muted"), size: 11, anchor: "middle", angle: ofQueries ? -90 : 0 });
}

/**
 * @param {Surface} surface
 * @param {Layout} layout
 * @param {boolean} ofQueries
 * @param {number} picked a position to stress, or -1
 */
export function paintAxis(surface, layout, ofQueries, picked) {
  const { region, box } = layout;
  const [ink, muted, accent] = ["ink", "muted", "accent"].map(themeValue);
  const cell = ofQueries ? layout.cellHeight : layout.cellWidth;
  const first = ofQueries ? state.stack.firstQuery + region.top : region.left;
  const { ticks, numbered } = ticksFor(first, ofQueries ? region.rows : region.keys, cell, picked);
  const size = numbered ? labelSize : clamp(cell - 1, 1, labelSize);
  const angle = ofQueries ? 0 : keyAngle;
  const turn = angle * Math.PI / 180;
  for (const position of ticks) {
    const along = (position - first + 0.5) * cell;
    const [x, y] = ofQueries ? [box.x - 8, box.y + along] : [box.x + along, box.y + box.height + 9];
    let back = 0;
    /** @type {(text: string, style: import("./surfaces.js").TextStyle) => void} */
    const prepend = (text, style) => {
      surface.text(text, x - back * Math.cos(turn), y - back * Math.sin(turn), { ...style, anchor: "end", angle });
      back += textWidth(text, style.size) * (style.bold ? 1.12 : 1) + 4;
    };
    const { lead, label } = labelParts(ofQueries, position);
    prepend(label, { colour: position === picked ? accent : ink, size, bold: position === picked });
    if (lead) prepend(lead, { colour: muted, size });
    if (!numbered) continue;
    prepend(String(position), { colour: muted, size: 10 });
    surface.line(ofQueries ? `M${box.x} ${y}h-4` : `M${x} ${box.y + box.height}v4`, { colour: muted });
  }
  paintTitle(surface, layout, ofQueries);
}
