import { currentTheme, systemPrefersDark } from "./colour.js";
import { startControls } from "./controls.js";
import { extras, header, heads, rowCount, tokenCount } from "./data.js";
import { byId } from "./dom.js";
import { drawThumbnails, startHeadGrid } from "./head_grid.js";
import { drawHeatMap, startHeatMap } from "./heat_map.js";
import { shadePassage, startPassage } from "./passage.js";
import { readFragment, watch } from "./state.js";
import { counted, keptKeysText, printable } from "./words.js";

function applyTheme() {
  document.documentElement.dataset.theme = currentTheme();
}

function noticeText() {
  if (rowCount === 0) return "There are no rows to show: --queries picked no token of this text.";
  if (!keptKeysText()) return "";
  const reason = extras.kept_keys === header.top_keys ? ", as --top-keys asked." :
    ", to keep this page small. For every weight, pick fewer --heads or --queries, or write .npy.";
  return `${keptKeysText()}${reason} Other keys are drawn as 0. Head scores use whole rows.`;
}

function describeDump() {
  const generated = tokenCount - header.prompt_tokens;
  document.title = `Attention · ${printable(header.model)}`;
  byId("model").textContent = printable(header.model);
  byId("summary").textContent = [
    counted(header.prompt_tokens, "prompt token") + (generated ? `, ${generated.toLocaleString("en")} generated` : ""),
    counted(heads.length, typeof heads[0].number === "number" ? "head" : "merged layer"),
    header.precision,
  ].join(" · ");
  byId("notice").textContent = noticeText();
  byId("notice").hidden = !noticeText();
}

describeDump();
byId("panels").hidden = rowCount === 0;
if (rowCount > 0) {
  readFragment();
  watch(["theme"], applyTheme);
  startControls();
  startPassage();
  startHeatMap();
  startHeadGrid();
  addEventListener("hashchange", readFragment);
  systemPrefersDark.addEventListener("change", () => {
    for (const redraw of [applyTheme, shadePassage, drawHeatMap, drawThumbnails]) redraw();
  });
}
