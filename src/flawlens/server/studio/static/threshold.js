// The result's overlay, and trying another threshold on it.
import { coalesced, get } from "./api.js";
import { $, counted, figure } from "./dom.js";
import { inspect, isBusy } from "./jobs.js";
import { shown } from "./review.js";
import { state, update, watch } from "./state.js";
import { tileLayer } from "./viewer.js";

const show = tileLayer("result", { zIndex: 2, className: "marks" });

async function effectOf(threshold) {
  const { result, results } = state;
  if (results.task === "detect" && threshold >= Math.max(...results.thresholds)) {
    const kept = result.findings.filter((finding) => finding.score >= threshold);
    return `Keeps ${kept.length} of the ${counted(result.findings.length, "finding")} here.`;
  }
  if (!result.mask || !state.place) return "Apply it to see what changes.";
  const percent = async (query) => figure(100 * (await get("result/share", { ...shown(), ...query })));
  return `Marks ${await percent({ threshold })}% of this ${state.image.depth ? "slice" : "image"}, against ${await percent()}% as inspected.`;
}

const describeEffect = coalesced(async () => {
  if (state.result && state.threshold !== null) $("#threshold-effect").textContent = await effectOf(state.threshold);
});

let tried = null;
watch(["results"], () => {
  if (tried !== state.results?.key) update({ threshold: null });
  tried = state.results?.key;
});

watch(["result", "place", "threshold"], () => {
  const { result, results, threshold } = state;
  show(result?.mask && state.place ? { ...shown(), threshold } : null);
  if (!result) return;
  const applied = [...new Set(results.thresholds)];
  $("#threshold").value = threshold ?? applied[0];
  $("#threshold-text").value = threshold === null && applied[1] ? "per class" : (threshold ?? applied[0]).toFixed(2);
  // What is signed must be what is recorded, and a threshold that is only being tried is not.
  $("#trying").hidden = threshold === null;
  $("#decisions").disabled = threshold !== null;
  describeEffect();
});

watch(["jobs"], () => ($("#apply-threshold").disabled = isBusy()));
$("#threshold").oninput = () => update({ threshold: $("#threshold").valueAsNumber });
$("#reset-threshold").onclick = () => update({ threshold: null });
$("#apply-threshold").onclick = () => inspect(state.threshold).then(() => update({ threshold: null }));
