// Stepping through the findings of the open image, and judging each.
import { $, $$, counted, element, figure, press } from "./dom.js";
import { openSlice } from "./navigation.js";
import { decide } from "./review.js";
import { state, watch } from "./state.js";
import { boxBounds, map } from "./viewer.js";

const MEASURES = 3;
const CLOSEST_ZOOM = 2.5;
const UNITS = { px: "px", px2: "px²", px3: "px³", mm: "mm", mm2: "mm²", mm3: "mm³" };
const boxes = L.layerGroup().addTo(map);
let position = -1;

const findings = () => state.result?.findings ?? [];
const boundsOf = (row) => boxBounds(row.x_min, row.y_min, row.x_max, row.y_max);
const isOnSlice = (row) => state.place?.z == null || (row.z_min <= state.place.z && state.place.z < row.z_max);

function facts(row) {
  const measures = Object.entries(row).flatMap(([key, value]) => {
    const [, name, unit] = key.match(/^(.+)_(\w+)$/) ?? [];
    return UNITS[unit] && value !== null ? [[name.replaceAll("_", " "), `${figure(value)} ${UNITS[unit]}`]] : [];
  });
  const broken = row.breaks ? [["breaks", row.breaks]] : [];
  return [["class", `${row.class}, score ${row.score.toFixed(2)}`], ...broken, ...measures.slice(0, MEASURES)];
}

function drawBoxes() {
  boxes.clearLayers();
  findings().forEach((row, at) => {
    const isBoxed = state.results.task === "detect" && row.score >= (state.threshold ?? 0);
    if (!isOnSlice(row) || !(isBoxed || row.review || at === position)) return;
    const color = at === position ? "#fff" : row.review === "no flaw" ? "#ff7b72" : state.results.colours[row.class];
    const style = { color, weight: 1.5, fill: false, interactive: false, dashArray: row.review === "no flaw" ? "4 4" : null };
    L.rectangle(boundsOf(row).pad(isBoxed ? 0 : 0.08), style).addTo(boxes);
  });
}

function draw() {
  drawBoxes();
  if (!state.result) return;
  const [row, total] = [findings()[position], state.result.finding_count];
  $("#findings").hidden = state.results.task === "classify" || state.result.verdict === "error";
  $("#finding-title").textContent = row ? `Finding ${position + 1} of ${total}` : counted(total, "finding");
  $("#finding").replaceChildren(...(row ? facts(row) : []).flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  $("#judge-finding").hidden = !row;
  press($$("#judge-finding button"), (button) => button.value === row?.review);
  $("#previous-finding").disabled = position <= 0;
  $("#next-finding").disabled = position >= findings().length - 1;
}

function goTo(next) {
  const row = findings()[next];
  if (!row) return;
  position = next;
  if (!isOnSlice(row)) openSlice((row.z_min + row.z_max) >> 1);
  map.fitBounds(boundsOf(row), { padding: [80, 80], maxZoom: CLOSEST_ZOOM, animate: false });
  draw();
}

map.on("click", ({ latlng }) => {
  const area = (row) => (row.x_max - row.x_min) * (row.y_max - row.y_min);
  const hits = findings().filter((row) => isOnSlice(row) && boundsOf(row).contains(latlng));
  position = findings().indexOf(hits.sort((one, other) => area(one) - area(other))[0]);
  draw();
});

let entry = null;
watch(["result", "place", "threshold"], () => {
  if (entry !== state.result?.number) position = -1;
  entry = state.result?.number;
  draw();
});

$("#previous-finding").onclick = () => goTo(position - 1);
$("#next-finding").onclick = () => goTo(position + 1);
for (const button of $$("#judge-finding button")) {
  button.onclick = () => decide(button.value, findings()[position].index).then(() => goTo(position + 1));
}
