// Small helpers for the page. Text is only ever set as text, never as markup.

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const badge = (tone, text) => element("span", { className: `badge ${tone}` }, text);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const figure = (value) => String(Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3)));

export function press(buttons, isChosen) {
  for (const button of buttons) button.ariaPressed = isChosen(button);
}

/** Show `text` in a node, or hide the node when there is none. */
export function tell(node, text) {
  node.hidden = !text;
  node.textContent = text || "";
}

const TOAST_MILLISECONDS = 7000;
let toastTimer;

export function toast(text) {
  tell($("#toast"), text);
  clearTimeout(toastTimer);
  if (text) toastTimer = setTimeout(toast, TOAST_MILLISECONDS);
}
addEventListener("click", (event) => event.target.closest("button") && toast(), true);

/** Ask for one line of text. The dialog stays open for as long as `save` refuses it. */
export function ask({ title, hint = "", value = "", save }) {
  const dialog = $("#question");
  const [input, problem] = [dialog.querySelector("input"), dialog.querySelector(".error")];
  dialog.querySelector("h1").textContent = title;
  dialog.querySelector(".muted").textContent = hint;
  dialog.querySelector("[type=button]").onclick = () => dialog.close();
  dialog.querySelector("form").onsubmit = (event) => {
    event.preventDefault();
    save(input.value).then(() => dialog.close(), (error) => tell(problem, error.message));
  };
  input.value = value;
  tell(problem, "");
  dialog.showModal();
  input.select();
}
