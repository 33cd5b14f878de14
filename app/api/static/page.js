// The course of the work: a file, a question, a run, its result, and new rows for its model.
import { Problem, asForm, ask, askJson, followJob, newRetryKey, session } from "./client.js";
import { $, counted, save, say, takeFile } from "./dom.js";
import { guarded, plainly } from "./messages.js";
import { applying, listModels, nameModel, setApplyLabel } from "./models.js";
import { answers, hasChangedColumns, resetTask, restoreAnswers, showFields, showQuestion, taskOptions } from "./question.js";
import { downloadName, isPrediction, showName, showResult } from "./result.js";

const MEMORY = `kindred ${location.pathname}`;
const EMPTY = { source: null, run: null };
// What outlasts a reload: the data set that is being worked on, and the latest run.
let kept = JSON.parse(sessionStorage.getItem(MEMORY)) ?? EMPTY;
// What does not. A file is still needed, since a model reads new rows as it read its own.
const held = { file: null, newRows: null, result: null, run: null };
let turn = new AbortController();

function keep(changes) {
  kept = { ...kept, ...changes };
  sessionStorage.setItem(MEMORY, JSON.stringify(kept));
}

// Ends whatever is under way, so that only the latest thing that was asked for shows.
function takeTurn() {
  turn.abort();
  turn = new AbortController();
  $("running").hidden = $("notice").hidden = true;
  return turn.signal;
}

function notify(text, mayAdopt = false) {
  $("notice-text").textContent = text;
  $("adopt").hidden = !mayAdopt;
  $("notice").hidden = false;
}

async function upload(file, reading, signal) {
  const dataset = await askJson("POST", "datasets", { body: await asForm(file, reading), signal });
  signal.throwIfAborted();
  return dataset;
}

const discard = (datasetId) => ask("DELETE", `datasets/${datasetId}`).catch(() => {});

async function chooseFile(file) {
  if (!file) return;
  const { modelId } = held.result?.learnsTarget ? held.result : {};
  if (modelId) {
    const signal = takeTurn();
    $("about").textContent = `Reading ${file.name}…`;
    const isNew = await areNewRows(file, modelId, signal).catch(() => false);
    signal.throwIfAborted();
    $("about").textContent = kept.source?.about ?? "";
    if (isNew) return predict(modelId, file, `${file.name} has the model's columns and nothing in the one to predict, so the model was applied to it.`);
  }
  $("reading").reset();
  await workOn(file);
}

async function areNewRows(file, modelId, signal) {
  const [model, dataset] = await Promise.all([askJson("GET", `models/${modelId}`), upload(file, [], signal)]);
  discard(dataset.dataset_id);
  const own = ({ name }) => dataset.columns.find((column) => column.name.toLowerCase() === name.toLowerCase());
  const { columns } = model.preparation;
  const needed = columns.filter(({ role }) => !["id", "ignored", "target"].includes(role));
  const target = own(columns.find(({ role }) => role === "target"));
  return needed.every(own) && (!target || target.reason === "empty");
}

async function workOn(file) {
  const signal = takeTurn();
  if (kept.source) discard(kept.source.datasetId);
  keep(EMPTY);
  Object.assign(held, { file, newRows: null, result: null, run: null });
  $("question").hidden = $("result").hidden = true;
  $("reading-section").hidden = false;
  $("about").textContent = `Reading ${file.name}…`;
  setApplyLabel(file.name);
  const reading = readingOptions();
  const dataset = await upload(file, reading, signal).catch((problem) => {
    if (!signal.aborted) $("about").textContent = `${file.name} has not been read.`;
    throw problem;
  });
  const warnings = dataset.warnings.map((warning) => plainly(warning.message).text);
  const about = [`${file.name}: ${counted(dataset.n_rows, "row")}, ${counted(dataset.n_columns, "column")}.`, ...warnings].join(" ");
  keep({ source: { datasetId: dataset.dataset_id, fileName: file.name, reading, about } });
  $("about").textContent = about;
  showQuestion(dataset);
}

const readingOptions = () => [...new FormData($("reading"))].filter(([, value]) => value);

async function readAgain({ target }) {
  if (target.name === "header") $(target.id === "first-row" ? "header-line" : "first-row").value = "";
  if (!held.file) throw new Problem("Choose the file again first: the page has been reloaded since.");
  if ($("reading").reportValidity()) await workOn(held.file);
}

async function follow(run, format, signal, onStarted) {
  const options = [...run.options, ["format", format]];
  const makeBody = () => {
    const file = run.ofNewRows ? held.newRows : isPrediction(run) && held.file;
    if (file) return asForm(file, [...run.reading, ...options]);
    if (run.ofNewRows) throw new Problem(`Choose ${run.fileName} again: the page has been reloaded since.`);
    return new URLSearchParams([...options, ["dataset", kept.source.datasetId]]);
  };
  const show = (text, progress = $("progress").value) => {
    if (signal.aborted) return;
    $("stage").textContent = text;
    $("progress").value = progress;
  };
  show(`Sending ${run.fileName}…`, 0);
  $("running").hidden = false;
  $("running").scrollIntoView({ block: "nearest" });
  try {
    return await followJob(run, makeBody, {
      signal,
      onLost: () => show("The connection is lost. The work goes on, and will be picked up again."),
      onProgress: (job) => {
        onStarted?.();
        show(`Working on ${run.fileName}…`, job.progress);
      },
    });
  } finally {
    if (!signal.aborted) $("running").hidden = true;
  }
}

