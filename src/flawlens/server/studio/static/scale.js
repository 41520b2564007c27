// The size of a pixel, from a line drawn along a ruler or typed in.
import { post } from "./api.js";
import { $, ask, figure } from "./dom.js";
import { openImage } from "./navigation.js";
import { state, watch } from "./state.js";

async function save(length, pixels) {
  await post("scale", { length: length.trim() || null, pixels });
  await openImage(state.place.image, state.place.z);
}

export function askForLength(pixels) {
  ask({
    title: "How long is this line?",
    hint: `It spans ${figure(pixels)} pixels. Give its length with a unit, such as 10 mm or 50 µm. The scale then holds for every image of the folder.`,
    save: (length) => save(length, pixels),
  });
}

$("#scale").onclick = () =>
  ask({
    title: "Size of a pixel",
    hint: "Such as 8.7 µm, for every image of the folder. Leave it empty to use what each file states. Or cancel, and draw along a ruler with the ruler tool.",
    value: state.image.scale?.drawn ? state.image.scale.text : "",
    save: (length) => save(length, 1),
  });

watch(["image"], () => {
  const scale = state.image?.scale;
  $("#scale").disabled = !state.image;
  $("#scale").textContent = scale ? `${scale.text} per pixel` : "Not set";
});
