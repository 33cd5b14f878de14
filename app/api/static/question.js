// The form that asks what to do with a file, and the options that it stands for.
import { Problem } from "./client.js";
import { $, element } from "./dom.js";
import { plainReason } from "./messages.js";

const USES = { numeric: "a number", categorical: "a category", id: "the row's name", ignored: "left out" };
const FOUND_ONLY = { ordinal: "a rating", location: "a place" };
const OPTIONS = { numeric: "numeric", categorical: "categorical", ignored: "ignore" };
const TARGET_TASKS = { numeric: "regression", categorical: "classification" };
let columns = [];

const fields = () => [...$("question").querySelectorAll("input, select")];
const useFields = () => [...$("columns").querySelectorAll("select")];

export function showQuestion(dataset) {
  columns = dataset.columns;
  $("columns").replaceChildren(...columns.map((column, place) => columnRow(column, dataset.preview.map((cells) => cells[place]))));
  const names = columns.length ? columns.map((column) => column.name) : [...Array(dataset.n_columns).keys()];
  $("target").replaceChildren(new Option("Choose one", ""), ...names.map((name) => new Option(name, name)));
  $("question").reset();
  $("columns-section").hidden = !columns.length;
  $("columns-section").open = columns.some((column) => column.unusable);
  $("question").hidden = false;
  showFields();
}

function columnRow({ name, role, reason }, values) {
  const { numeric, ...others } = USES;
  const uses = Object.entries({ [role]: FOUND_ONLY[role], ...(reason === "dates" ? { date: "a date" } : { numeric }), ...others });
  const use = element("select", { ariaLabel: `Use ${name} as` }, ...uses.map(([value, text]) => new Option(text, value, value === role)));
  const first = values.slice(0, 3).filter((value) => value != null).join(", ");
  return element("tr", {}, ...[name || "(no name)", use, plainReason(reason), first].map((cell) => element("td", {}, cell)));
}

export function showFields() {
  for (const label of $("question").querySelectorAll("[data-tasks]")) {
    label.hidden = label.control.disabled = !label.dataset.tasks.split(" ").includes($("task").value);
  }
  const leftOut = useFields().filter((field) => field.value === "ignored").length;
  $("columns-summary").textContent = `Columns: ${columns.length - leftOut} in use, ${leftOut || "none"} left out`;
}

// What was set for one task may mean something else to the next. The column to predict does not.
export function resetTask() {
  for (const field of [...$("question").querySelectorAll("[data-tasks] input"), $("more")]) {
    if (field.type === "checkbox") field.checked = false;
    else field.value = "";
  }
}

export const answers = () => fields().map((field) => (field.type === "checkbox" ? field.checked : field.value));

export function restoreAnswers(saved) {
  fields().forEach((field, place) => (field[field.type === "checkbox" ? "checked" : "value"] = saved[place]));
  showFields();
}

const chosenColumns = () => useFields().map((field, place) => ({ ...columns[place], use: field.value }));

// Only what differs from how Kindred would read the columns becomes an option.
const changedColumns = () => chosenColumns().filter((column) => column.use !== column.role || column.unusable);

export const hasChangedColumns = () => changedColumns().some((column) => column.use !== column.role);

export function taskOptions() {
  const options = new URLSearchParams([...new FormData($("question"))].filter(([, value]) => value));
  const changed = changedColumns();
  const target = changed.find((column) => column.name === options.get("target"));
  if (target && target.use !== target.role) {
    if (!TARGET_TASKS[target.use]) throw new Problem(`${target.name} is the column to predict, so it can only be a number or a category.`);
    options.set("task", TARGET_TASKS[target.use]);
  }
  const used = (use) => changed.filter((column) => column !== target && column.use === use).map((column) => column.name);
  for (const [use, option] of Object.entries(OPTIONS)) {
    if (used(use).length) options.set(option, JSON.stringify(used(use)));
  }
  if (used("date").length) {
    // Dates are used, and shown as dates, only among a full list of the columns.
    const features = chosenColumns().filter(({ name, use }) => name !== options.get("target") && !["id", "ignored"].includes(use));
    options.set("features", JSON.stringify(features.map((column) => column.name)));
  }
  const ids = chosenColumns().filter((column) => column.use === "id").map((column) => column.name);
  if (ids.length > 1) throw new Problem(`Only one column can name the rows, and ${ids.join(" and ")} are set to. Change one under “Columns”.`);
  if (used("id").length) options.set("id_column", ids[0]);
  const more = [...new URLSearchParams($("more").value.trim())];
  const [twice] = more.find(([name]) => options.has(name)) ?? [];
  if (twice) throw new Problem(`${twice} under “For experts” is already set above. Take one of them out.`);
  return [...options, ...more];
}
