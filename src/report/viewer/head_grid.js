// Every head as a thumbnail, and the chosen head's scores.
import { hueOf } from "./colour.js";
import { bar, byId, element, hideTooltip, showTooltip } from "./dom.js";
import { putImage, rasterise } from "./raster.js";
import { shownHeads, state, toggleOverlaid, update, watch } from "./state.js";

/** @typedef {import("./data.js").Head} Head */

const gridElement = byId("heads");

/** @type {ReturnType<typeof makeThumbnail>[]} */
let thumbnails = [];

/** @param {Head} head */
function makeThumbnail(head) {
  const canvas = element("canvas", "");
  const score = element("span", "");
  const card = element("div", "head", canvas, element("div", "caption", element("b", "", head.name), score));
  card.id = `head-${head.name}`;
  card.setAttribute("role", "option");
  card.setAttribute("aria-label", head.title);
  card.addEventListener("click", ({ shiftKey }) =>
    (state.overlay || shiftKey ? toggleOverlaid(head) : update({ head })));
  card.addEventListener("mousemove", (event) => showTooltip(event, [head.title], strongestTrait(head)));
  card.addEventListener("mouseleave", hideTooltip);
  return { card, canvas, score };
}

/** @param {number | null} score */
function scoreText(score) {
  return score === null ? "–" : score.toFixed(2);
}

/** @param {Head} head */
function strongestTrait({ scores, stack }) {
  const traits = stack.extras.score_fields.filter(({ name }) => name !== "entropy");
  const best = traits.reduce((a, b) => (Number(scores[b.name]) > Number(scores[a.name]) ? b : a));
  return `${best.label} ${scoreText(scores[best.name])} · Entropy ${scoreText(scores.entropy)}`;
}

function sortedScore() {
  return state.stack.extras.score_fields.find(({ name }) => name === state.sort);
}

function headsInOrder() {
  if (!sortedScore()) return state.stack.heads;
  const rank = (/** @type {Head} */ { scores }) => {
    const score = scores[state.sort];
    return score === null ? Number.MAX_VALUE : score * (state.sort === "entropy" ? 1 : -1);
  };
  return [...state.stack.heads].sort((a, b) => rank(a) - rank(b));
}

function arrangeHeads() {
  const { header } = state.stack;
  const field = sortedScore();
  const across = header.heads[0];
  const asTable = !field && across.length > 4 && header.layers.length > 1 &&
    header.heads.every((numbers) => String(numbers) === String(across));
  gridElement.className = asTable ? "table" : "cards";
  gridElement.style.setProperty("--across", String(across.length));
  const axis = (/** @type {number | string} */ text) => element("span", "axis", String(text));
  gridElement.replaceChildren(...(asTable ? ["", ...across].map(axis) : []));
  for (const head of headsInOrder()) {
    if (asTable && head.number === across[0]) gridElement.append(axis(head.layer));
    thumbnails[head.index].score.textContent = field ? scoreText(head.scores[field.name]) : "";
    gridElement.append(thumbnails[head.index].card);
  }
  gridElement.scrollTop = 0;
  const plainHint = asTable ? "Layers run down, heads across" : "In order of layer";
  byId("sort-hint").textContent = field ? `By ${field.meaning}` : plainHint;
}

let thumbnailTimer = 0;

/** A few at a time, so that the page answers while they are drawn. */
export function drawThumbnails() {
  const waiting = [...headsInOrder()];
  const pixels = thumbnails[0].canvas.clientWidth * devicePixelRatio;
  const whole = { top: 0, left: 0, rows: state.stack.rowCount, keys: state.stack.keys.tokens.length };
  const drawSome = () => {
    const deadline = performance.now() + 25;
    while (waiting.length > 0 && performance.now() < deadline) {
      const [head] = waiting.splice(0, 1);
      putImage(rasterise([head], whole, pixels, pixels), thumbnails[head.index].canvas);
    }
    gridElement.setAttribute("aria-busy", String(waiting.length > 0));
    if (waiting.length > 0) thumbnailTimer = setTimeout(drawSome);
  };
  clearTimeout(thumbnailTimer);
  drawSome();
}

export function markShownHeads() {
  const shown = shownHeads();
  for (const head of state.stack.heads) {
    const { card } = thumbnails[head.index];
    card.setAttribute("aria-selected", String(shown.includes(head)));
    card.style.setProperty("--hue", shown.includes(head) ? hueOf(shown.indexOf(head)) : "");
  }
  gridElement.setAttribute("aria-activedescendant", thumbnails[state.head.index].card.id);
  gridElement.setAttribute("aria-multiselectable", String(state.overlay !== null));
}

function showScores() {
  byId("scores-title").replaceChildren("Scores of ", element("span", "chip", state.head.name));
  byId("scores").replaceChildren(...state.stack.extras.score_fields.map(({ name, label, meaning }) => {
    const score = state.head.scores[name];
    const most = name === "entropy" ? Math.log(Math.max(2, state.stack.keys.tokens.length)) : 1;
    const line = bar(label, Number(score) / most, scoreText(score), () => update({ sort: name }));
    line.title = `The ${meaning}`;
    return line;
  }));
}

/** Scrolls the grid alone: scrollIntoView would also move the page that frames this one. */
function revealChosen() {
  const card = thumbnails[state.head.index].card.getBoundingClientRect();
  const frame = gridElement.getBoundingClientRect();
  gridElement.scrollTop += Math.min(card.top - 6 - frame.top, Math.max(0, card.bottom + 6 - frame.bottom));
  gridElement.scrollLeft += Math.min(card.left - 6 - frame.left, Math.max(0, card.right + 6 - frame.right));
}

/**
 * Moves through the thumbnails as they are laid out.
 * @param {number} across
 * @param {number} down
 */
export function moveHead(across, down) {
  const order = headsInOrder();
  const lineOf = (/** @type {Head} */ head) => thumbnails[head.index].card.offsetTop;
  const perLine = order.filter((head) => lineOf(head) === lineOf(order[0])).length;
  const step = across + down * perLine;
  let place = order.indexOf(state.head) + step;
  while (shownHeads().includes(order[place])) place += step;
  if (order[place]) update({ head: order[place] });
}

export function startHeadGrid() {
  watch([], () => (thumbnails = state.stack.heads.map(makeThumbnail)));
  watch(["sort"], arrangeHeads);
  watch(["head", "overlay", "theme"], markShownHeads);
  watch(["head"], showScores);
  watch(["head"], revealChosen);
  watch(["sort", "scale", "sink", "theme"], drawThumbnails);
  addEventListener("resize", drawThumbnails);
}
