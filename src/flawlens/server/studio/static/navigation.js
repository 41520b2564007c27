// Opening the folder, an image and a view. The address keeps them, so that a reload comes back to the same spot.
import { address, get } from "./api.js";
import { $, $$, press, tell } from "./dom.js";
import { state, update, watch } from "./state.js";

/** The image last asked for, even if it cannot be shown. */
export let wanted = null;

export async function loadFolder() {
  const folder = await get("folder");
  if (state.folder && folder.path !== state.folder.path) return location.reload(); // Another studio has the port now.
  update({ folder, classNumber: Math.min(state.classNumber, folder.classes.length - 1) });
}

export async function openImage(name, z = null) {
  wanted = name;
  const image = await get("image", { image: name }).catch((error) => ({ error }));
  if (wanted !== name) return;
  tell($("#image-error"), image.error?.message);
  $("#slices").hidden = !image.depth; // Before the image is fitted into the room that this leaves.
  const slice = image.depth ? Math.min(z ?? image.depth >> 1, image.depth - 1) : null;
  const shown = image.error ? { image: null, place: null } : { image, place: { image: name, z: slice } };
  update({ ...shown, label: null, result: null });
}

export function openSlice(z) {
  if (z >= 0 && z < state.image.depth && z !== state.place.z) update({ place: { ...state.place, z }, label: null });
}

export async function restore() {
  const kept = new URLSearchParams(location.hash.slice(1));
  await loadFolder();
  const { images } = state.folder;
  const { name } = images.find((image) => image.name === kept.get("image")) ?? images[0];
  update({ view: ["train", "review"].find((view) => view === kept.get("view")) ?? "label" });
  document.body.inert = false;
  await openImage(name, kept.has("z") ? Number(kept.get("z")) : null);
}

for (const button of $$("[data-open]")) button.onclick = () => update({ view: button.dataset.open });

watch(["view"], () => {
  document.body.dataset.view = state.view;
  press($$("nav button"), (button) => button.dataset.open === state.view);
});

watch(["view", "place"], () => {
  history.replaceState(null, "", address("", { view: state.view, ...state.place }).replace("?", "#"));
});

watch(["folder"], () => {
  const { name, path, kind } = state.folder;
  document.title = `${name} · flawlens studio`;
  document.body.dataset.labels = kind;
  Object.assign($("#folder-name"), { textContent: name, title: path });
});
