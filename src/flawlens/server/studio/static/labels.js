// Loads and saves the open label. Changes go to the studio one by one, each naming the revision it was made on.
import { coalesced, get, post, Unreachable } from "./api.js";
import { $, toast } from "./dom.js";
import { loadFolder } from "./navigation.js";
import { state, update, watch } from "./state.js";
import { boxBounds, map, tileLayer } from "./viewer.js";

const DENSE_SHARE = 0.3;
const RETRY_MILLISECONDS = 1000;
const showPixels = tileLayer("label", { zIndex: 3, className: "marks" });
const boxes = L.layerGroup().addTo(map);
const known = new WeakMap();
let queue = Promise.resolve();
let unsaved = 0;

function report(text, isSaved) {
  Object.assign($("#saved"), { textContent: text, className: isSaved ? "" : "unsaved" });
}

function receive(place, label) {
  known.set(place, label);
  if (label.kind !== state.folder.kind) loadFolder();
  Object.assign(state.folder.images.find((image) => image.name === place.image), label.listed);
  update({ label: place === state.place ? label : state.label });
}

function inTurn(work) {
  const done = queue.then(work);
  queue = done.catch(() => {});
  return done;
}

const load = async (place) => place && receive(place, await get("label", place));
export const reloadLabel = coalesced(() => inTurn(() => load(state.place)));

/** A change waits for a studio that is being restarted, rather than getting lost. */
async function deliver(path, body, query) {
  for (;;) {
    try {
      return await post(`label/${path}`, body, query);
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
      report("Not saved yet: waiting for the studio…", false);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    }
  }
}

/** `describe` makes the request from the label as it is by then. Resolves to whether it was saved, once it shows. */
export async function change(path, describe = () => ({}), query = {}) {
  const { place } = state;
  if (!place) return false;
  unsaved++;
  report("Saving…", true);
  const saved = await inTurn(async () => {
    try {
      if (!known.has(place)) await load(place);
      const label = known.get(place);
      receive(place, await deliver(path, { revision: label.revision, ...describe(label) }, { ...place, ...query }));
      return true;
    } catch (error) {
      toast(error.message);
      reloadLabel();
      return false;
    } finally {
      unsaved--;
    }
  });
  if (!saved || !unsaved) report(saved ? "✓ All saved" : "The last step was not saved", saved);
  await drawn;
  return saved;
}

export const edit = (tool, details) => change("edit", () => ({ edit: { tool, ...details } }));
export const editBoxes = (alter) => change("edit", (label) => ({ edit: { tool: "boxes", boxes: alter(label.boxes ?? []) } }));

let drawn;
watch(["label", "view"], () => {
  const label = state.view === "label" ? state.label : null;
  drawn = showPixels(label?.kind === "masks" ? { ...state.place, dense: label.share > DENSE_SHARE } : null);
  boxes.clearLayers();
  for (const [number, ...corners] of label?.boxes ?? []) {
    const style = { color: state.folder.classes[number]?.colour, weight: 2, fillOpacity: 0.08, interactive: false };
    L.rectangle(boxBounds(...corners), style).addTo(boxes);
  }
});

watch(["place"], reloadLabel);
addEventListener("focus", () => state.folder && loadFolder().then(reloadLabel));
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
