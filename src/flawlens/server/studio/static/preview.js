// The live preview, which is fetched again whenever a label has changed.
import { coalesced, get } from "./api.js";
import { $ } from "./dom.js";
import { change } from "./labels.js";
import { state, watch } from "./state.js";
import { map, tileLayer } from "./viewer.js";

const CELL = 1024;
const MOST_CELLS = 6;
const cells = { side: CELL, tileSize: CELL, minNativeZoom: 0, maxNativeZoom: 0, keepBuffer: 0, updateWhenIdle: true };
const show = tileLayer("preview", { ...cells, zIndex: 2, className: "marks" });
let shownAt = null;

/** A large image gets a preview only of a part that is zoomed in on. */
function lowestZoom() {
  const [rows, columns] = state.image.grid.map((length) => Math.ceil(length / CELL));
  return rows * columns <= MOST_CELLS ? map.getMinZoom() : Math.log2(map.getSize().x / (2 * CELL));
}

function report(phase, text) {
  Object.assign($("#preview-status"), { textContent: text }).dataset.phase = phase;
  $("#accept-preview").disabled = !["shown", "far"].includes(phase);
}

function reportShown() {
  if (map.getZoom() < lowestZoom()) report("far", "Zoom in to see the preview of this large image.");
  else report("shown", "Where it is wrong, paint the right class over it. It learns from every stroke.");
}

function hide(text) {
  shownAt = null;
  report("hidden", text);
  return show(null);
}

const refresh = coalesced(async () => {
  const { place, label, view } = state;
  if (view !== "label" || label?.kind !== "masks") return hide("");
  if (!$("#preview-on").checked) return hide("Switched off.");
  if (["complete", "sound"].includes(label.state)) return hide("Every pixel is labelled, so there is nothing left to preview.");
  report("busy", "Updating…");
  const { ready } = await get("preview", place);
  if (place !== state.place) return;
  if (!ready) return hide("Paint a stroke on a flaw and one on the background to start it.");
  await show({ ...(shownAt = place) }, { minZoom: lowestZoom() });
  if (place === state.place) reportShown();
});

watch(["place"], () => shownAt && hide(""));
watch(["label", "view"], refresh);
map.on("zoomend", () => shownAt && $("#preview-status").dataset.phase !== "busy" && reportShown());
$("#preview-on").onchange = () => hide("").then(refresh);
$("#accept-preview").onclick = () => {
  report("busy", "Filling in the whole image…");
  change("preview");
};
