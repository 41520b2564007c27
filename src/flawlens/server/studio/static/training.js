// The training view: starting a run, its progress, and the model that it gave.
import { post } from "./api.js";
import { lossChart } from "./chart.js";
import { $, $$, element, press, tell } from "./dom.js";
import { failure, isBusy, isRunning, loadJobs } from "./jobs.js";
import { state, watch } from "./state.js";

const tile = ([name, value]) => element("div", {}, element("b", {}, value), element("div", {}, name));
const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
const countOf = (...states) => state.folder.images.filter((image) => states.includes(image.state)).length;

function showLabels() {
  const counts = { "fully labelled": countOf("complete", "sound", "own"), "with strokes": countOf("partial"), "not labelled": countOf("none") };
  if (state.folder.kind !== "masks") delete counts["with strokes"];
  $("#label-tiles").replaceChildren(...Object.entries(counts).map(tile));
  const hasLabels = countOf("none") < state.folder.images.length;
  $("#train").disabled = isBusy() || !hasLabels;
  $("#train").textContent = !hasLabels ? "Label an image first" : state.jobs.model?.trained_here ? "Train again" : "Start training";
}

function showProgress(job) {
  const total = 60 * job?.minutes;
  const running = job && (total > job.seconds ? `About ${clock(total - job.seconds)} left` : `Running for ${clock(job.seconds)}`);
  $("#train-status").textContent = job ? { running, done: "Finished", failed: "Failed" }[job.state] : "";
  $("#train-running").hidden = !isRunning(job);
  if (isRunning(job) && total > job.seconds) $("#train-progress").value = job.seconds / total;
  else $("#train-progress").removeAttribute("value");
  tell($("#train-error"), failure(job));
  const waiting = isRunning(job) ? "Reading the images and planning…" : job ? "This run has no curves." : "The curves appear here as it learns.";
  $("#curves").replaceChildren(job?.curve.length ? lossChart(job.curve) : waiting);
}

function showModel(model) {
  $("#model-card").hidden = !model;
  if (!model) return;
  $("#model-scores").replaceChildren(...Object.entries(model.scores).map(tile));
  $("#model-basis").textContent = model.basis ? `The scores rest on ${model.basis}` : "";
  $("#model-path").textContent = model.path;
  $("#training-report").hidden = !model.trained_here;
}

watch(["jobs", "view", "folder"], () => {
  if (state.view !== "train" || !state.jobs) return;
  showLabels();
  showProgress(state.jobs.train);
  showModel(state.jobs.model);
});

for (const button of $$("#minutes button")) button.onclick = () => press($$("#minutes button"), (each) => each === button);

$("#train").onclick = async () => {
  const goodOnly = state.folder.kind === "classes" && $("#good-only").checked;
  await post("train", { minutes: Number($("#minutes [aria-pressed=true]").value), good_only: goodOnly });
  await loadJobs();
};
