// Building blocks of the page. Users' text only ever enters it as text nodes.

/** @typedef {Node | string} Child */

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {HTMLCanvasElement} canvas */
export function contextOf(canvas) {
  return /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
}

/**
 * A line of a bar chart.
 * @param {Child} name
 * @param {number} share from 0 to 1
 * @param {string} value
 * @param {() => void} [choose] makes it a button
 * @param {string} [colour]
 */
export function bar(name, share, value, choose, colour = "") {
  const fill = element("span", "fill");
  fill.style.width = `${100 * Math.min(1, share)}%`;
  fill.style.background = colour;
  const line = element(choose ? "button" : "div", "", element("span", "name", name), element("span", "track", fill),
    element("span", "value", value));
  if (choose) line.addEventListener("click", choose);
  return line;
}

/**
 * @param {{clientX: number, clientY: number}} near
 * @param {Child[]} headline
 * @param {Child[]} detail
 */
export function showTooltip({ clientX, clientY }, headline, ...detail) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(element("b", "", ...headline), ...detail);
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const { width, height } = tooltip.getBoundingClientRect();
  const gap = 16;
  tooltip.style.left = `${Math.max(0, Math.min(clientX + gap, innerWidth - width - gap))}px`;
  // Above and to the right, a heat map has its masked cells.
  tooltip.style.top = `${clientY > height + gap ? clientY - height - gap : clientY + gap}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}
