// Keyboard shortcuts. A control with data-key is clicked by that key while it is visible.
import { $, $$, element } from "./dom.js";
import { chooseClass } from "./label_panel.js";
import { closePolygon, dropPolygon, resize } from "./tools.js";

const ACTIONS = { "[": () => resize(-1), "]": () => resize(1), Enter: closePolygon, Escape: dropPolygon };
const ALIASES = { "=": "+", "Ctrl+Shift+z": "Ctrl+y" };
const NAMES = { ArrowUp: "↑", ArrowDown: "↓", ArrowLeft: "←", ArrowRight: "→" };
const OTHERS = [["0 to 9", "Choose a class"], ["[ and ]", "Smaller or larger brush"], ["Space", "Hold to move the image"]];

const controls = $$("[data-key]");
const nameOf = (key) => NAMES[key] ?? key.replace(/\b[a-z]$/, (letter) => letter.toUpperCase());

function keyOf(event) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  // Windows reports AltGr, which some keyboards need for brackets, as Ctrl and Alt.
  const hasControl = (event.ctrlKey || event.metaKey) && !event.altKey;
  const named = hasControl ? `Ctrl+${event.shiftKey ? "Shift+" : ""}${key}` : key;
  return ALIASES[named] ?? named;
}

addEventListener("keydown", (event) => {
  const key = keyOf(event);
  const isTyping = event.target.matches("input:not([type=range], [type=checkbox]), select");
  if (document.body.inert || isTyping || $("dialog[open]") || (event.target.matches("[type=range]") && key in NAMES)) return;
  if (event.altKey && /^\w+$/.test(key)) return; // The browser's own, such as Alt+S for a menu.
  const control = controls.find((each) => each.dataset.key === key && each.checkVisibility());
  if (control) {
    event.preventDefault();
    control.click();
  } else if (/^\d$/.test(key)) chooseClass(Number(key));
  else ACTIONS[key]?.();
});

const described = [...OTHERS, ...controls.map((control) => [nameOf(control.dataset.key), control.title])];
$("#shortcuts dl").append(...described.flatMap(([key, text]) => [element("dt", {}, element("kbd", {}, key)), element("dd", {}, text)]));
for (const control of controls) {
  if (!control.textContent) control.ariaLabel = control.title;
  control.title += ` (${nameOf(control.dataset.key)})`;
}
$("#help").onclick = () => $("#shortcuts").showModal();
