// Fetches the page again every moment, and says so when it cannot.

import { forgetAim, keepingAim } from "./aim.js";
import { morph } from "./morph.js";
import { followingOutput } from "./output.js";
import { ask, byId, loginLink } from "./page.js";

const REFRESH_MS = 1500;
const LONGEST_REST_MS = 6000;
const TYPING_MS = 150;
const OVERDUE_MS = 2500;

const live = byId("live");
const isWanted = () => live.getAttribute("aria-pressed") === "true";

let timer, request;
let updatedAt = new Date();
let health = "away" in byId("content").dataset ? "away" : "well";

function setHealth(now) {
  health = now;
  live.dataset.state = health === "away" ? "away" : !isWanted() ? "held" : health;
  live.textContent = { away: "Not live", held: "Held", overdue: "Waiting", well: "Live" }[live.dataset.state];
}

export async function refresh() {
  clearTimeout(timer);
  request?.abort();
  const mine = (request = new AbortController());
  const started = performance.now();
  const overdue = setTimeout(() => health === "well" && setHealth("overdue"), OVERDUE_MS);
  try {
    const answer = await ask(location.pathname + location.search, { signal: mine.signal });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (answer.status === 401) warn("The login has ended. ", loginLink());
    else if (answer.status < 500 && page.getElementById("content")) show(page, answer);
    else warn(page.getElementById("problem")?.textContent ?? `The node answered with status ${answer.status}.`);
  } catch {
    if (request === mine) warn("This node does not answer. Any other node with --http has the same dashboard.");
  }
  clearTimeout(overdue);
  // A node that is slow to answer is asked less often.
  const rest = Math.min(3 * (performance.now() - started), LONGEST_REST_MS);
  if (request === mine) timer = setTimeout(tick, Math.max(REFRESH_MS, rest));
}

/** For a search that is being typed. */
export function refreshSoon() {
  forgetAim();
  request?.abort();
  request = null;
  clearTimeout(timer);
  timer = setTimeout(refresh, TYPING_MS);
}

function tick() {
  if (isWanted() && !document.hidden) refresh();
}

function show(page, answer) {
  if (answer.redirected) history.replaceState(null, "", new URL(answer.url).pathname);
  const update = (steady) => {
    byId("stale").hidden = true;
    return morph(byId("content"), page.getElementById("content"), steady);
  };
  followingOutput(() => keepingAim(update));
  morph(byId("sections"), page.getElementById("sections"), false);
  document.title = page.title;
  updatedAt = new Date();
  setHealth("well");
}

function warn(reason, ...more) {
  setHealth("away");
  if ("away" in byId("content").dataset && !more.length) return; // The page itself says what is wrong.
  const zone = byId("times").value === "viewer" ? {} : { timeZone: "UTC" };
  const since = updatedAt.toLocaleTimeString("en-GB", { ...zone, timeZoneName: "short" });
  const text = `Not updated since ${since}. ${reason}`;
  keepingAim(() => {
    if (byId("stale").firstChild?.data !== text) byId("stale").replaceChildren(text, ...more);
    byId("stale").hidden = false;
  });
}

export function start() {
  document.addEventListener("visibilitychange", tick);
  live.addEventListener("click", () => {
    live.setAttribute("aria-pressed", String(!isWanted()));
    setHealth(health);
    tick();
  });
  setHealth(health);
  timer = setTimeout(tick, REFRESH_MS);
}
