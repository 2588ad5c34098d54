// Keeps the page up to date, and sends what its buttons ask for to the API.

import { morph } from "./morph.js";

const REFRESH_MS = 1500;
const PATIENCE_MS = 15000;
const AIMING_MS = 3000;
const TOAST_MS = 10000;

const byId = (id) => document.getElementById(id);
const isLive = () => byId("live").getAttribute("aria-pressed") === "true";
// Made from the origin, because fetch refuses an address that has a login in it.
const here = (path) => location.origin + path;

let timer, toastTimer, request;
let aimedAt = -Infinity;
let updatedAt = new Date();

async function refresh() {
  clearTimeout(timer);
  request?.abort();
  const mine = (request = new AbortController());
  const started = performance.now();
  const patience = setTimeout(() => mine.abort(), PATIENCE_MS);
  try {
    const answer = await fetch(here(location.pathname + location.search), { signal: mine.signal });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (answer.ok) show(page, answer);
    else warn(page.getElementById("problem")?.textContent ?? `The node answered with status ${answer.status}.`);
  } catch {
    if (request === mine) warn("This node does not answer. Any other node with --http has the same dashboard.");
  }
  clearTimeout(patience);
  // A node that is slow to answer is asked less often.
  if (request === mine) timer = setTimeout(tick, Math.max(REFRESH_MS, 3 * (performance.now() - started)));
}

function tick() {
  if (isLive() && !document.hidden) refresh();
}

function show(page, answer) {
  if (answer.redirected) history.replaceState(null, "", new URL(answer.url).pathname);
  const before = byId("output");
  const following = !before || before.scrollHeight - before.scrollTop - before.clientHeight < 24;
  morph(byId("content"), page.getElementById("content"), performance.now() - aimedAt < AIMING_MS);
  morph(byId("sections"), page.getElementById("sections"), false);
  if (following) scrollToLatestOutput();
  document.title = page.title;
  updatedAt = new Date();
  byId("stale").hidden = true;
}

function scrollToLatestOutput() {
  byId("output")?.scrollTo(0, byId("output").scrollHeight);
}

function warn(reason) {
  const text = `Not updated since ${updatedAt.toISOString().slice(11, 19)} UTC. ${reason}`;
  if (byId("problem")) return; // The page itself already says what is wrong.
  if (byId("stale").textContent !== text) byId("stale").textContent = text;
  byId("stale").hidden = false;
}

function toast(text, { failed = false, task } = {}) {
  const message = Object.assign(document.createElement("p"), { textContent: text, className: failed ? "failed" : "" });
  if (task) {
    const link = { href: `${document.body.dataset.root}/tasks/${encodeURIComponent(task)}`, textContent: "Follow the run" };
    message.append(" ", Object.assign(document.createElement("a"), link));
  }
  byId("toast").replaceChildren(message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => message.remove(), TOAST_MS);
}

function confirmed(question, label) {
  const dialog = byId("confirm");
  byId("question").textContent = question;
  dialog.querySelector("[value=yes]").textContent = label === "Cancel" ? "Yes, cancel it" : label;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

const underWay = new Set();

async function act(button) {
  const { post, done, ask } = button.dataset;
  if (underWay.has(post) || (ask && !(await confirmed(ask, button.textContent)))) return;
  underWay.add(post);
  try {
    const answer = await fetch(here(post), { method: "POST", signal: AbortSignal.timeout(PATIENCE_MS) });
    const result = answer.status === 204 ? {} : await answer.json();
    if (!answer.ok) toast(result.error, { failed: true });
    else if (result.cancelled === 0) toast("It had already ended.");
    else if (result.task_ids?.length === 0) toast("No message is set aside. Failed items are retried from their run's page.");
    else toast(done, { task: result.task_id });
  } catch {
    toast("The node did not answer, so this may or may not have happened.", { failed: true });
  }
  underWay.delete(post);
  refresh();
}

function search(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value)).toString();
  history.replaceState(null, "", location.pathname + (query && `?${query}`));
  aimedAt = -Infinity;
  request?.abort();
  request = null;
  clearTimeout(timer);
  timer = setTimeout(refresh, 150);
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-post]");
  if (button && event.detail < 2) act(button); // A double click is one wish.
});
for (const kind of ["pointermove", "pointerdown"]) {
  document.addEventListener(kind, (event) => {
    aimedAt = event.target.closest?.("[data-steady]") ? performance.now() : -Infinity;
  });
}
document.addEventListener("input", (event) => event.target.id === "search" && search(event.target.form));
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !byId("search") || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").focus();
});
document.addEventListener("visibilitychange", tick);
byId("live").addEventListener("click", ({ target }) => {
  target.setAttribute("aria-pressed", String(!isLive()));
  target.textContent = isLive() ? "Live" : "Held";
  tick();
});

scrollToLatestOutput();
timer = setTimeout(tick, REFRESH_MS);
