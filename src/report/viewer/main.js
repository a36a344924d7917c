import { currentTheme, systemPrefersDark } from "./colour.js";
import { startControls } from "./controls.js";
import { stacks } from "./data.js";
import { byId } from "./dom.js";
import { drawThumbnails, markShownHeads, startHeadGrid } from "./head_grid.js";
import { drawHeatMap, startHeatMap } from "./heat_map.js";
import { shadePassage, startPassage } from "./passage.js";
import { readFragment, state, watch } from "./state.js";
import { counted, keptKeysText, printable } from "./words.js";

function applyTheme() {
  document.documentElement.dataset.theme = currentTheme();
}

function noticeText() {
  const { rowCount, extras, header } = state.stack;
  if (rowCount === 0) return "There are no rows to show: --queries picked no token of this text.";
  if (!keptKeysText(state.stack)) return "";
  const reason = extras.kept_keys === header.top_keys ? ", as --top-keys asked." :
    ", to keep this page small. For every weight, pick fewer --heads or --queries, or write .npy.";
  return `${keptKeysText(state.stack)}${reason} Other keys are drawn as 0. Head scores use whole rows.`;
}

function lengthsText() {
  const { name, header, keys } = state.stack;
  const generated = header.tokens.length - header.prompt_tokens;
  if (name === "encoder") return counted(keys.tokens.length, "token");
  if (name === "decoder" && header.stack) return counted(generated, "generated token");
  const given = name === "cross" ? counted(keys.tokens.length, "source token") :
    counted(header.prompt_tokens, "prompt token");
  return given + (generated ? `, ${generated.toLocaleString("en")} generated` : "");
}

function describeDump() {
  const { header, heads } = state.stack;
  document.title = `Attention · ${printable(header.model)}`;
  byId("model").textContent = printable(header.model);
  byId("summary").textContent = [
    lengthsText(),
    counted(heads.length, typeof heads[0].number === "number" ? "head" : "merged layer"),
    header.precision,
  ].join(" · ");
  byId("notice").textContent = noticeText();
  byId("notice").hidden = !noticeText();
}

watch([], describeDump);
byId("panels").hidden = stacks[0].rowCount === 0;
if (stacks[0].rowCount > 0) {
  readFragment();
  watch(["theme"], applyTheme);
  startControls();
  startPassage();
  startHeatMap();
  startHeadGrid();
  addEventListener("hashchange", readFragment);
  systemPrefersDark.addEventListener("change", () => {
    for (const redraw of [applyTheme, shadePassage, drawHeatMap, drawThumbnails, markShownHeads]) redraw();
  });
}
