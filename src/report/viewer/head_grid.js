// Every head as a thumbnail, and the chosen head's scores.
import { header, heads, rowCount, tokenCount } from "./data.js";
import { bar, byId, element, hideTooltip, showTooltip } from "./dom.js";
import { putImage, rasterise } from "./raster.js";
import { state, update, watch } from "./state.js";

/** @typedef {import("./data.js").Head} Head */
/** @typedef {import("./data.js").ScoreName} ScoreName */

/** @type {Record<ScoreName, {label: string, hint: string}>} */
const scoreWords = {
  previous: { label: "Previous token", hint: "Weight on the token just before" },
  duplicate: { label: "Duplicate", hint: "Weight on earlier copies of the same token" },
  induction: { label: "Induction", hint: "Weight on what followed earlier copies" },
  sink: { label: "Sink", hint: "Weight on the first token" },
  entropy: { label: "Entropy", hint: "How spread out a row is, in nats; sharpest first" },
};

const gridElement = byId("heads");

const thumbnails = heads.map((head) => {
  const canvas = element("canvas", "");
  const score = element("span", "");
  const card = element("div", "head", canvas, element("div", "caption", element("b", "", head.name), score));
  card.id = `head-${head.name}`;
  card.setAttribute("role", "option");
  card.setAttribute("aria-label", head.title);
  card.addEventListener("click", () => update({ head }));
  card.addEventListener("mousemove", (event) => showTooltip(event, head.title, strongestTrait(head)));
  card.addEventListener("mouseleave", hideTooltip);
  return { card, canvas, score };
});

/** @param {number | null} score */
function scoreText(score) {
  return score === null ? "–" : score.toFixed(2);
}

/** @param {Head} head */
function strongestTrait({ scores }) {
  /** @type {ScoreName[]} */
  const traits = ["previous", "duplicate", "induction", "sink"];
  const best = traits.reduce((a, b) => (Number(scores[b]) > Number(scores[a]) ? b : a));
  return `${scoreWords[best].label} ${scoreText(scores[best])} · Entropy ${scoreText(scores.entropy)}`;
}

function sortedScore() {
  return state.sort === "layer" ? null : /** @type {ScoreName} */ (state.sort);
}

function headsInOrder() {
  const name = sortedScore();
  if (!name) return heads;
  const rank = (/** @type {Head} */ { scores }) => {
    const score = scores[name];
    return score === null ? Number.MAX_VALUE : score * (name === "entropy" ? 1 : -1);
  };
  return [...heads].sort((a, b) => rank(a) - rank(b));
}

function arrangeHeads() {
  const name = sortedScore();
  const across = header.heads[0];
  const asTable = !name && across.length > 4 && header.layers.length > 1 &&
    header.heads.every((numbers) => String(numbers) === String(across));
  gridElement.className = asTable ? "table" : "cards";
  gridElement.style.setProperty("--across", String(across.length));
  const axis = (/** @type {number | string} */ text) => element("span", "axis", String(text));
  gridElement.replaceChildren(...(asTable ? ["", ...across].map(axis) : []));
  for (const head of headsInOrder()) {
    if (asTable && head.number === across[0]) gridElement.append(axis(head.layer));
    thumbnails[head.index].score.textContent = name ? scoreText(head.scores[name]) : "";
    gridElement.append(thumbnails[head.index].card);
  }
  gridElement.scrollTop = 0;
  const plainHint = asTable ? "Layers run down, heads across" : "In order of layer";
  byId("sort-hint").textContent = name ? scoreWords[name].hint : plainHint;
}

let thumbnailTimer = 0;

/** A few at a time, so that the page answers while they are drawn. */
export function drawThumbnails() {
  const waiting = [...headsInOrder()];
  const pixels = thumbnails[0].canvas.clientWidth * devicePixelRatio;
  const whole = { top: 0, left: 0, rows: rowCount, keys: tokenCount };
  const drawSome = () => {
    const deadline = performance.now() + 25;
    while (waiting.length > 0 && performance.now() < deadline) {
      const [head] = waiting.splice(0, 1);
      putImage(rasterise(head, whole, pixels, pixels), thumbnails[head.index].canvas);
    }
    gridElement.setAttribute("aria-busy", String(waiting.length > 0));
    if (waiting.length > 0) thumbnailTimer = setTimeout(drawSome);
  };
  clearTimeout(thumbnailTimer);
  drawSome();
}

function showChosenHead() {
  thumbnails.forEach(({ card }, index) => card.setAttribute("aria-selected", String(index === state.head.index)));
  gridElement.setAttribute("aria-activedescendant", thumbnails[state.head.index].card.id);
  byId("scores-title").replaceChildren("Scores of ", element("span", "chip", state.head.name));
  const names = /** @type {ScoreName[]} */ (Object.keys(scoreWords));
  byId("scores").replaceChildren(...names.map((name) => {
    const score = state.head.scores[name];
    const most = name === "entropy" ? Math.log(Math.max(2, tokenCount)) : 1;
    const line = bar(scoreWords[name].label, Number(score) / most, scoreText(score), () => update({ sort: name }));
    line.title = scoreWords[name].hint;
    return line;
  }));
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
  const place = order.indexOf(state.head) + across + down * perLine;
  if (place < 0 || place >= order.length) return;
  update({ head: order[place] });
  thumbnails[state.head.index].card.scrollIntoView({ block: "nearest", inline: "nearest" });
}

export function startHeadGrid() {
  watch(["sort"], arrangeHeads);
  watch(["head"], showChosenHead);
  watch(["sort", "scale", "sink", "theme"], drawThumbnails);
  addEventListener("resize", drawThumbnails);
}
