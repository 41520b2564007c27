// Each module wires up its own part of the page. They follow changes in the order in which they load.
import { Refusal } from "./api.js";
import { toast } from "./dom.js";
import { restore } from "./navigation.js";
import "./display.js";
import "./label_panel.js";
import "./preview.js";
import "./training.js";
import "./threshold.js";
import "./findings.js";
import "./keys.js";

addEventListener("unhandledrejection", (event) => {
  toast(event.reason.message);
  if (event.reason instanceof Refusal) event.preventDefault();
});
restore();
