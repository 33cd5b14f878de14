// The service's messages speak of its options. These are put in terms of the page's own controls.
import { session } from "./client.js";
import { $, say } from "./dom.js";

const QUOTED = /(?<!\w)'[^']*'|"[^"]*"/g;
const SENTENCE = new RegExp(`(?:${QUOTED.source}|[^.]|\\.(?! ))+\\.?`, "g");
const READING = "reading-section";
const COLUMNS = "columns-section";
// By option: what to do on this page instead, and the part of it that has the control.
const CONTROLS = {
  delimiter: ["Choose the separator under “Was the file misread?”.", READING],
  decimal: ["Choose the decimal mark under “Was the file misread?”.", READING],
  header: ["If the names are elsewhere or missing, say so under “Was the file misread?”.", READING],
  sheet: ["Give the sheet's name under “Was the file misread?”.", READING],
  ignore: ["Under “Columns”, leave the column out or use it as a category.", COLUMNS],
  features: ["Under “Columns”, choose a column to use.", COLUMNS],
  missing_values: ["If it stands for a gap, add it under “Columns” to the words that mean one.", COLUMNS],
  class_weight: ["Untick “Give rare classes equal weight”, or use the column to predict as a category.", COLUMNS],
  remove_outliers: ["Untick “Set strange rows aside”."],
  k: ["Ask for a smaller number."],
};
// By the code of a warning, which the report states without its advice.
const HINTS = {
  rare_class_missed: ["class_weight", "To find more of the rare class, at the cost of false alarms, tick “Give rare classes equal weight”."],
  far_rows: ["remove_outliers", "To keep far rows from pulling at the clusters, tick “Set strange rows aside”."],
};

const optionsIn = (sentence) => [...sentence.replace(QUOTED, "").matchAll(/`(\w+)[^`]*`/g)].map((found) => found[1]);

// Leaves out whatever speaks of options, and calls a row by its line.
function statement(message) {
  const kept = (message.match(SENTENCE) ?? []).filter((sentence) => !optionsIn(sentence).length);
  return kept.join("").replace(/\brow \d+ \((line \d+)\)/g, "$1").trim();
}

// A column's reason, which is a few clauses, or for one that cannot be used a whole message.
export const plainReason = (reason) => statement(reason) || reason.split("; ").filter((clause) => !optionsIn(clause).length).join("; ");

export function plainly(message) {
  const named = [...new Set(optionsIn(message))];
  const typed = new URLSearchParams($("more").value);
  const controls = named.filter((option) => Object.hasOwn(CONTROLS, option)).map((option) => CONTROLS[option]);
  if (named.some((option) => typed.has(option)) || !(statement(message) || controls.length)) {
    return { text: message.replaceAll("`", ""), sections: [] };
  }
  const said = statement(message) || "That cannot be done.";
  return { text: [said, ...controls.map(([advice]) => advice)].join(" "), sections: controls.flatMap(([, section]) => section ?? []) };
}

export function hintFor(codes, options) {
  const given = new URLSearchParams(options);
  return codes.filter((code) => HINTS[code] && !given.has(HINTS[code][0])).map((code) => HINTS[code][1]).join(" ");
}

function showProblem(problem) {
  if (problem.status === 401 && problem.message.includes("no keys")) {
    say("error", "This service answers only on its own machine, until whoever runs it sets up keys.");
  } else if (problem.status === 401) {
    say("error", session.key && "Not accepted. Check the key, and enter it again.");
    $("key-form").hidden = false;
    $("key").select();
  } else {
    const { text, sections } = plainly(problem.message);
    say("error", text);
    for (const section of sections) $(section).open = true;
  }
}

// Makes an event's handler, whose failure is shown unless newer work has taken its place.
export function guarded(action) {
  return async (event) => {
    event?.preventDefault();
    say("error");
    try {
      await action(event);
    } catch (problem) {
      if (problem.name !== "AbortError") showProblem(problem);
    }
  };
}
