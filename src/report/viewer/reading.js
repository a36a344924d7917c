// The lists under the text: the heaviest tokens, and what the row predicted or what each of the answer's read.
import { hueOf } from "./colour.js";
import { answerRows, choseNext, forEachWeight, hasRow } from "./data.js";
import { bar, byId, element } from "./dom.js";
import { isHidden, picksKeys, pickToken, shownHeads, state } from "./state.js";
import { counted, labelOf, percentText, shortText, tokenLabel, tokenWithPosition } from "./words.js";

/** @typedef {import("./cell.js").Strongest & {position: number}} Heavy */

/** @param {boolean} anyWeight */
function readingWords(anyWeight) {
  const { stack, token } = state;
  const { firstQuery, rowCount, queries, keys } = stack;
  if (state.direction === "answer") return [`Over its ${counted(answerRows(stack).length, "token")}, the answer reads`];
  const chip = tokenWithPosition(picksKeys() ? keys : queries, token, "chip");
  if (!picksKeys() && !hasRow(stack, token)) {
    const rows = rowCount === 1 ? `row ${firstQuery}` : `rows ${firstQuery} to ${firstQuery + rowCount - 1}`;
    const hint = choseNext(stack, token) ? " --queries answer keeps the rows that chose the output." : "";
    return [chip, ` has no row here: this page holds only ${rows}.${hint}`];
  }
  if (!anyWeight) return [chip, " has no weight in view."];
  if (picksKeys()) return [chip, " is read by"];
  if (!choseNext(stack, token)) return [chip, " reads"];
  return ["To choose ", element("bdi", "chip", tokenLabel(queries, token + 1)), ", ", chip, " reads"];
}

function predictionBars() {
  const predictions = (!picksKeys() && state.stack.extras.predictions[state.token]) || [];
  return predictions.map(({ token, probability, chosen }) => {
    const line = bar(element("bdi", "", labelOf(token)), probability, percentText(probability));
    line.classList.toggle("chosen", chosen);
    return line;
  });
}

/** For each token of the answer, the key that weighed most in choosing it. */
function sourceBars() {
  const { queries, keys } = state.stack;
  return answerRows(state.stack).map((query) => {
    let best = { weight: 0, place: 0, position: -1 };
    shownHeads().forEach((head, place) => forEachWeight(head, query, (position, weight) => {
      if (weight > best.weight && !isHidden(position)) best = { weight, place, position };
    }));
    const source = best.position < 0 ? [] : [element("span", "arrow", "←"), tokenWithPosition(keys, best.position, "")];
    const name = element("span", "", element("bdi", "", tokenLabel(queries, query + 1)), ...source);
    return bar(name, best.weight, shortText(best.weight), () => pickToken(query, false), hueOf(best.place));
  });
}

/**
 * @param {Heavy[]} heaviest of the side that is shaded
 * @param {(side: import("./data.js").Side, position: number) => void} pick
 */
export function showReading(heaviest, pick) {
  const side = picksKeys() ? state.stack.queries : state.stack.keys;
  byId("reading").replaceChildren(...readingWords(heaviest.length > 0));
  byId("heaviest").replaceChildren(...heaviest.map(({ weight, place, position }) =>
    bar(tokenWithPosition(side, position, ""), weight / heaviest[0].weight, shortText(weight),
      () => pick(side, position), hueOf(place))));

  const isWhole = state.direction === "answer";
  const bars = isWhole ? sourceBars() : predictionBars();
  byId("outcome-title").textContent = isWhole ? "What weighed most for each token" : "The model's predictions there";
  byId("outcome").replaceChildren(...bars);
  byId("outcome").classList.toggle("sources", isWhole);
  for (const id of ["outcome-title", "outcome"]) byId(id).hidden = bars.length === 0;
}
