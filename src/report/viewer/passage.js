// The text itself, shaded by what the picked token reads, or by who reads it.
import { fillOf, inkOn, levelOf } from "./colour.js";
import { cellAt, firstQuery, hasRow, header, rowCount, tokenCount } from "./data.js";
import { bar, byId, element, hideTooltip } from "./dom.js";
import { pickToken, state, watch } from "./state.js";
import { printable, shortText, showCell, tokenWithPosition } from "./words.js";

const passageElement = byId("passage");

/** Each token's part of the text. A character that several tokens share goes to the one that finishes it. */
function tokenTexts() {
  const bytes = new TextEncoder().encode(header.text);
  const decoder = new TextDecoder();
  return header.tokens.map((token, position) => {
    if (!/<0x[0-9A-F]{2}>/.test(token)) return token;
    const [begin, end] = header.offsets[position];
    return decoder.decode(bytes.subarray(begin, end), { stream: true }) || "·";
  });
}

// A word's leading space stands outside its element, so that the shade is centred on the word.
const pieces = tokenTexts().map((text, position) => {
  const lead = /^ \S/.test(text) ? " " : "";
  const token = element("span", "token", text.slice(lead.length).split("\n").map(printable).join("↵\n"));
  token.dataset.position = String(position);
  return { lead, token };
});
const tokenElements = pieces.map(({ token }) => token);

/**
 * The query and key of the cell that ties a token to the picked one, if the page has that row.
 * @param {number} position
 */
function pairWith(position) {
  const [query, key] = state.direction === "reads" ? [state.token, position] : [position, state.token];
  return hasRow(query) ? { query, key } : null;
}

/**
 * Null if the cell is masked, hidden or in no row.
 * @param {number} position
 */
function weightWith(position) {
  const pair = pairWith(position);
  if (!pair || (pair.key === 0 && state.sink === "hidden")) return null;
  const cell = cellAt(state.head, pair.query, pair.key);
  if (cell === "masked") return null;
  return cell === "dropped" ? 0 : cell;
}

/** @param {boolean} anyWeight */
function readingWords(anyWeight) {
  if (state.direction === "reads" && !hasRow(state.token)) {
    const rows = rowCount === 1 ? `row ${firstQuery}` : `rows ${firstQuery} to ${firstQuery + rowCount - 1}`;
    return ` has no row here: this page holds only ${rows}.`;
  }
  if (!anyWeight) return " has no weight in view.";
  return state.direction === "reads" ? " reads" : " is read by";
}

export function shadePassage() {
  const weights = tokenElements.map((_, position) => weightWith(position));
  const heaviest = weights.map((weight, position) => ({ weight: Number(weight), position }))
    .filter(({ weight }) => weight > 0).sort((a, b) => b.weight - a.weight).slice(0, 5);
  const peak = heaviest.length > 0 ? heaviest[0].weight : 1;
  tokenElements.forEach((token, position) => {
    const weight = weights[position];
    const level = levelOf(Number(weight), peak);
    token.classList.toggle("masked", weight === null && position !== state.token);
    token.style.setProperty("--shade", level > 0 ? fillOf(level) : "");
    token.style.setProperty("--level", String(level));
    token.style.color = level > 0 ? inkOn(level) : "";
    if (position === state.token) token.setAttribute("aria-current", "true");
    else token.removeAttribute("aria-current");
  });
  byId("reading").replaceChildren(tokenWithPosition(state.token, "chip"), readingWords(heaviest.length > 0));
  byId("heaviest").replaceChildren(...heaviest.map(({ weight, position }) =>
    bar(tokenWithPosition(position, ""), weight / peak, shortText(weight), () => pickToken(position))));
}

/** Scrolls the passage alone: scrollIntoView would also move a narrow page away from the heat map. */
function revealPicked() {
  const token = tokenElements[state.token].getBoundingClientRect();
  const frame = passageElement.getBoundingClientRect();
  if (token.top < frame.top || token.bottom > frame.bottom) {
    passageElement.scrollTop += token.top - frame.top - frame.height / 2;
  }
}

/** @param {Event} event */
function positionUnder({ target }) {
  return target instanceof HTMLElement && target.dataset.position ? Number(target.dataset.position) : null;
}

export function startPassage() {
  const parts = [
    { title: "Prompt", begin: 0, end: header.prompt_tokens },
    { title: "Output", begin: header.prompt_tokens, end: tokenCount },
  ];
  for (const { title, begin, end } of parts.filter((part) => part.end > part.begin)) {
    const paragraph = element("p", "");
    for (const { lead, token } of pieces.slice(begin, end)) paragraph.append(lead, token);
    passageElement.append(element("h3", "", title), paragraph);
  }
  passageElement.addEventListener("click", (event) => {
    const token = positionUnder(event);
    if (token !== null) pickToken(token);
  });
  passageElement.addEventListener("mousemove", (event) => {
    const position = positionUnder(event);
    const pair = position === null ? null : pairWith(position);
    if (pair) showCell(event, state.head, pair.query, pair.key);
    else hideTooltip();
  });
  passageElement.addEventListener("mouseleave", hideTooltip);
  watch(["head", "token", "direction", "scale", "sink", "theme"], shadePassage);
  watch(["token"], revealPicked);
}
