// The list of images, with the state of each one's label or review.
import { address, get } from "./api.js";
import { $, badge, element, toast } from "./dom.js";
import { openImage, wanted } from "./navigation.js";
import { state, watch } from "./state.js";

const STATES = { none: "Not labelled", partial: "Strokes", complete: "Complete", sound: "Sound", own: "Existing label" };
const VERDICTS = { error: "Error", review: "To review", reject: "Reject", measured: "Measured", accept: "Accept" };
const rows = new Map();

export function labelBadge(label) {
  if (label.guessed) return badge("review", "Unchecked");
  const name = state.folder.classes[label.image_class]?.name;
  return name ? badge("own", name) : badge(label.state, STATES[label.state]);
}

export const verdictBadge = (verdict) => badge(verdict, VERDICTS[verdict]);

function reviewBadge(result) {
  if (!result) return badge("none", "Not inspected");
  return result.review ? badge(result.review, `✓ Signed: ${result.review}`) : verdictBadge(result.verdict);
}

const resultOf = (image) => state.results?.images[image.name];
const isOpen = (image) => (state.view === "review" ? !resultOf(image)?.review : image.state === "none");

function newRow(name) {
  // The browser keeps thumbnails by their address, and the next folder may have the same names.
  const src = address("thumbnail", { image: name, folder: state.folder.path });
  const picture = element("img", { loading: "lazy", alt: "", src });
  picture.onerror = () => (picture.style.visibility = "hidden");
  const row = element("button", { className: "image", title: name, onclick: () => openImage(name) });
  row.append(picture, element("b", {}, name.split("/").at(-1)), element("span"));
  return $("#image-list").appendChild(row);
}

function draw() {
  if (!state.folder) return;
  const { images } = state.folder;
  const [search, onlyOpen] = [$("#search").value.toLowerCase(), $("#filter").value];
  for (const image of images) {
    const row = rows.get(image.name) ?? rows.set(image.name, newRow(image.name)).get(image.name);
    const mark = state.view === "review" ? reviewBadge(resultOf(image)) : labelBadge(image);
    if (!mark.isEqualNode(row.lastChild)) row.lastChild.replaceWith(mark);
    row.ariaPressed = image.name === wanted;
    row.hidden = image.name !== wanted && (!image.name.toLowerCase().includes(search) || (!!onlyOpen && !isOpen(image)));
  }
  const done = images.length - images.filter(isOpen).length;
  $("#image-count").textContent = `${done} of ${images.length} ${state.view === "review" ? "signed off" : "labelled"}`;
}

function step(by) {
  const names = [...rows.keys()].filter((name) => !rows.get(name).hidden);
  const next = names[names.indexOf(wanted) + by];
  if (next) openImage(next);
}

$("#suggest").onclick = async () => {
  Object.assign($("#suggest"), { disabled: true, textContent: "Comparing…" });
  const place = await get("suggestion", state.place ?? { image: wanted }).finally(() =>
    Object.assign($("#suggest"), { disabled: false, textContent: "Suggest next" }),
  );
  place ? openImage(place.image, place.z) : toast("Every other image has labels.");
};

$("#next-open").onclick = () => {
  const urgency = (image) => Object.keys(VERDICTS).indexOf(resultOf(image).verdict);
  const { images } = state.folder;
  const at = images.findIndex((image) => image.name === wanted);
  const open = [...images.slice(at + 1), ...images.slice(0, at)].filter((image) => resultOf(image) && isOpen(image));
  const [next] = open.sort((one, other) => urgency(one) - urgency(other));
  next ? openImage(next.name) : toast("No other image is waiting to be signed off.");
};

$("#previous-image").onclick = () => step(-1);
$("#next-image").onclick = () => step(1);
$("#search").oninput = $("#filter").onchange = draw;
watch(["folder", "view", "image", "label", "results"], draw);
watch(["image"], () => rows.get(wanted)?.scrollIntoView({ block: "nearest" }));
