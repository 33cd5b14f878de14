// The lists of models, named and not, and what can be done to one.
import { Problem, ask, askJson } from "./client.js";
import { $, counted, element } from "./dom.js";
import { guarded } from "./messages.js";

const NAME = /^[a-z0-9][\w.-]{0,63}$/i;
const PURPOSES = { outliers: "Finds strange rows", knn: "Predicts a column", neighbors: "Finds similar rows" };
const PAGE_SIZES = { named: 100, unnamed: 10 };
const drawn = {};

// The page says here how a model is applied.
export const applying = { label: "", apply: null };

const titleOf = (model) => model.names.join(", ") || (model.name ? `Formerly ${model.name}` : "Unnamed");

// Resolves to the name, if one was given.
export async function nameModel(id) {
  const name = prompt("A name for this model, which is then kept until you delete it:")?.trim();
  if (!name) return;
  if (!NAME.test(name)) {
    throw new Problem("A name has up to 64 letters from a to z, digits, dots, dashes or underscores, and begins with a letter or a digit.");
  }
  const { models: bearers } = await askJson("GET", `models?name=${name}`);
  const isTaken = bearers.some((model) => model.names.includes(name) && model.model_id !== id);
  if (isTaken && !confirm(`Another model is called ${name}. Whatever uses that name will get this one instead. Move the name?`)) return;
  await ask("PUT", `models/${id}/name`, { body: JSON.stringify({ name }) });
  await listModels();
  return name;
}

function item(model) {
  const title = titleOf(model);
  const purpose = PURPOSES[model.kind] ?? `Sorts rows into ${counted(model.k, "cluster")}`;
  const about = `${purpose}. From ${counted(model.n_rows, "row")}, on ${new Date(model.created_at).toLocaleString()}.`;
  const button = (className, text, action) => element("button", { type: "button", className, onclick: guarded(action) }, text);
  return element(
    "li",
    { ariaLabel: title },
    element("span", {}, element("b", {}, title), element("small", {}, about)),
    button("apply", applying.label, () => applying.apply(model.names[0] ?? model.model_id)),
    button("name", model.name ? "Add a name" : "Name it", () => nameModel(model.model_id)),
    button("delete", "Delete", async () => {
      if (!confirm(`Delete this model for good? ${title}: ${about}`)) return;
      await ask("DELETE", `models/${model.model_id}`);
      await listModels();
    }),
  );
}

async function showList(list, after) {
  const query = `named=${list === "named"}&limit=${PAGE_SIZES[list]}${after ? `&after=${after}` : ""}`;
  const { models, next } = await askJson("GET", `models?${query}`);
  // Drawing an unchanged list again would take the focus, or a click, from its buttons.
  const listed = JSON.stringify(models);
  if (listed !== drawn[list]) $(list)[after ? "append" : "replaceChildren"](...models.map(item));
  drawn[list] = listed;
  Object.assign($(`more-${list}`), { hidden: !next, onclick: guarded(() => showList(list, next)) });
}

export async function listModels() {
  await Promise.all([showList("named"), showList("unnamed")]);
  $("no-named").hidden = $("named").hasChildNodes();
  $("unnamed-section").hidden = !$("unnamed").hasChildNodes();
  $("models").hidden = false;
}

export function setApplyLabel(fileName) {
  applying.label = fileName ? `Apply to ${fileName}` : "Apply to a file";
  for (const button of $("models").querySelectorAll(".apply")) button.textContent = applying.label;
}
