// The image itself: its slices, its window and level, and the scale bar.
import { $, element, figure, tell } from "./dom.js";
import { openSlice } from "./navigation.js";
import { state, watch } from "./state.js";
import { magnification, map, tileLayer } from "./viewer.js";

const LONGEST_SCALE_BAR = 160;
const UNITS = [[1, "mm"], [1e-3, "µm"], [1e-6, "nm"]];
const show = tileLayer("image", { zIndex: 1 });
const [level, width] = [$("#level"), $("#window")];

function draw() {
  $("#level-text").value = figure(level.valueAsNumber);
  $("#window-text").value = figure(width.valueAsNumber);
  const [middle, half] = [level.valueAsNumber, width.valueAsNumber / 2];
  show(state.place && { ...state.place, low: middle - half, high: middle + half });
}

function resetWindow() {
  if (state.image) {
    const { extent: [min, max], window: [low, high] } = state.image;
    Object.assign(level, { min, max, value: (low + high) / 2 });
    Object.assign(width, { min: (max - min) / 1000, max: max - min, value: high - low });
  }
  draw();
}

function drawScaleBar() {
  const perPixel = state.image?.scale && state.image.scale.mm / magnification();
  if (!perPixel) return tell($("#scale-bar"), "");
  const longest = LONGEST_SCALE_BAR * perPixel;
  const length = [5, 2, 1].map((digit) => digit * 10 ** Math.floor(Math.log10(longest))).find((round) => round <= longest);
  const [size, unit] = UNITS.find(([size]) => length >= 0.999 * size) ?? UNITS.at(-1);
  tell($("#scale-bar"), `${figure(length / size)} ${unit}`);
  $("#scale-bar").style.width = `${length / perPixel}px`;
}

function describe() {
  const { image } = state;
  Object.assign($("#image-name"), { textContent: image?.name ?? "", title: image?.name ?? "" });
  const size = image && [...image.grid.toReversed(), image.depth].filter(Boolean).join(" × ");
  $("#image-facts").textContent = image ? `${size} · ${image.dtype} · ${figure(100 * magnification())}%` : "";
  drawScaleBar();
}

let windowed = null;
watch(["place"], () => {
  const { image, place } = state;
  windowed === image?.name ? draw() : resetWindow();
  windowed = image?.name;
  describe();
  if (!image?.depth) return;
  Object.assign($("#slice"), { max: image.depth - 1, value: place.z });
  $("#slice-text").value = `${place.z} of 0–${image.depth - 1}`;
});

watch(["label"], () => {
  if (state.label) $("#painted-slices").replaceChildren(...state.label.slices.map((value) => element("option", { value })));
});

map.on("zoomend", describe);
level.oninput = width.oninput = draw;
$("#reset-window").onclick = resetWindow;
$("#slice").oninput = () => openSlice($("#slice").valueAsNumber);
$("#slice-back").onclick = () => openSlice(state.place.z - 1);
$("#slice-on").onclick = () => openSlice(state.place.z + 1);
