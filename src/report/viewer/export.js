// Saves the heat map as it is zoomed and coloured now, with a heading that says what it shows.
import { themeValue } from "./colour.js";
import { element } from "./dom.js";
import { layOutPlot, paintPlot } from "./plot.js";
import { shownHeads, state } from "./state.js";
import { CanvasSurface, SvgSurface, textWidth } from "./surfaces.js";
import { headsTitle, hiddenWeightText, keptKeysText, printable } from "./words.js";

/**
 * @template {import("./surfaces.js").Surface} Surface
 * @param {(width: number, height: number) => Surface} makeSurface
 */
function paintFigure(makeSurface) {
  const margin = 20;
  const sink = state.sink === "hidden" ? hiddenWeightText(shownHeads()) : "";
  const { header } = state.stack;
  const kind = header.stack ? `${header.stack} attention` : "";
  const notes = [printable(header.model), kind, sink, keptKeysText(state.stack)].filter(Boolean).join(" · ");
  const layout = layOutPlot({ x: margin, y: margin + 48, width: 760, height: 800 });
  const width = Math.ceil(Math.max(layout.box.x + layout.box.width, margin + textWidth(notes, 12), 480) + margin);
  const height = Math.ceil(layout.bottom + margin);
  const surface = makeSurface(width, height);
  surface.fill({ x: 0, y: 0, width, height }, themeValue("panel"));
  surface.text(headsTitle(shownHeads()), margin, margin + 8, { colour: themeValue("ink"), size: 16, bold: true });
  surface.text(notes, margin, margin + 28, { colour: themeValue("muted"), size: 12 });
  paintPlot(surface, layout, false);
  return surface;
}

/**
 * @param {Blob | null} content
 * @param {string} extension
 */
function download(content, extension) {
  if (!content) return;
  const link = element("a", "");
  link.href = URL.createObjectURL(content);
  const heads = shownHeads().map(({ name }) => name).join("+");
  link.download = `${state.stack.header.stack || "attention"}-${heads}.${extension}`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

export function saveSvg() {
  const surface = paintFigure((width, height) => new SvgSurface(width, height));
  download(new Blob([surface.toString()], { type: "image/svg+xml" }), "svg");
}

export function savePng() {
  const canvas = element("canvas", "");
  paintFigure((width, height) => new CanvasSurface(canvas, width, height, 3));
  canvas.toBlob((content) => download(content, "png"));
}
