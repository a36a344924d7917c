// The heat map on the screen: hovering, picking, zooming and panning.
import { showCell } from "./cell.js";
import { hasRow } from "./data.js";
import { byId, clamp, hideTooltip } from "./dom.js";
import { openingOf } from "./opening.js";
import { cellBox, layOutPlot, paintPlot } from "./plot.js";
import { centredOnToken, leastSpan, mostHeads, picksKeys, shownHeads, state, update, watch } from "./state.js";
import { CanvasSurface } from "./surfaces.js";
import { headsTitle, hiddenWeightText } from "./words.js";

const plotElement = byId("plot");
const cursorElement = byId("cursor");

// The cell that the arrow keys move from. The picked token gives one of the two.
const cursor = { query: Infinity, key: 0 };

function screenLayout() {
  return layOutPlot({ x: 0, y: 0, width: plotElement.clientWidth, height: plotElement.clientHeight });
}

function hideCursor() {
  cursorElement.hidden = true;
  hideTooltip();
}

function captionText() {
  if (state.overlay) return `Click up to ${mostHeads} heads. A cell takes the colour of the one that weighs it most.`;
  const { head, token, reason } = openingOf(state.stack);
  if (reason && head === state.head && token === state.token && state.direction === "reads") return reason;
  return "A row shares one token's attention among the columns. Click a cell or a word to pick its row.";
}

export function drawHeatMap() {
  const layout = screenLayout();
  const canvas = /** @type {HTMLCanvasElement} */ (byId("plot-canvas"));
  paintPlot(new CanvasSurface(canvas, layout.area.width, layout.area.height, devicePixelRatio), layout, true);
  hideCursor();
  const zoomed = state.span < state.stack.extent;
  plotElement.classList.toggle("zoomed", zoomed);
  byId("zoom-in").toggleAttribute("disabled", state.span <= leastSpan());
  for (const id of ["zoom-out", "zoom-fit"]) byId(id).toggleAttribute("disabled", !zoomed);
  byId("head-title").textContent = headsTitle(shownHeads());
  byId("caption").textContent = captionText();
  byId("sink-note").textContent = state.sink === "hidden" ? hiddenWeightText(shownHeads()) : "";
}

/**
 * @param {number} query
 * @param {number} key
 */
function showCursor(query, key) {
  const { x, y, width, height } = cellBox(screenLayout(), query, key);
  Object.assign(cursorElement.style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });
  cursorElement.hidden = false;
  const { right, top } = cursorElement.getBoundingClientRect();
  showCell({ clientX: right - 6, clientY: top + 6 }, query, key);
}

/**
 * The cell under the pointer, and how far across and down the map it is, from 0 to 1.
 * @param {MouseEvent} event
 */
function locate(event) {
  const { region, box } = screenLayout();
  const frame = plotElement.getBoundingClientRect();
  const across = (event.clientX - frame.left - box.x) / box.width;
  const down = (event.clientY - frame.top - box.y) / box.height;
  if (Math.min(across, down) < 0 || Math.max(across, down) >= 1) return null;
  const query = state.stack.firstQuery + region.top + Math.floor(down * region.rows);
  return { across, down, query, key: region.left + Math.floor(across * region.keys) };
}

/**
 * @param {number} query
 * @param {number} key
 */
function pickCell(query, key) {
  Object.assign(cursor, { query, key });
  // Scrolls just far enough to show the cell.
  const span = Math.round(state.span);
  const row = query - state.stack.firstQuery;
  update({
    token: picksKeys() ? key : query,
    direction: picksKeys() ? "read-by" : "reads",
    top: clamp(state.top, row + 1 - span, row),
    left: clamp(state.left, key + 1 - span, key),
  });
  showCursor(query, key);
}

/**
 * @param {number} across
 * @param {number} down
 */
export function moveCursor(across, down) {
  const { firstQuery, rowCount, keys } = state.stack;
  if (picksKeys()) cursor.key = state.token;
  else if (hasRow(state.stack, state.token)) cursor.query = state.token;
  const query = clamp(cursor.query + down, firstQuery, firstQuery + rowCount - 1);
  pickCell(query, clamp(cursor.key + across, 0, keys.tokens.length - 1));
}

/**
 * Zooms in on the picked token's own cell, for a factor above 1.
 * @param {number} factor
 */
export function zoomBy(factor) {
  update(centredOnToken(clamp(state.span / factor, leastSpan(), state.stack.extent)));
}

/** @param {WheelEvent} event */
function zoomAtPointer(event) {
  const at = locate(event);
  if (!at) return;
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
  const factor = Math.exp(pixels * (event.ctrlKey ? 0.01 : 0.002));
  const span = clamp(state.span * factor, leastSpan(), state.stack.extent);
  const shrink = state.span - span;
  update({ span, top: state.top + at.down * shrink, left: state.left + at.across * shrink });
}

function followPointer() {
  /** @type {{x: number, y: number, top: number, left: number, moved: boolean} | null} */
  let drag = null;
  plotElement.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    drag = { x: event.clientX, y: event.clientY, top: state.top, left: state.left, moved: false };
    plotElement.setPointerCapture(event.pointerId);
  });
  plotElement.addEventListener("pointermove", (event) => {
    if (drag && (drag.moved || Math.hypot(event.clientX - drag.x, event.clientY - drag.y) > 4)) {
      drag.moved = true;
      const { cellWidth, cellHeight } = screenLayout();
      update({
        top: drag.top - (event.clientY - drag.y) / cellHeight,
        left: drag.left - (event.clientX - drag.x) / cellWidth,
      });
      return;
    }
    const at = locate(event);
    if (at) showCursor(at.query, at.key);
    else hideCursor();
  });
  plotElement.addEventListener("pointerup", (event) => {
    const at = locate(event);
    if (at && drag && !drag.moved) pickCell(at.query, at.key);
  });
  plotElement.addEventListener("lostpointercapture", () => {
    drag = null;
  });
  plotElement.addEventListener("mouseleave", hideCursor);
  plotElement.addEventListener("blur", hideCursor);
  plotElement.addEventListener("wheel", zoomAtPointer, { passive: false });
}

export function startHeatMap() {
  followPointer();
  byId("zoom-in").addEventListener("click", () => zoomBy(2));
  byId("zoom-out").addEventListener("click", () => zoomBy(1 / 2));
  byId("zoom-fit").addEventListener("click", () => update({ span: Infinity }));
  watch(["head", "overlay", "token", "span", "top", "left", "scale", "sink", "direction", "theme"], drawHeatMap);
  new ResizeObserver(drawHeatMap).observe(plotElement);
}
