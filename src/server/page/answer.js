// The answer with all heads, beside the one without some, and what the model weighed at each token.
import { byId, element } from "../../report/viewer/dom.js";

/** @typedef {import("./api.js").Word} Word */

/**
 * @typedef {object} Answer
 * @property {Word[]} words
 * @property {boolean} done
 */

const shownOdds = 5;

/** @type {{whole: Answer, changed: Answer | null}} */
let shown = { whole: { words: [], done: true }, changed: null };

/** @type {{row: "whole" | "changed", place: number} | null} */
let picked = null;

/** @param {string} text */
function label(text) {
  return /^ +$/.test(text) ? "␣".repeat(text.length) : text.replace(/^ /, "").replace(/\n/g, "↵");
}

/** @param {number | undefined} logprob */
function percent(logprob) {
  if (logprob === undefined) return "–";
  const share = 100 * Math.exp(logprob);
  return share < 0.05 ? "<0.1%" : `${share.toFixed(share < 9.95 ? 1 : 0)}%`;
}

/** How many words the two answers share at their start. */
function commonStart() {
  const { whole, changed } = shown;
  if (!changed) return whole.words.length;
  const place = changed.words.findIndex(({ text }, at) => at >= whole.words.length || whole.words[at].text !== text);
  return place < 0 ? changed.words.length : place;
}

function differs() {
  const { whole, changed } = shown;
  const common = commonStart();
  return changed !== null && (common < changed.words.length || (changed.done && common < whole.words.length));
}

/** Unless the reader picked one, the first word that changed. */
function focus() {
  return picked || { row: "whole", place: differs() ? commonStart() : 0 };
}

/**
 * Up to where the answers part, a place has the same words before it in both, so its odds compare.
 * @param {"whole" | "changed"} row
 */
function focusIn(row) {
  const answer = shown[row];
  const at = focus();
  return answer && (at.row === row || at.place <= commonStart()) ? answer.words[at.place] : undefined;
}

/** @param {"whole" | "changed"} row */
function drawRow(row) {
  const answer = shown[row];
  byId(`${row}-row`).hidden = !answer;
  if (!answer) return;
  const [common, current] = [commonStart(), focusIn(row)];
  byId(row).setAttribute("aria-busy", String(!answer.done));
  byId(row).replaceChildren(...answer.words.map((word, place) => {
    const span = element("span", row === "changed" && place >= common ? "word differs" : "word",
      word.text.replace(/\n/g, "↵"));
    if (word === current) span.setAttribute("aria-current", "true");
    span.addEventListener("click", () => {
      picked = { row, place };
      draw();
    });
    return span;
  }));
}

function drawOdds() {
  const words = [focusIn("whole"), focusIn("changed")];
  const best = (/** @type {string} */ token) =>
    Math.max(...words.map((word) => (word && word.odds.has(token) ? Number(word.odds.get(token)) : -Infinity)));
  const tokens = [...new Set(words.flatMap((word) => (word ? [...word.odds.keys()] : [])))];
  tokens.sort((a, b) => best(b) - best(a));
  byId("odds").replaceChildren(...tokens.slice(0, shownOdds).flatMap((token) => {
    const track = element("span", "");
    const values = words.map((word, index) => {
      const kind = index === 0 ? "" : " changed";
      if (!word) return element("span", "");
      const fill = element("span", `fill${kind}`);
      const logprob = word.odds.get(token);
      fill.style.width = `${logprob === undefined ? 0 : 100 * Math.exp(logprob - best(tokens[0]))}%`;
      track.append(fill);
      return element("span", `value${kind}`, percent(logprob));
    });
    return [element("bdi", "name", label(token)), track, ...values];
  }));
  const { row, place } = focus();
  const answer = shown[row] || shown.whole;
  const before = place > 0 ? element("bdi", "chip", label(answer.words[place - 1].text)) : "the prompt";
  byId("after").replaceChildren(...(tokens.length > 0 ? ["after ", before] : []));
}

function verdict() {
  const { whole, changed } = shown;
  if (differs()) return "It changed!";
  if (changed) return changed.done ? "The same words. Did their odds move? Try more heads" : "";
  if (!whole.done) return "";
  return whole.words.length > 0 ? "Click a word to see what else it might have been" : "The model wrote nothing";
}

function draw() {
  byId("waiting").hidden = true;
  byId("whole-label").hidden = !shown.changed;
  byId("verdict").textContent = verdict();
  drawRow("whole");
  drawRow("changed");
  drawOdds();
}

/**
 * @param {Answer} whole
 * @param {Answer | null} changed
 */
export function showAnswers(whole, changed) {
  if (whole !== shown.whole || (picked && picked.row === "changed" && changed !== shown.changed)) picked = null;
  shown = { whole, changed };
  draw();
}
