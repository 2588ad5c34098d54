// Sends what buttons and forms ask for to the API, and says what came of it.

import { expectSwapOf, wasJustSwapped } from "./aim.js";
import { ask, byId, element, loginLink, root } from "./page.js";
import { refresh } from "./refresh.js";

const TOAST_MS = 10000;
const TOGGLE = /\/(pause|resume|drain|undrain)$/;
const NO_ANSWER = "The node did not answer, so this may or may not have happened.";

const underWay = new Set();
let toastTimer;

function toast(tone, ...content) {
  const message = element("p", { className: tone });
  message.append(...content);
  byId("toast").replaceChildren(message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => message.remove(), TOAST_MS);
}

const complain = (...content) => toast("failed", ...content);

function confirmed(question, label) {
  const dialog = byId("confirm");
  byId("question").textContent = question;
  dialog.querySelector("[value=yes]").textContent = label === "Cancel" ? "Yes, cancel it" : label;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

/** Null if the node cannot say. */
async function words(path) {
  try {
    const answer = await ask(path);
    return answer.ok ? await answer.text() : null;
  } catch {
    return null;
  }
}

async function report(result, done) {
  if (result.cancelled === 0) return toast("", "It had already ended.");
  if (result.task_ids?.length === 0) return toast("", "No message is set aside. Failed items are retried from their run's page.");
  const task = result.task_id ?? result.task_ids?.[0];
  if (!task) return toast("", done);
  const href = `${root}/tasks/${encodeURIComponent(task)}`;
  const wait = await words(`${href}/wait`);
  const text = wait === null ? "It is queued." : wait ? `It is queued, and waits. ${wait}` : done;
  toast(wait ? "waits" : "", `${text} `, element("a", { href, textContent: result.task_ids?.[1] ? "Follow the first run" : "Follow the run" }));
}

async function send({ post, also = "[]", done, body }, refuse) {
  const results = [];
  if (TOGGLE.test(post)) expectSwapOf(post);
  try {
    for (const path of [post, ...JSON.parse(also).map((id) => `${root}/api/runs/${encodeURIComponent(id)}/cancel`)]) {
      const answer = await ask(path, { method: "POST", body, headers: body && { "Content-Type": "application/json" } });
      if (answer.status === 401) return refuse("The login has ended. ", loginLink());
      results.push(answer.status === 204 ? {} : await answer.json());
      if (!answer.ok) return refuse(results.at(-1).error.replaceAll("`", ""));
    }
    await report(results.find((result) => result.cancelled) ?? results[0], done);
  } catch {
    refuse(NO_ANSWER);
  }
}

async function once(post, work) {
  if (underWay.has(post)) return;
  underWay.add(post);
  await work().finally(() => underWay.delete(post));
}

/** It acts on the button as it was when pressed, whatever the page has made of it since. */
async function press({ label, question, ask: asked, ...request }) {
  const text = question ? await words(question) : "";
  if (text === null) complain("Nothing was done: the node could not say whether this repeats work that has succeeded.");
  else if ((text || asked) && !(await confirmed(text || asked, label))) return;
  else await send(request, complain);
  refresh();
}

async function trigger(form) {
  const [field, note] = [form.elements.payload, form.querySelector("[role=alert]")];
  const explain = (...content) => {
    note.replaceChildren(...content);
    note.hidden = !content.length;
    field.setAttribute("aria-invalid", String(!note.hidden));
  };
  const typed = field.value.trim() ? field.value : "null";
  try {
    JSON.parse(typed);
  } catch (error) {
    const place = /position (\d+)/.exec(error.message);
    field.focus();
    if (place) field.setSelectionRange(Number(place[1]), Number(place[1]) + 1);
    return explain(`That is not JSON, so nothing was triggered: ${error.message}. Write one value, such as {"id": 7} or "text".`);
  }
  explain();
  // As it was typed, since JavaScript would round a long number.
  await send({ ...form.dataset, body: `{"payload": ${typed}}` }, explain);
  refresh();
}

document.addEventListener("click", ({ target, detail }) => {
  const button = target.closest("button[data-post]");
  if (!button || detail > 1) return; // A double click is one wish.
  if (wasJustSwapped(detail ? "pointer" : "focus")) return toast("waits", "That button changed as you pressed it, so nothing was done. Press it again if you mean it.");
  once(button.dataset.post, () => press({ ...button.dataset, label: button.textContent }));
});
document.addEventListener("submit", (event) => {
  if (!event.target.dataset.post) return;
  event.preventDefault();
  once(event.target.dataset.post, () => trigger(event.target));
});
