// The text itself, shaded by what the picked row reads, by who reads the picked token, or by the whole answer.
import { linesByHead, showCell, strongestOf, weightsAt } from "./cell.js";
import { fillOf, inkOn, levelOf } from "./colour.js";
import { answerRows, choseNext, forEachWeight, hasRow } from "./data.js";
import { byId, element, hideTooltip, showTooltip } from "./dom.js";
import { showReading } from "./reading.js";
import { isHidden, picksKeys, pickToken, shownHeads, state, watch } from "./state.js";
import { printable, shortText, tokenWithPosition } from "./words.js";

/** @typedef {import("./data.js").Side} Side */

const passageElement = byId("passage");

/** @type {Map<Side, HTMLElement[]>} */
const tokenElements = new Map();

/**
 * By position on the side that is shaded, and by shown head. Null if the cell is masked, hidden or in no row.
 * @type {(number[] | null)[]}
 */
let shades = [];

/**
 * Each token's part of the text. A character that several tokens share goes to the one that finishes it.
 * @param {Side} side
 */
function tokenTexts({ text, tokens, offsets }) {
  const bytes = new TextEncoder().encode(text);
  const decoder = new TextDecoder();
  return tokens.map((token, position) => {
    if (!/<0x[0-9A-F]{2}>/.test(token)) return token || "·";
    const [begin, end] = offsets[position];
    return decoder.decode(bytes.subarray(begin, end), { stream: true }) || "·";
  });
}

/**
 * @param {Side} side
 * @param {Record<number, string>} titles by the position that each stands before
 */
function addSide(side, titles) {
  let paragraph = element("p", "");
  tokenElements.set(side, tokenTexts(side).map((text, position) => {
    if (titles[position]) passageElement.append(element("h3", "", titles[position]), paragraph = element("p", ""));
    // A word's leading space stands outside its element, so that the shade is centred on the word.
    const lead = /^ \S/.test(text) ? " " : "";
    const token = element("span", "token", text.slice(lead.length).split("\n").map(printable).join("↵\n"));
    token.dataset[side === state.stack.queries ? "position" : "key"] = String(position);
    paragraph.append(titles[position] ? "" : lead, token);
    return token;
  }));
}

function buildPassage() {
  const { name, header, queries, keys } = state.stack;
  passageElement.replaceChildren();
  tokenElements.clear();
  if (name === "cross") addSide(keys, { 0: "Source" });
  const ofDecoderAlone = { 0: "Prompt", [header.prompt_tokens]: "Output" };
  addSide(queries, header.stack ? { 0: name === "encoder" ? "Input" : "Output" } : ofDecoderAlone);
}

function shadedSide() {
  return picksKeys() ? state.stack.queries : state.stack.keys;
}

/**
 * The query and key of the cell that ties a token to the picked one, if the page has that row.
 * @param {number} position
 */
function pairWith(position) {
  const [query, key] = picksKeys() ? [position, state.token] : [state.token, position];
  return hasRow(state.stack, query) ? { query, key } : null;
}

function meanOverAnswer() {
  const rows = answerRows(state.stack);
  const heads = shownHeads();
  const means = state.stack.keys.tokens.map(() => heads.map(() => 0));
  heads.forEach((head, place) => {
    for (const query of rows) forEachWeight(head, query, (key, weight) => (means[key][place] += weight / rows.length));
  });
  return means.map((weights, key) => (isHidden(key) ? null : weights));
}

function findShades() {
  if (state.direction === "answer") return meanOverAnswer();
  return shadedSide().tokens.map((_, position) => {
    const pair = pairWith(position);
    return pair && !isHidden(pair.key) ? weightsAt(pair.query, pair.key) : null;
  });
}

/** The token that the reader picked, and the one whose row chose it, if they differ. */
function markedTokens() {
  const { queries, keys } = state.stack;
  const tokens = tokenElements.get(picksKeys() ? keys : queries) || [];
  if (state.direction === "answer") return [];
  const chose = !picksKeys() && choseNext(state.stack, state.token);
  return chose ? [tokens[state.token + 1], tokens[state.token]] : [tokens[state.token]];
}

export function shadePassage() {
  shades = findShades();
  const strongest = shades.map((weights, position) => ({ ...strongestOf(weights || [0]), position }));
  const heaviest = strongest.filter(({ weight }) => weight > 0).sort((a, b) => b.weight - a.weight).slice(0, 5);
  const peak = heaviest.length > 0 ? heaviest[0].weight : 1;
  const [picked, chooser] = markedTokens();
  for (const [side, tokens] of tokenElements) {
    const isShaded = side === shadedSide();
    tokens.forEach((token, position) => {
      const { weight, place } = isShaded ? strongest[position] : { weight: 0, place: 0 };
      const level = levelOf(weight, peak);
      token.classList.toggle("masked", isShaded && shades[position] === null && token !== picked);
      token.classList.toggle("chooser", token === chooser);
      token.style.setProperty("--shade", level > 0 ? fillOf(level, place) : "");
      token.style.setProperty("--level", String(level));
      token.style.color = level > 0 ? inkOn(level, place) : "";
      if (token === picked) token.setAttribute("aria-current", "true");
      else token.removeAttribute("aria-current");
    });
  }
  showReading(heaviest, pickInText);
}

/** Scrolls the passage alone: scrollIntoView would also move a narrow page away from the heat map. */
function revealPicked() {
  const [picked] = markedTokens();
  if (!picked) return;
  const token = picked.getBoundingClientRect();
  const frame = passageElement.getBoundingClientRect();
  if (token.top < frame.top || token.bottom + token.height > frame.bottom) {
    passageElement.scrollTop += token.top - frame.top - frame.height / 2;
  }
}

/**
 * A token of the output stands for the row that chose it, which is the one before its own.
 * @param {Side} side
 * @param {number} position
 */
function pickInText(side, position) {
  const { stack } = state;
  const asKey = stack.name === "cross" ? side === stack.keys : picksKeys();
  pickToken(!asKey && choseNext(stack, position - 1) ? position - 1 : position, asKey);
}

/** @param {Event} event */
function tokenUnder({ target }) {
  const { position, key } = /** @type {HTMLElement} */ (target).dataset;
  if (!position && !key) return null;
  return { side: key ? state.stack.keys : state.stack.queries, position: Number(key || position) };
}

/** @param {MouseEvent} event */
function describeToken(event) {
  const token = tokenUnder(event);
  if (!token || token.side !== shadedSide()) return hideTooltip();
  const [pair, means] = [pairWith(token.position), shades[token.position]];
  if (state.direction !== "answer") return pair ? showCell(event, pair.query, pair.key) : hideTooltip();
  if (!means) return hideTooltip();
  showTooltip(event, linesByHead(means.map(shortText)), "The answer's mean weight on ",
    tokenWithPosition(token.side, token.position, "chip"));
}

export function startPassage() {
  passageElement.addEventListener("click", (event) => {
    const token = tokenUnder(event);
    if (token) pickInText(token.side, token.position);
  });
  passageElement.addEventListener("mousemove", describeToken);
  passageElement.addEventListener("mouseleave", hideTooltip);
  watch([], buildPassage);
  watch(["head", "overlay", "token", "direction", "scale", "sink", "theme"], shadePassage);
  watch(["token"], revealPicked);
}
