// The drawing tools. Each sketches what is being drawn, and removes that once the saved label shows.
import { $, $$, press } from "./dom.js";
import { edit, editBoxes } from "./labels.js";
import { askForLength } from "./scale.js";
import { state, update, watch } from "./state.js";
import { boxBounds, latLng, magnification, map } from "./viewer.js";

const DIAMETERS = [1, 3, 5, 7, 9, 13, 17, 23, 31, 41, 55, 75, 101, 151, 201];
const SHORTEST_DRAG = 4; // On the screen, in pixels.
const CLOSING_REACH = 9;
const canvas = $("#canvas");
let gesture = null; // What the pointer's moves and its release go to.
let polygon = null;
let spaceHeld = false;

const diameter = () => DIAMETERS[$("#size").value];
const colour = () => state.folder.classes[state.classNumber].colour;
const gap = (one, other) => Math.hypot(one[0] - other[0], one[1] - other[1]) * magnification();
const style = (more) => ({ color: colour(), weight: 2, interactive: false, ...more });
const isDrawing = () => state.view === "label" && state.place && state.tool !== "pan" && !spaceHeld;

function pointOf(event) {
  const { lat, lng } = map.mouseEventToLatLng(event);
  return [lng, lat];
}

function stroke(start, classNumber) {
  const look = { weight: diameter() * magnification(), opacity: 0.8, ...(classNumber === null && { color: "#fff" }) };
  const [points, line] = [[start], L.polyline([latLng(start), latLng(start)], style(look)).addTo(map)];
  return {
    move: (point) => points.push(point) && line.addLatLng(latLng(point)),
    end: () => edit("brush", { class_number: classNumber, points, radius: diameter() / 2 }).finally(() => line.remove()),
  };
}

function dragged(start, shape, redraw, finish) {
  shape.addTo(map);
  return {
    move: redraw,
    end: async (stop) => {
      if (gap(start, stop) >= SHORTEST_DRAG) await finish(stop);
      shape.remove();
    },
  };
}

function box([x0, y0]) {
  const [shape, number] = [L.rectangle(boxBounds(x0, y0, x0, y0), style()), state.classNumber];
  const finish = ([x1, y1]) =>
    state.folder.kind === "boxes"
      ? editBoxes((boxes) => [...boxes, [number, x0, y0, x1, y1]])
      : edit("polygon", { class_number: number, points: [[x0, y0], [x1, y0], [x1, y1], [x0, y1]] });
  return dragged([x0, y0], shape, (point) => shape.setBounds(boxBounds(x0, y0, ...point)), finish);
}

function ruler(start) {
  const line = L.polyline([], style({ color: "#4c9fff", weight: 3 }));
  const finish = (stop) => askForLength(gap(start, stop) / magnification());
  return dragged(start, line, (point) => line.setLatLngs([start, point].map(latLng)), finish);
}

/** Removes the smallest box under the point. An image whose last box goes is not labelled, rather than sound. */
function removeBox([x, y]) {
  const area = ([, x0, y0, x1, y1]) => (x1 - x0) * (y1 - y0);
  const hits = (state.label?.boxes ?? []).filter(([, x0, y0, x1, y1]) => x0 <= x && x <= x1 && y0 <= y && y <= y1);
  const [hit] = hits.sort((one, other) => area(one) - area(other));
  if (hit) editBoxes((boxes) => (boxes.length > 1 ? boxes.filter((each) => `${each}` !== `${hit}`) : null));
}

function addCorner(point) {
  polygon ??= { points: [], shape: L.polygon([], style({ dashArray: "5 4" })).addTo(map) };
  const { points } = polygon;
  // The second click of a double-click lands on the last corner.
  if (points.length > 2 && [points[0], points.at(-1)].some((end) => gap(end, point) < CLOSING_REACH)) closePolygon();
  else points.push(point);
}

export function closePolygon() {
  if (!polygon || polygon.points.length < 3) return;
  const { points, shape } = polygon;
  polygon = null;
  edit("polygon", { class_number: state.classNumber, points }).finally(() => shape.remove());
}

export function dropPolygon() {
  polygon = void polygon?.shape.remove();
}

export function resize(by) {
  $("#size").stepUp(by);
  $("#size").oninput();
}

const TOOLS = {
  brush: (point) => stroke(point, state.classNumber),
  eraser: (point) => (state.folder.kind === "boxes" ? removeBox(point) : stroke(point, null)),
  polygon: addCorner,
  box,
  ruler,
};

function showCursor(event) {
  const isRound = state.folder?.kind === "masks" && ["brush", "eraser"].includes(state.tool);
  const [cursor, size] = [$("#brush-cursor"), `${diameter() * magnification()}px`];
  canvas.classList.toggle("drawing", !!isDrawing());
  cursor.hidden = !(isRound && isDrawing());
  const { x, y } = map.mouseEventToContainerPoint(event);
  Object.assign(cursor.style, { left: `${x}px`, top: `${y}px`, width: size, height: size });
}

// Captured on the way down, so that the map gets to drag only what no tool takes.
canvas.addEventListener("pointerdown", (event) => {
  document.activeElement.blur();
  if (event.button !== 0 || !event.isPrimary || !isDrawing()) return;
  event.preventDefault();
  event.stopPropagation();
  map.dragging.disable();
  canvas.setPointerCapture(event.pointerId);
  gesture = TOOLS[state.tool](pointOf(event));
}, true);

canvas.onpointermove = (event) => {
  showCursor(event);
  gesture?.move(pointOf(event));
  polygon?.shape.setLatLngs([...polygon.points, pointOf(event)].map(latLng));
};

canvas.onpointerup = canvas.onpointercancel = (event) => {
  map.dragging.enable();
  gesture = void gesture?.end(pointOf(event));
};

canvas.onpointerleave = () => ($("#brush-cursor").hidden = true);

for (const type of ["keydown", "keyup"]) {
  addEventListener(type, (event) => {
    if (event.key !== " " || !canvas.matches(":hover") || event.target.matches("input:not([type])")) return;
    event.preventDefault();
    spaceHeld = type === "keydown";
    canvas.classList.toggle("drawing", !!isDrawing());
  }, true);
}
addEventListener("keyup", (event) => (spaceHeld &&= event.key !== " "));

($("#size").oninput = () => ($("#size-text").value = `${diameter()} px`))();
for (const button of $$("[data-tool]")) button.onclick = () => update({ tool: button.dataset.tool });
watch(["tool", "folder"], () => press($$("[data-tool]"), (button) => button.dataset.tool === state.tool));
watch(["tool", "place", "view"], dropPolygon);
