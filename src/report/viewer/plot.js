// Lays out and paints the chosen head's heat map, for the screen and for export alike.
import { currentRamp, decades, inkOn, levelOf, peakOf, themeValue, topLevel } from "./colour.js";
import { cellAt, firstQuery, header, rowCount, tokenCount } from "./data.js";
import { clamp } from "./dom.js";
import { rasterise } from "./raster.js";
import { state } from "./state.js";
import { textWidth } from "./surfaces.js";
import { tokenLabel } from "./words.js";

/** @typedef {import("./surfaces.js").Box} Box */
/** @typedef {import("./surfaces.js").Surface} Surface */
/** @typedef {ReturnType<typeof layOutPlot>} Layout */

const labelSize = 11.5;
const leastLabelPitch = 10;
const leastCell = 2; // A lone cell any smaller is too faint to see, so smaller ones are pooled.
const largestCell = 64;
const legendHeight = 38;
const keyAngle = -60;

// Room for the longest label, up to a limit. It does not change with zoom, so the map stays in its place.
const labelRoom = [...new Set(header.tokens.map((_, position) => tokenLabel(position)))]
  .reduce((room, label) => clamp(textWidth(label, labelSize) + 3, room, 68), 24);
// A short text has room to label every token, and then shows no positions.
const positionRoom = tokenCount > 24 ? textWidth(String(tokenCount).replace(/./g, "0"), 10) + 5 : 0;

/** @param {Box} area */
export function layOutPlot(area) {
  const span = Math.round(state.span);
  const rows = Math.min(span, rowCount);
  const region = { top: Math.round(state.top), left: Math.round(state.left), rows, keys: span };
  const leftRoom = Math.ceil(labelRoom + positionRoom + 24);
  const bottomRoom = Math.ceil(0.87 * (labelRoom + positionRoom) + 28);
  const mostWidth = Math.max(40, area.width - leftRoom - 4);
  const mostHeight = Math.max(40, area.height - legendHeight - bottomRoom);
  // Cells are square, unless that would cost a few rows their labels.
  const cellWidth = Math.min(largestCell, mostWidth / region.keys, mostHeight / region.rows);
  const cellHeight = rowCount < span ? clamp(cellWidth, Math.min(28, mostHeight / rowCount), largestCell) : cellWidth;
  const box = {
    x: area.x + leftRoom,
    y: area.y + legendHeight,
    width: cellWidth * region.keys,
    height: cellHeight * region.rows,
  };
  return { area, region, box, cellWidth, cellHeight, bottom: box.y + box.height + bottomRoom };
}

/**
 * @param {Layout} layout
 * @param {number} query
 * @param {number} key
 * @returns {Box}
 */
export function cellBox({ region, box, cellWidth, cellHeight }, query, key) {
  return {
    x: box.x + (key - region.left) * cellWidth,
    y: box.y + (query - firstQuery - region.top) * cellHeight,
    width: cellWidth,
    height: cellHeight,
  };
}

/** @param {Box} box */
function outline({ x, y, width, height }) {
  return `M${x} ${y}h${width}v${height}h${-width}z`;
}

/**
 * Hatching shows through wherever a cell is masked, which sets it apart from a weight of 0.
 * @param {Surface} surface
 * @param {Box} box
 * @param {string} colour
 */
function paintHatching(surface, { x, y, width, height }, colour) {
  let path = "";
  for (let sum = 3; sum < width + height; sum += 7) {
    const [across, down] = [Math.min(sum, width), Math.min(sum, height)];
    path += `M${x + across} ${y + sum - across}L${x + sum - down} ${y + down}`;
  }
  surface.line(path, { colour });
  const frame = { x: x - 0.5, y: y - 0.5, width: width + 1, height: height + 1 };
  surface.line(outline(frame), { colour: themeValue("line") });
}

/**
 * @param {Surface} surface
 * @param {Layout} layout
 */
function paintLegend(surface, { area }) {
  const style = { colour: themeValue("muted"), size: 11 };
  const y = area.y + 10;
  let x = area.x;
  const write = (/** @type {string} */ text, /** @type {number} */ gap) => {
    surface.text(text, x, y, style);
    x += textWidth(text, style.size) + gap;
  };
  const peak = peakOf(state.head);
  const strip = new ImageData(topLevel + 1, 1);
  currentRamp().forEach((colour, level) => strip.data.set([...colour, 255], 4 * level));
  write(state.scale === "log" ? `≤ ${(peak / 10 ** decades).toExponential(1)}` : "0", 6);
  surface.image({ x, y: y - 4, width: 110, height: 8 }, strip);
  x += 116;
  write(`${Number(peak.toPrecision(3))}${state.scale === "log" ? " (log)" : ""}`, 20);
  paintHatching(surface, { x, y: y - 5, width: 14, height: 10 }, themeValue("faint"));
  x += 20;
  write(state.sink === "hidden" ? "masked or hidden" : "masked", 20);
  if (header.prompt_tokens === tokenCount || x + 95 > area.x + area.width) return;
  surface.line(`M${x} ${y}h18`, { colour: style.colour, dashed: true });
  x += 24;
  write("output starts", 0);
}

