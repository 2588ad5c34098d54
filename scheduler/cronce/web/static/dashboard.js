// Wires up a page: it keeps itself up to date, and its buttons and forms work.

import "./actions.js";
import { byId } from "./page.js";
import { refreshSoon, start } from "./refresh.js";
import { useChosenZone } from "./times.js";

function search(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value)).toString();
  history.replaceState(null, "", location.pathname + (query && `?${query}`));
  refreshSoon();
}

function noteEdit(field) {
  if (field.id === "search") search(field.form);
  // A preview speaks only for the values that it was made from.
  field.closest("[data-previewed]")?.toggleAttribute("data-edited", true);
}

/** A copy is asked what the node sent, because browsers rewrite the value of a time. */
function wasEdited(form) {
  const sent = form.cloneNode(true);
  sent.reset();
  return [...form.elements].some((field, place) => field.value !== sent.elements[place].value);
}

document.addEventListener("input", ({ target }) => noteEdit(target));
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !byId("search") || event.target.matches("input, textarea")) return;
  event.preventDefault();
  byId("search").focus();
});
// Empty fields stay out of the address.
document.addEventListener("formdata", ({ target, formData }) => {
  if (!target.matches(".fields")) return;
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  if (formData.has("from")) formData.delete("window");
  else if (!formData.has("to")) formData.delete("timezone");
}, true);

start();
useChosenZone();
// What was typed before the scripts had come.
for (const form of document.querySelectorAll("[role=search], [data-previewed]")) if (wasEdited(form)) noteEdit(form.elements[0]);
document.documentElement.toggleAttribute("data-wired", true);
