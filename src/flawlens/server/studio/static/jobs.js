// Follows training and inspection, and loads the results when they are new.
import { coalesced, get, post } from "./api.js";
import { $, $$, tell } from "./dom.js";
import { state, update, watch } from "./state.js";

const POLL_MILLISECONDS = 1000;

export const isRunning = (job) => job?.state === "running";
export const isBusy = () => isRunning(state.jobs?.train) || isRunning(state.jobs?.inspect);
export const failure = (job) => job?.state === "failed" && job.error;

export const loadJobs = coalesced(async () => {
  const jobs = await get("jobs");
  const ended = (all) => `${all?.inspect?.number} ${all?.inspect?.state}`;
  if (ended(jobs) === ended(state.jobs)) return update({ jobs });
  update({ jobs, results: await get("results") });
});

export async function inspect(threshold = null) {
  await post("inspect", { threshold });
  update({ view: "review" });
  await loadJobs();
}

watch(["jobs"], () => {
  tell($("#job-chip"), isBusy() && (isRunning(state.jobs.train) ? "Training…" : "Inspecting…"));
  for (const button of $$("[data-inspect]")) button.disabled = isBusy() || !state.jobs.model;
});

for (const button of $$("[data-inspect]")) button.onclick = () => inspect();
for (const button of $$("[data-cancel]")) button.onclick = () => post("cancel").then(loadJobs);
setInterval(() => isBusy() && loadJobs().catch(() => {}), POLL_MILLISECONDS); // The next poll tries again.
watch(["view"], loadJobs);
addEventListener("focus", loadJobs);
