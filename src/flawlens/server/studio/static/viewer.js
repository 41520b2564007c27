// The map that pans and zooms, and its layers of tiles. A latitude is a row and a longitude a column; zoom 0 is 1:1.
import { coalesced, request } from "./api.js";
import { $ } from "./dom.js";
import { state, watch } from "./state.js";

const crs = L.extend({}, L.CRS.Simple, { transformation: L.transformation(1, 0, 1, 0) });
export const map = L.map("map", {
  crs, minZoom: -8, maxZoom: 5, zoomSnap: 0, zoomDelta: 0.75, wheelPxPerZoomLevel: 90, keyboard: false,
  zoomControl: false, attributionControl: false, doubleClickZoom: false, boxZoom: false, fadeAnimation: false,
}).setView([0, 0], 0);

export const latLng = ([x, y]) => L.latLng(y, x);
export const boxBounds = (x0, y0, x1, y1) => L.latLngBounds([y0, x0], [y1, x1]);
export const magnification = () => 2 ** map.getZoom();
const imageBounds = () => L.latLngBounds([0, 0], state.image.grid);

// Tiles have twice the pixels that they are laid out with, so that a reduced image is never enlarged again.
const PYRAMID = { side: 512, tileSize: 256, maxNativeZoom: -1 };

/** Tiles are canvases, so that they can be drawn anew without a flicker. */
const Canvases = L.GridLayer.extend({
  createTile(coords, done) {
    const tile = Object.assign(document.createElement("canvas"), { width: this.options.side, height: this.options.side });
    tile.query = { level: this.options.maxNativeZoom - coords.z, x: coords.x, y: coords.y };
    this.draw(tile).finally(() => done(null, tile));
    return tile;
  },
  async draw(tile) {
    const query = (tile.asked = this.query);
    const picture = await createImageBitmap(await request(`tiles/${this.options.path}`, { ...query, ...tile.query }));
    if (tile.asked !== query) return;
    tile.getContext("2d").reset();
    tile.getContext("2d").drawImage(picture, 0, 0);
  },
});

/** Gives `show(query)`, which resolves once the tiles are drawn. Without a query, the layer goes. */
export function tileLayer(path, options) {
  let layer, query;
  const redraw = coalesced(async () => {
    if (!layer) return;
    const tiles = [...layer.getContainer().querySelectorAll("canvas")];
    await Promise.all(tiles.filter((tile) => tile.asked !== query).map((tile) => layer.draw(tile)));
  });
  return (next, changedOptions) => {
    if (layer && next?.image !== query.image) layer = void layer.remove();
    query = next;
    if (!query) return Promise.resolve();
    if (layer) {
      layer.query = query;
      return redraw();
    }
    const all = { ...PYRAMID, path, bounds: imageBounds(), minZoom: -8, keepBuffer: 1, ...options, ...changedOptions };
    layer = Object.assign(new Canvases(all), { query }).addTo(map);
    return new Promise((resolve) => (layer.isLoading() ? layer.once("load remove", resolve) : resolve()));
  };
}

export function fit() {
  if (state.image) map.fitBounds(imageBounds(), { padding: [12, 12], animate: false });
}

let fitted = null;
watch(["image", "view"], () => {
  // The map has no size while the training view hides it.
  if (state.view === "train") return;
  map.invalidateSize();
  if (fitted !== state.image?.name) fit();
  fitted = state.image?.name;
});

new ResizeObserver(() => state.view !== "train" && map.invalidateSize()).observe($("#map"));
map.on("zoomend", () => $("#canvas").classList.toggle("magnified", map.getZoom() > 1));
$("#fit").onclick = fit;
$("#zoom-in").onclick = () => map.zoomIn();
$("#zoom-out").onclick = () => map.zoomOut();
$("#overlay").onclick = () => ($("#overlay").ariaPressed = !$("#canvas").classList.toggle("bare"));
