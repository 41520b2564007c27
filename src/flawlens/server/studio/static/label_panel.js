// The kind of label, the classes, and the buttons that act on the whole image.
import { post } from "./api.js";
import { $, $$, ask, element, press, toast } from "./dom.js";
import { change, edit, editBoxes, reloadLabel } from "./labels.js";
import { labelBadge } from "./list.js";
import { loadFolder } from "./navigation.js";
import { state, update, watch } from "./state.js";

const FIRST_TOOLS = { masks: "brush", boxes: "box", classes: "pan" };
const HINTS = {
  brush: "Paint a few strokes of each class, some close to its borders. Unpainted pixels stay unlabelled.",
  eraser: "Erased pixels are not labelled. To say that something is no flaw, paint it as background.",
  polygon: "Click the corners. Double-click or press Enter to close the shape, and Esc to drop it.",
  box: "Drag to fill a rectangle with the class.",
  ruler: "Drag along a ruler or scale bar in the image, then give its length.",
  pan: "Drag to move, and scroll to zoom. With any tool, hold the space bar to move.",
  "boxes box": "Drag a box around every flaw of the image. Whatever has no box counts as sound.",
  "boxes eraser": "Click a box to remove it.",
  "classes pan": "Click a class or press its number to give it to the image. Images of the class “good” are accepted.",
};

export function chooseClass(number) {
  const { kind, classes } = state.folder;
  if (state.view !== "label" || number >= classes.length || (number === 0 && kind !== "masks")) return;
  if (kind === "classes") return edit("class", { class_number: number });
  update({ classNumber: number, tool: ["polygon", "box"].includes(state.tool) ? state.tool : FIRST_TOOLS[kind] });
}

function nameClass(old) {
  ask({
    title: old ? "Rename the class" : "Add a class",
    value: old,
    save: async (name) => {
      await post("classes", { name, old });
      await loadFolder();
      if (!old) update({ classNumber: state.folder.classes.length - 1 });
    },
  });
}

function classRow({ name, colour }, number) {
  const swatch = element("i");
  swatch.style.background = colour;
  const choose = element("button", { value: number, onclick: () => chooseClass(number) }, swatch, element("span", {}, name));
  if (number < 10) choose.append(element("kbd", {}, number));
  const rename = element("button", { className: "quiet", onclick: () => nameClass(name) }, "Rename");
  rename.style.visibility = number ? "" : "hidden";
  return element("div", { className: "class", hidden: !number && state.folder.kind !== "masks" }, choose, rename);
}

let shownKind = null;
watch(["folder"], () => {
  const { kind, classes } = state.folder;
  $("#classes").replaceChildren(...classes.map(classRow));
  press($$("[data-kind]"), (button) => button.dataset.kind === kind);
  if (kind !== shownKind) update({ tool: FIRST_TOOLS[(shownKind = kind)], classNumber: 1 });
});

watch(["folder", "label", "classNumber", "tool"], () => {
  const { folder, label, tool } = state;
  const chosen = folder.kind === "classes" ? label?.image_class : state.classNumber;
  press($$(".class > :first-child"), (button) => Number(button.value) === chosen);
  $("#tool-hint").textContent = HINTS[`${folder.kind} ${tool}`] ?? HINTS[tool];
  $("#label-state").replaceChildren(label ? labelBadge(label) : "");
  $("#undo").disabled = !label?.undo;
  $("#redo").disabled = !label?.redo;
  $("#mark-sound").disabled = !label || label.state === "sound";
  $("#mark-complete").disabled = !label?.guessed && label?.state !== "partial";
  $("#clear-label").disabled = !label || label.state === "none";
});

const CLEAR = { masks: () => edit("clear"), boxes: () => editBoxes(() => null), classes: () => edit("class", { class_number: null }) };
$("#clear-label").onclick = () => CLEAR[state.folder.kind]();
$("#mark-sound").onclick = () => (state.folder.kind === "masks" ? edit("sound") : editBoxes(() => []));
$("#mark-complete").onclick = () => (state.folder.kind === "masks" ? edit("complete") : editBoxes((boxes) => boxes));
$("#add-class").onclick = () => nameClass();
for (const direction of ["undo", "redo"]) $(`#${direction}`).onclick = () => change("step", () => ({ direction }));
for (const button of $$("[data-kind]")) {
  button.onclick = async () => {
    const hadLabels = button.ariaPressed !== "true" && state.folder.images.some((image) => image.state !== "none");
    await post("kind", { kind: button.dataset.kind }).then(loadFolder).then(reloadLabel);
    if (hadLabels) toast("Your other labels are kept. Training uses the kind that is chosen here.");
  };
}
