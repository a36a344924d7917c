// The heat map on the screen: hovering, picking, zooming and panning.
import { firstQuery, hasRow, rowCount, tokenCount } from "./data.js";
import { byId, clamp, hideTooltip } from "./dom.js";
import { cellBox, layOutPlot, paintPlot } from "./plot.js";
import { centredOn, leastSpan, state, update, watch } from "./state.js";
import { CanvasSurface } from "./surfaces.js";
import { hiddenWeightText, showCell } from "./words.js";

const plotElement = byId("plot");
const cursorElement = byId("cursor");

// The cell that the arrow keys move from. The picked token gives one of the two.
const cursor = { query: firstQuery + rowCount - 1, key: 0 };

function screenLayout() {
  return layOutPlot({ x: 0, y: 0, width: plotElement.clientWidth, height: plotElement.clientHeight });
}

function hideCursor() {
  cursorElement.hidden = true;
  hideTooltip();
}

export function drawHeatMap() {
  const layout = screenLayout();
  const canvas = /** @type {HTMLCanvasElement} */ (byId("plot-canvas"));
  paintPlot(new CanvasSurface(canvas, layout.area.width, layout.area.height, devicePixelRatio), layout, true);
  hideCursor();
  const zoomed = state.span < tokenCount;
  plotElement.classList.toggle("zoomed", zoomed);
  byId("zoom-in").toggleAttribute("disabled", state.span <= leastSpan);
  for (const id of ["zoom-out", "zoom-fit"]) byId(id).toggleAttribute("disabled", !zoomed);
  byId("head-title").textContent = state.head.title;
  byId("sink-note").textContent = state.sink === "hidden" ? hiddenWeightText(state.head) : "";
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
  showCell({ clientX: right - 6, clientY: top + 6 }, state.head, query, key);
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
  const query = firstQuery + region.top + Math.floor(down * region.rows);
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
  update({
    token: state.direction === "reads" ? query : key,
    top: clamp(state.top, query - firstQuery + 1 - span, query - firstQuery),
    left: clamp(state.left, key + 1 - span, key),
  });
  showCursor(query, key);
}

/**
 * @param {number} across
 * @param {number} down
 */
export function moveCursor(across, down) {
  if (state.direction === "read-by") cursor.key = state.token;
  else if (hasRow(state.token)) cursor.query = state.token;
  const query = clamp(cursor.query + down, firstQuery, firstQuery + rowCount - 1);
  pickCell(query, clamp(cursor.key + across, 0, tokenCount - 1));
}

/**
 * Zooms in on the picked token's own cell, for a factor above 1.
 * @param {number} factor
 */
export function zoomBy(factor) {
  update(centredOn(state.token, clamp(state.span / factor, leastSpan, tokenCount)));
}

/** @param {WheelEvent} event */
function zoomAtPointer(event) {
  const at = locate(event);
  if (!at) return;
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
  const span = clamp(state.span * Math.exp(pixels * (event.ctrlKey ? 0.01 : 0.002)), leastSpan, tokenCount);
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
  byId("zoom-fit").addEventListener("click", () => update({ span: tokenCount }));
  watch(["head", "token", "span", "top", "left", "scale", "sink", "direction", "theme"], drawHeatMap);
  new ResizeObserver(drawHeatMap).observe(plotElement);
}
