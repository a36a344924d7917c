// The viewer, in a frame. It is the very page that a dump would be, so what switches heads is added from here.
import { byId, element } from "../../report/viewer/dom.js";

const addedStyle = `
  header { padding-block: 0 10px; }
  header::before, #stacks, #theme, #sort-hint { display: none; }
  #power { margin-left: auto; white-space: nowrap; }
  .heading > #overlay:last-child { margin-left: 0; }
  #heads:focus-visible { outline: none; }
  .head { position: relative; }
  .head.off canvas { opacity: 0.25; }
  .head.off::after {
    content: ""; position: absolute; top: 0; width: 100%; aspect-ratio: 1; background: var(--accent);
    clip-path: polygon(26% 16%, 50% 40%, 74% 16%, 84% 26%, 60% 50%, 84% 74%,
                       74% 84%, 50% 60%, 26% 84%, 16% 74%, 40% 50%, 16% 26%);
  }
  #heads .layer { width: 100%; border-radius: 3px; cursor: pointer; text-align: center; }
  #heads .layer:hover { background: var(--accent); color: var(--panel); }
  @media (min-width: 1181px) and (max-height: 720px) { #scores, #scores-title { display: none; } }
  @media (max-width: 1180px) { html { overflow: hidden; } .heads, .text { max-height: 660px; } }`;

/** @typedef {{off: Set<string>, toggle: (heads: string[]) => void}} Switches */

/** @type {HTMLIFrameElement | null} */
let current = null;

/** @param {Element} card */
function nameOf(card) {
  return card.id.replace("head-", "");
}

/**
 * @param {Document} viewer
 * @param {string} selector
 */
function part(viewer, selector) {
  return /** @type {HTMLElement} */ (viewer.querySelector(selector));
}

/** @param {Document} viewer */
function chosenHead(viewer) {
  return String(part(viewer, "#heads").getAttribute("aria-activedescendant")).replace("head-", "");
}

/**
 * @param {Document} viewer
 * @param {Set<string>} off
 */
function markHeads(viewer, off) {
  for (const card of viewer.querySelectorAll(".head")) card.classList.toggle("off", off.has(nameOf(card)));
  for (const card of viewer.querySelectorAll(".table .head[id$='.0']")) {
    const number = /** @type {HTMLElement} */ (card.previousElementSibling);
    number.classList.add("layer");
    number.title = `Switch all of layer ${number.textContent} off or on`;
  }
  const isOn = !off.has(chosenHead(viewer));
  part(viewer, "#power").setAttribute("aria-checked", String(isOn));
  part(viewer, "#power").textContent = `Head ${chosenHead(viewer)} is ${isOn ? "on" : "off"}`;
}

/**
 * @param {Document} viewer
 * @param {Switches} switches
 */
function addSwitches(viewer, { off, toggle }) {
  viewer.head.append(element("style", "", addedStyle));
  part(viewer, "h1").textContent = "Where it looked";
  part(viewer, "#summary").textContent =
    "Click a head to see it, and again to switch it off. A layer's number switches all of its heads.";
  const power = element("button", "switch");
  power.id = "power";
  power.setAttribute("role", "switch");
  power.addEventListener("click", () => toggle([chosenHead(viewer)]));
  part(viewer, "#sort-hint").after(power);

  const grid = part(viewer, "#heads");
  // Before the viewer sees the click, and chooses the head.
  grid.addEventListener("click", (event) => {
    const target = /** @type {Element} */ (event.target);
    const card = target.closest(".head");
    const overlays = event.shiftKey || grid.getAttribute("aria-multiselectable") === "true";
    if (card && !overlays && nameOf(card) === chosenHead(viewer)) toggle([nameOf(card)]);
    if (target.matches(".layer")) toggle([...grid.querySelectorAll(`[id^='head-${target.textContent}.']`)].map(nameOf));
  }, { capture: true });
  grid.addEventListener("keydown", (event) => event.key === "Enter" && toggle([chosenHead(viewer)]));
  const watched = { childList: true, attributeFilter: ["aria-activedescendant"] };
  new MutationObserver(() => markHeads(viewer, off)).observe(grid, watched);
  markHeads(viewer, off);
}

/**
 * The reader's place in the old viewer, for the new one.
 * @param {boolean} isSameText
 */
function keptView(isSameText) {
  if (!current || !current.contentDocument) return "sink=hidden";
  const view = new URLSearchParams(current.contentDocument.location.hash.slice(1));
  view.set("head", chosenHead(current.contentDocument));
  view.delete("zoom");
  if (!isSameText) view.delete("token");
  return String(view);
}

/** @param {HTMLIFrameElement} frame */
function takeOver(frame) {
  const viewer = /** @type {Document} */ (frame.contentDocument);
  const hadFocus = document.activeElement === current;
  if (current && current.contentDocument) {
    part(viewer, "#heads").scrollTop = part(current.contentDocument, "#heads").scrollTop;
    URL.revokeObjectURL(current.src);
    current.remove();
  }
  current = frame;
  frame.classList.remove("loading");
  if (hadFocus) part(viewer, "#heads").focus({ preventScroll: true });
  byId("steps").hidden = true;
  // On a narrow screen the viewer is as tall as its panels.
  const fit = () => byId("stage").style.setProperty("--viewer-height", `${viewer.body.offsetHeight}px`);
  new ResizeObserver(() => current === frame && fit()).observe(viewer.body);
}

/**
 * The old viewer stays until the new one is drawn.
 * @param {Blob} page
 * @param {Switches} switches
 * @param {boolean} isSameText
 * @param {AbortSignal} signal
 */
export async function showViewer(page, switches, isSameText, signal) {
  const frame = element("iframe", "loading");
  frame.title = "Attention";
  frame.src = `${URL.createObjectURL(page)}#${keptView(isSameText)}`;
  byId("stage").append(frame);
  await new Promise((loaded) => frame.addEventListener("load", loaded));
  if (signal.aborted) {
    URL.revokeObjectURL(frame.src);
    return frame.remove();
  }
  addSwitches(/** @type {Document} */ (frame.contentDocument), switches);
  takeOver(frame);
}

/** @param {Set<string>} off */
export function showSwitches(off) {
  if (current && current.contentDocument) markHeads(current.contentDocument, off);
}
