// A finished run: its report, and what goes with it.
import { asCurl } from "./client.js";
import { $, element, say } from "./dom.js";
import { hintFor } from "./messages.js";

const SWEEPS = ["choose-k", "cross-validate", "compare-inits"];

export const isPrediction = (run) => run.path.startsWith("models/");

// Resolves to the result, which is the run with its report and its model.
export async function showResult(run, { headers, blob }, signal) {
  const report = await blob.text();
  signal.throwIfAborted();
  const modelId = headers.get("Kindred-Model-Id");
  $("download-csv").textContent = SWEEPS.includes(run.path) ? "Download the scores" : "Download the rows with their results";
  $("name-model").hidden = !modelId || isPrediction(run);
  showName(run.savedAs);
  $("apply-model").hidden = !modelId;
  say("hint", hintFor(headers.get("Kindred-Warnings")?.split(", ") ?? [], run.options));
  $("curl").textContent = asCurl(run.path, [...run.reading, ...run.options, ["format", "html"]], run.fileName);
  $("copy").textContent = "Copy";
  $("stale").hidden = true;
  $("result").hidden = false;
  await new Promise((resolve) => Object.assign($("report"), { onload: resolve, srcdoc: report }));
  // The page has its own advice, in terms of its controls.
  $("report").contentDocument.head.append(element("style", {}, ".advice { display: none }"));
  fitReport();
  $("result").focus({ preventScroll: true });
  $($("notice").hidden ? "result" : "notice").scrollIntoView();
  return { ...run, report, modelId };
}

export function showName(name) {
  $("name-model").textContent = name ? `Saved as ${name}` : "Name this model";
}

export function downloadName(run, ending) {
  return `${run.fileName.replace(/\.[^.]*$/, "")}-${isPrediction(run) ? "predictions" : run.path}.${ending}`;
}

function fitReport() {
  const page = $("report").contentDocument?.documentElement;
  if (page) $("report").style.height = `${page.offsetHeight + 8}px`;
}

window.onresize = fitReport;
// A frame is printed as one block of a fixed height, so a copy of the report takes its place.
const printed = $("printed").attachShadow({ mode: "open" });
window.onbeforeprint = () => printed.replaceChildren(document.importNode($("report").contentDocument.documentElement, true));
$("copy").onclick = async () => {
  getSelection().selectAllChildren($("curl"));
  await navigator.clipboard?.writeText($("curl").textContent);
  $("copy").textContent = navigator.clipboard ? "Copied" : "Selected: copy it now";
};