/** @param {number} position */
function fittedLabel(position) {
  const label = tokenLabel(position);
  if (textWidth(label, labelSize) <= labelRoom) return label;
  const characters = [...label].slice(0, 24);
  while (textWidth(`${characters.join("")}…`, labelSize) > labelRoom) characters.pop();
  return `${characters.join("")}…`;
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
 * @param {number} picked a position to stress, or -1
 */
function paintAxis(surface, layout, ofQueries, picked) {
  const { region, box } = layout;
  const [ink, muted, accent] = ["ink", "muted", "accent"].map(themeValue);
  const cell = ofQueries ? layout.cellHeight : layout.cellWidth;
  const first = ofQueries ? firstQuery + region.top : region.left;
  const { ticks, numbered } = ticksFor(first, ofQueries ? region.rows : region.keys, cell, picked);
  const size = numbered ? labelSize : Math.min(labelSize, cell - 1);
  const angle = ofQueries ? 0 : keyAngle;
  for (const position of ticks) {
    const along = (position - first + 0.5) * cell;
    const [x, y] = ofQueries ? [box.x - 8, box.y + along] : [box.x + along, box.y + box.height + 9];
    const label = fittedLabel(position);
    const bold = position === picked;
    surface.text(label, x, y, { colour: bold ? accent : ink, size, anchor: "end", angle, bold });
    if (!numbered) continue;
    const back = textWidth(label, size) * (bold ? 1.06 : 1) + 5;
    const turn = angle * Math.PI / 180;
    surface.text(String(position), x - back * Math.cos(turn), y - back * Math.sin(turn),
      { colour: muted, size: 10, anchor: "end", angle });
    surface.line(ofQueries ? `M${box.x} ${y}h-4` : `M${x} ${box.y + box.height}v4`, { colour: muted });
  }
  const [x, y] = ofQueries ? [layout.area.x + 6, box.y + box.height / 2] : [box.x + box.width / 2, layout.bottom - 8];
  surface.text(`${ofQueries ? "Query" : "Key"}${cell < leastCell ? ", max-pooled" : ""}`, x, y,
    { colour: muted, size: 11, anchor: "middle", angle: ofQueries ? -90 : 0 });
}

/**
 * @param {Surface} surface
 * @param {Layout} layout
 */
function paintValues(surface, layout) {
  const { region } = layout;
  const peak = peakOf(state.head);
  for (const query of header.queries.slice(region.top, region.top + region.rows)) {
    for (let key = Math.max(region.left, state.sink === "hidden" ? 1 : 0); key < region.left + region.keys; key++) {
      const weight = cellAt(state.head, query, key);
      if (typeof weight !== "number") continue;
      const { x, y, width, height } = cellBox(layout, query, key);
      const colour = weight < 0.005 && state.scale === "linear" ? themeValue("faint") : inkOn(levelOf(weight, peak));
      surface.text(weight.toFixed(2), x + width / 2, y + height / 2, { colour, size: 11, anchor: "middle" });
    }
  }
}

/**
 * @param {Surface} surface
 * @param {Layout} layout
 * @param {boolean} withPicked whether to mark the picked token's row or column
 */
export function paintPlot(surface, layout, withPicked) {
  const { region, box } = layout;
  paintLegend(surface, layout);
  paintHatching(surface, box, themeValue("hatch"));
  surface.image(box, rasterise(state.head, region, box.width / leastCell, box.height / leastCell));
  if (layout.cellWidth >= 34) paintValues(surface, layout);

  const output = cellBox(layout, header.prompt_tokens, header.prompt_tokens);
  const boundary = { colour: themeValue("muted"), dashed: true };
  const within = (/** @type {number} */ offset, /** @type {number} */ size) => offset > 0.01 && offset < size - 0.01;
  if (within(output.y - box.y, box.height)) surface.line(`M${box.x} ${output.y}h${box.width}`, boundary);
  if (within(output.x - box.x, box.width)) surface.line(`M${output.x} ${box.y}v${box.height}`, boundary);

  const byRow = state.direction === "reads";
  paintAxis(surface, layout, true, withPicked && byRow ? state.token : -1);
  paintAxis(surface, layout, false, withPicked && !byRow ? state.token : -1);
  const { x, y, width, height } = cellBox(layout, state.token, state.token);
  if (withPicked && (byRow ? within(y + height / 2 - box.y, box.height) : within(x + width / 2 - box.x, box.width))) {
    const band = byRow ? { ...box, y: y - 1, height: height + 2 } : { ...box, x: x - 1, width: width + 2 };
    surface.line(outline(band), { colour: themeValue("accent"), width: 1.25 });
  }
}
