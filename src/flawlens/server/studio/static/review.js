// The review view: the model's verdict on the open image, signing it off, and sending it to the labels.
import { coalesced, get, post } from "./api.js";
import { $, $$, counted, tell, toast } from "./dom.js";
import { failure, isRunning } from "./jobs.js";
import { change } from "./labels.js";
import { verdictBadge } from "./list.js";
import { loadFolder, wanted } from "./navigation.js";
import { state, update, watch } from "./state.js";

export const shown = () => ({ results: state.results.key, ...(state.place ?? { image: wanted }) });

const loadResult = coalesced(async () => {
  const image = wanted;
  if (state.view !== "review" || !state.results?.images[image]) return update({ result: null });
  const result = await get("result", shown());
  if (image === wanted) update({ result });
});

/** Enter a decision on the image, or on one `finding` of it, in the record. */
export async function decide(verdict, finding = null) {
  const [reviewer, comment] = [$("#reviewer"), $("#comment")];
  try {
    await post("review", { reviewer: reviewer.value, comment: comment.value, verdict, finding }, shown());
  } catch (error) {
    (reviewer.value.trim() ? comment : reviewer).focus();
    throw error;
  } finally {
    update({ results: await get("results") });
  }
  localStorage.reviewer = reviewer.value;
  await loadResult();
}

function showInspection() {
  const { jobs, results } = state;
  if (!jobs) return;
  const running = isRunning(jobs.inspect);
  const note = running ? `Inspecting ${counted(state.folder.images.length, "image")}…`
    : !jobs.model ? "There is no model yet. Label a few images and train one."
    : !results ? "The model is ready to inspect the images of this folder."
    : results.model !== jobs.model.name ? "A newer model is ready. These results are still the last one's."
    : !results.images[wanted] ? "This image was added after the inspection."
    : "";
  $("#inspection").hidden = !note && !failure(jobs.inspect);
  $("#inspect-note").textContent = note;
  tell($("#inspect-error"), failure(jobs.inspect));
  $("#inspect-running").hidden = !running;
  $("#inspection [data-inspect]").hidden = running;
  $("#downloads").hidden = !results;
}

function showVerdict({ verdict, error, reason, rule, score, class: name }) {
  $("#verdict").replaceChildren(verdictBadge(verdict));
  const ofImage = ["classify", "anomaly"].includes(state.results.task) && !error && `Class ${name}, score ${score.toFixed(2)}.`;
  const cause = error ?? reason ?? (rule ? `By the rule ${rule}.` : verdict === "measured" && "No rules are set, so the decision is yours.");
  $("#verdict-reason").textContent = [ofImage, cause && cause[0].toUpperCase() + cause.slice(1)].filter(Boolean).join(" ");
  const isDecided = ["accept", "reject"].includes(verdict);
  for (const button of $$("#sign button")) {
    const plain = button.value === "accept" ? "Accept" : "Reject";
    button.textContent = isDecided ? `${button.value === verdict ? "Confirm" : "Overrule"}: ${button.value}` : plain;
  }
}

function showSignOff(last) {
  const when = last && new Date(last.time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const said = last?.comment ? `: “${last.comment}”` : "";
  tell($("#signed"), last && `${last.verdict === "accept" ? "Accepted" : "Rejected"} by ${last.reviewer}, ${when}${said}`);
  $("#signed").className = `note ${last?.verdict}`;
}

async function send(whole) {
  const query = { results: state.results.key };
  if (!(await change("result", () => ({ whole }), query))) return;
  await loadFolder();
  update({ view: "label" });
  toast(`It is now in this image's label. Correct it here${state.label?.guessed ? ", mark it as complete" : ""}, then train again.`);
}

watch(["result"], () => {
  const { result } = state;
  $("#result").hidden = !result;
  if (!result) return;
  showVerdict(result);
  showSignOff(result.sign_offs.at(-1));
  $("#send-judged").hidden = state.results.task !== "segment";
  $("#send-judged").disabled = !result.findings.some((finding) => finding.review);
  $("#send-whole").disabled = result.verdict === "error";
});

watch(["jobs", "results", "image"], showInspection);
watch(["results", "image", "view"], loadResult);
watch(["image"], () => ($("#comment").value = ""));
$("#reviewer").value = localStorage.reviewer ?? "";
$("#send-judged").onclick = () => send(false);
$("#send-whole").onclick = () => send(true);
for (const button of $$("#sign button")) button.onclick = () => decide(button.value);
