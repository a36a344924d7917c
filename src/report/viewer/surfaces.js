// Two things that a plot can be painted on, with the same methods: a canvas, and an SVG file.
import { themeValue } from "./colour.js";
import { contextOf } from "./dom.js";
import { putImage } from "./raster.js";

/** @typedef {{x: number, y: number, width: number, height: number}} Box */
/** @typedef {{colour: string, width?: number, dashed?: boolean}} Stroke */
/** @typedef {CanvasSurface | SvgSurface} Surface */

/**
 * @typedef {object} TextStyle
 * @property {string} colour
 * @property {number} size
 * @property {"start" | "middle" | "end"} [anchor]
 * @property {number} [angle] in degrees, clockwise
 * @property {boolean} [bold]
 */

const fontFamily = themeValue("font");
const measuringContext = contextOf(document.createElement("canvas"));

/**
 * @param {string} text
 * @param {number} size
 */
export function textWidth(text, size) {
  measuringContext.font = `${size}px ${fontFamily}`;
  return measuringContext.measureText(text).width;
}

export class CanvasSurface {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {number} width
   * @param {number} height
   * @param {number} density pixels per unit
   */
  constructor(canvas, width, height, density) {
    canvas.width = Math.round(width * density);
    canvas.height = Math.round(height * density);
    this.context = contextOf(canvas);
    this.context.scale(density, density);
    this.context.imageSmoothingEnabled = false;
  }

  /**
   * @param {Box} box
   * @param {string} colour
   */
  fill(box, colour) {
    this.context.fillStyle = colour;
    this.context.fillRect(box.x, box.y, box.width, box.height);
  }

  /**
   * @param {string} path in SVG's notation
   * @param {Stroke} stroke
   */
  line(path, { colour, width = 1, dashed = false }) {
    this.context.strokeStyle = colour;
    this.context.lineWidth = width;
    this.context.setLineDash(dashed ? [4, 3] : []);
    this.context.stroke(new Path2D(path));
  }

  /**
   * @param {Box} box
   * @param {ImageData} image
   */
  image(box, image) {
    this.context.drawImage(putImage(image), box.x, box.y, box.width, box.height);
  }

  /**
   * @param {string} text
   * @param {number} x
   * @param {number} y of the text's middle
   * @param {TextStyle} style
   */
  text(text, x, y, { colour, size, anchor = "start", angle = 0, bold = false }) {
    const { context } = this;
    context.save();
    context.translate(x, y);
    context.rotate(angle * Math.PI / 180);
    context.font = `${bold ? 600 : 400} ${size}px ${fontFamily}`;
    context.textAlign = anchor === "middle" ? "center" : anchor;
    context.fillStyle = colour;
    context.fillText(text, 0, 0.35 * size);
    context.restore();
  }
}

export class SvgSurface {
  /**
   * @param {number} width
   * @param {number} height
   */
  constructor(width, height) {
    this.root = document.createElementNS("http://www.w3.org/2000/svg", "svg");
    const attributes = { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": fontFamily };
    for (const [name, value] of Object.entries(attributes)) this.root.setAttribute(name, String(value));
  }

  /**
   * @param {string} tag
   * @param {Record<string, string | number>} attributes
   */
  add(tag, attributes) {
    const made = this.root.appendChild(document.createElementNS(this.root.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
    return made;
  }

  /** @type {CanvasSurface["fill"]} */
  fill(box, colour) {
    this.add("rect", { ...box, fill: colour });
  }

  /** @type {CanvasSurface["line"]} */
  line(path, { colour, width = 1, dashed = false }) {
    const dashes = dashed ? "4 3" : "none";
    this.add("path", { d: path, fill: "none", stroke: colour, "stroke-width": width, "stroke-dasharray": dashes });
  }

  /**
   * Shapes stay sharp in every reader, where a small embedded picture would be blurred by some.
   * @type {CanvasSurface["image"]}
   */
  image(box, { data, width, height }) {
    const pixels = new Uint32Array(data.buffer);
    /** @type {Record<string, string>} */
    const paths = {};
    for (let at = 0, end = 1; at < pixels.length; at = end++) {
      while (end % width !== 0 && pixels[end] === pixels[at]) end++;
      if (pixels[at] === 0) continue;
      const colour = `rgb(${data.subarray(4 * at, 4 * at + 3)})`;
      paths[colour] = `${paths[colour] || ""}M${at % width} ${Math.floor(at / width) + 0.5}h${end - at}`;
    }
    const transform = `translate(${box.x} ${box.y}) scale(${box.width / width} ${box.height / height})`;
    const group = this.add("g", { transform, "shape-rendering": "crispEdges" });
    for (const [stroke, d] of Object.entries(paths)) group.append(this.add("path", { d, stroke }));
  }

  /** @type {CanvasSurface["text"]} */
  text(text, x, y, { colour, size, anchor = "start", angle = 0, bold = false }) {
    this.add("text", {
      transform: `translate(${x} ${y}) rotate(${angle})`,
      y: 0.35 * size,
      fill: colour,
      "font-size": size,
      "font-weight": bold ? 600 : 400,
      "text-anchor": anchor,
    }).textContent = text;
  }

  toString() {
    return new XMLSerializer().serializeToString(this.root);
  }
}