async function finish(run, signal) {
  keep({ run });
  try {
    held.result = await showResult(run, await follow(run, "html", signal, () => keep({ run })), signal);
    held.run = run;
  } catch (problem) {
    if (kept.run === run && problem.status !== 401) keep({ run: held.run });
    throw problem;
  }
  markStale();
  await listModels();
}

function markStale() {
  const asked = held.result?.answers;
  $("stale").hidden = !asked || JSON.stringify(asked) === JSON.stringify(answers());
}

function runTask() {
  const { fileName, reading } = kept.source;
  const options = taskOptions();
  const learnsTarget = options.some(([name]) => name === "target");
  return finish({ path: $("task").value, options, reading, fileName, learnsTarget, answers: answers(), retryKey: newRetryKey() }, takeTurn());
}

// Without a file, it predicts the one that is being worked on.
function predict(model, file, notice) {
  const signal = takeTurn();
  const run = { path: `models/${model}/predict`, options: [], retryKey: newRetryKey() };
  if (notice) notify(notice, true);
  if (!file) {
    if (kept.source && hasChangedColumns()) notify("A model reads the columns as it did when it was made, so your changes to them were not used.");
    const fileName = held.file?.name ?? kept.source.fileName;
    return finish({ ...run, fileName, reading: held.file ? readingOptions() : kept.source.reading }, signal);
  }
  held.newRows = file;
  const learnsTarget = model === held.result?.modelId && held.result.learnsTarget;
  return finish({ ...run, fileName: file.name, reading: [], ofNewRows: true, learnsTarget }, signal);
}

// The same request gives the same answer, so these are the rows of the report.
async function downloadCsv() {
  const { result } = held;
  const options = result.options.filter(([name]) => name !== "name" && name !== "keep");
  if (result.path !== "compare-inits" && !isPrediction(result)) options.push(["keep", "false"]);
  const path = isPrediction(result) ? `models/${result.modelId}/predict` : result.path;
  const run = { ...result, path, options, jobId: null, retryKey: newRetryKey() };
  save((await follow(run, "csv", takeTurn())).blob, downloadName(result, "csv"));
}

async function resume() {
  await listModels();
  $("key-form").hidden = true;
  if (held.file) return kept.source ?? workOn(held.file);
  const signal = takeTurn();
  const { source, run } = kept;
  if (source) {
    const dataset = await askJson("GET", `datasets/${source.datasetId}`, { signal }).catch((problem) => {
      if (problem.status !== 404) throw problem;
    });
    if (!dataset) return keep(EMPTY);
    $("about").textContent = source.about;
    setApplyLabel(source.fileName);
    showQuestion(dataset);
    if (run?.answers) restoreAnswers(run.answers);
  }
  if (run) await finish(run, signal);
}

function askForNewRows(model) {
  $("new-rows").onchange = guarded(() => {
    const file = takeFile($("new-rows"));
    return file && predict(model, file);
  });
  $("new-rows").click();
}

applying.apply = (model) => (held.file || kept.source ? predict(model) : askForNewRows(model));
$("choose").onclick = () => $("file").click();
$("file").onchange = guarded(() => chooseFile(takeFile($("file"))));
$("example").onclick = guarded(async () => {
  const { blob } = await ask("GET", "static/customers.csv", { signal: takeTurn() });
  await chooseFile(new File([blob], "customers.csv"));
});
document.ondragover = document.ondragleave = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
};
document.ondrop = guarded((event) => {
  document.body.classList.remove("dragging");
  return chooseFile(event.dataTransfer.files[0]);
});
$("reading").onchange = guarded(readAgain);
$("reading").onsubmit = (event) => event.preventDefault();
$("question").oninput = $("question").onchange = ({ target }) => {
  if (target === $("task")) resetTask();
  showFields();
  markStale();
};
$("question").onsubmit = guarded(runTask);
$("cancel").onclick = () => {
  takeTurn();
  notify("Cancelled.");
};
$("adopt").onclick = guarded(() => {
  $("reading").reset();
  return workOn(held.newRows);
});
$("download-csv").onclick = guarded(downloadCsv);
$("download-report").onclick = () => save(new Blob([held.result.report], { type: "text/html" }), downloadName(held.result, "html"));
$("name-model").onclick = guarded(async () => {
  const name = await nameModel(held.result.modelId);
  if (!name) return;
  held.run.savedAs = name;
  keep({});
  showName(name);
});
$("apply-model").onclick = () => askForNewRows(held.result.modelId);
$("key-form").onsubmit = guarded(() => {
  // A header holds only such characters, and so does a key.
  session.key = $("key").value.trim().replace(/[^!-~]/g, " ");
  return resume();
});
setApplyLabel();
guarded(resume)();
