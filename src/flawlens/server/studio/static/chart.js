// The loss curves, as SVG.
import { figure } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [640, 210, 40, 30, 10, 24];

function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** From 0 in round steps, up to the first that reaches `highest`. */
function ticks(highest) {
  const power = 10 ** Math.floor(Math.log10(highest / 5));
  const step = [1, 2, 5, 10].map((digit) => digit * power).find((size) => highest / size <= 5);
  return Array.from({ length: Math.ceil(highest / step) + 1 }, (_, index) => index * step);
}

/** `curve` has rows of step, loss and validation loss, of which the last may be null. */
export function lossChart(curve) {
  const steps = ticks(Math.max(curve.at(-1)[0], 5));
  const losses = ticks(Math.max(0.01, ...curve.flatMap((row) => row.slice(1))));
  const x = (step) => LEFT + (step / steps.at(-1)) * (WIDTH - LEFT - RIGHT);
  const y = (loss) => TOP + (1 - loss / losses.at(-1)) * (HEIGHT - TOP - BOTTOM);
  const series = (name, column) => {
    const points = curve.filter((row) => row[column] !== null).map((row) => [x(row[0]), y(row[column])]);
    const dots = points.map(([cx, cy]) => svg("circle", { cx, cy, r: 3 }));
    return svg("g", { class: name }, svg("polyline", { points: points.join(" ") }), ...dots);
  };
  return svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Loss by step" },
    ...losses.map((loss) => svg("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(loss), y2: y(loss) })),
    ...losses.map((loss) => svg("text", { x: LEFT - 8, y: y(loss) + 4, "text-anchor": "end" }, figure(loss))),
    ...steps.map((step) => svg("text", { x: x(step), y: HEIGHT - 6, "text-anchor": "middle" }, step || "step 0")),
    series("training", 1),
    series("validation", 2),
  );
}
