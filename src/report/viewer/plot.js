// Lays out and paints the shown heads' heat map, for the screen and for export alike.
import { axisRoom, paintAxis } from "./axes.js";
import { strongestOf, weightsAt } from "./cell.js";
import { decades, inkOn, levelOf, peakOf, rampsFor, themeValue, topLevel } from "./colour.js";
import { answerRows } from "./data.js";
import { clamp } from "./dom.js";
import { rasterise } from "./raster.js";
import { isHidden, picksKeys, shownHeads, state } from "./state.js";
import { textWidth } from "./surfaces.js";

/** @typedef {import("./surfaces.js").Box} Box */
/** @typedef {import("./surfaces.js").Surface} Surface */
/** @typedef {ReturnType<typeof layOutPlot>} Layout */

const leastCell = 2; // A lone cell any smaller is too faint to see, so smaller ones are pooled.
const largestCell = 64;
const legendHeight = 38;

/** @param {Box} area */
export function layOutPlot(area) {
  const span = Math.round(state.span);
  const [rows, keys] = [Math.min(span, state.stack.rowCount), Math.min(span, state.stack.keys.tokens.length)];
  const region = { top: Math.round(state.top), left: Math.round(state.left), rows, keys };
  const room = axisRoom();
  const mostWidth = Math.max(40, area.width - room.left - 4);
  const mostHeight = Math.max(40, area.height - legendHeight - room.bottom);
  // Cells are square, unless that would cost a few rows or keys their labels.
  const square = Math.min(largestCell, mostWidth / keys, mostHeight / rows);
  const cellWidth = keys < span ? clamp(square, Math.min(28, mostWidth / keys), largestCell) : square;
  const cellHeight = rows < span ? clamp(square, Math.min(28, mostHeight / rows), largestCell) : square;
  const box = { x: area.x + room.left, y: area.y + legendHeight, width: cellWidth * keys, height: cellHeight * rows };
  const pooled = { rows: cellHeight < leastCell, keys: cellWidth < leastCell };
  return { area, region, box, cellWidth, cellHeight, pooled, bottom: box.y + box.height + room.bottom };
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
    y: box.y + (query - state.stack.firstQuery - region.top) * cellHeight,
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
  const heads = shownHeads();
  const peak = peakOf(heads);
  const least = state.scale === "log" ? `≤ ${(peak / 10 ** decades()).toExponential(1)}` : "0";
  const most = `${Number(peak.toPrecision(3))}${state.scale === "log" ? " (log)" : ""}`;
  const isOverlay = heads.length > 1;
  write(isOverlay ? `${least} to ${most}` : least, isOverlay ? 14 : 6);
  const stripWidth = isOverlay ? clamp((area.x + area.width - x) / heads.length - 44, 8, 36) : 110;
  rampsFor(heads.length).forEach((ramp, place) => {
    const strip = new ImageData(topLevel + 1, 1);
    ramp.forEach((colour, level) => strip.data.set([...colour, 255], 4 * level));
    surface.image({ x, y: y - 4, width: stripWidth, height: 8 }, strip);
    x += stripWidth + 5;
    write(isOverlay ? heads[place].name : most, isOverlay ? 12 : 20);
  });
  const hatched = [state.stack.name === "decoder" && "masked", state.sink === "hidden" && "hidden"].filter(Boolean);
  if (hatched.length > 0 && x + 20 + 48 * hatched.length <= area.x + area.width) {
    paintHatching(surface, { x, y: y - 5, width: 14, height: 10 }, themeValue("faint"));
    x += 20;
    write(hatched.join(" or "), 20);
  }
  if (!hasPromptAndOutput() || x + 95 > area.x + area.width) return;
  surface.line(`M${x} ${y}h18`, { colour: style.colour, dashed: true });
  x += 24;
  write("output starts", 0);
}

function hasPromptAndOutput() {
  const { header } = state.stack;
  return !header.stack && header.prompt_tokens < header.tokens.length;
}

/**
 * @param {Surface} surface
 * @param {Layout} layout
 */
function paintValues(surface, layout) {
  const { region } = layout;
  const peak = peakOf(shownHeads());
  const faint = themeValue("faint");
  for (const query of state.stack.header.queries.slice(region.top, region.top + region.rows)) {
    for (let key = region.left; key < region.left + region.keys; key++) {
      const { weight, place } = strongestOf(weightsAt(query, key) || [-1]);
      if (weight < 0 || isHidden(key) || (weight === 0 && state.stack.extras.kept_keys)) continue;
      const { x, y, width, height } = cellBox(layout, query, key);
      const colour = weight < 0.005 && state.scale === "linear" ? faint : inkOn(levelOf(weight, peak), place);
      surface.text(weight.toFixed(2), x + width / 2, y + height / 2, { colour, size: 11, anchor: "middle" });
    }
  }
}

/**
 * Above the row that chose the output's first token, and before that token's column.
 * @param {Surface} surface
 * @param {Layout} layout
 */
function paintOutputStart(surface, layout) {
  const { box } = layout;
  const first = state.stack.header.prompt_tokens;
  const { x, y } = cellBox(layout, first - 1, first);
  const stroke = { colour: themeValue("muted"), dashed: true };
  const within = (/** @type {number} */ offset, /** @type {number} */ size) => offset > 0.01 && offset < size - 0.01;
  if (within(y - box.y, box.height)) surface.line(`M${box.x} ${y}h${box.width}`, stroke);
  if (within(x - box.x, box.width)) surface.line(`M${x} ${box.y}v${box.height}`, stroke);
}

/**
 * Frames the picked row or column, or all of the answer's rows, as far as they are in view.
 * @param {Surface} surface
 * @param {Layout} layout
 */
function paintPicked(surface, layout) {
  const { box } = layout;
  const picked = state.direction === "answer" ? answerRows(state.stack) : [state.token];
  const [from, to] = [picked[0], picked[picked.length - 1] + 1].map((position) => {
    const { x, y } = cellBox(layout, position, position);
    return picksKeys() ? clamp(x, box.x, box.x + box.width) : clamp(y, box.y, box.y + box.height);
  });
  if (to - from < 0.001) return;
  const band = picksKeys() ? { x: from - 1, width: to - from + 2 } : { y: from - 1, height: to - from + 2 };
  surface.line(outline({ ...box, ...band }), { colour: themeValue("accent"), width: 1.25 });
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
  surface.image(box, rasterise(shownHeads(), region, box.width / leastCell, box.height / leastCell));
  if (layout.cellWidth >= 34 && layout.cellHeight >= 16) paintValues(surface, layout);
  if (hasPromptAndOutput()) paintOutputStart(surface, layout);
  paintAxis(surface, layout, true, withPicked && state.direction === "reads" ? state.token : -1);
  paintAxis(surface, layout, false, withPicked && picksKeys() ? state.token : -1);
  if (withPicked) paintPicked(surface, layout);
}
