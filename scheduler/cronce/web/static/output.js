// Keeps the newest line of a run's output in sight, until the reader scrolls away from it.

import { byId } from "./page.js";

const NEAR = 24;

let following = true;
let lastTop = 0;

const isAtEnd = (output) => output.scrollHeight - output.scrollTop - output.clientHeight < NEAR;
const endIsInSight = (part) => part.getBoundingClientRect().bottom < innerHeight + NEAR;

/** The box ends within the first screen, if that leaves it a fair height. */
function fit() {
  const top = byId("output")?.getBoundingClientRect().top + scrollY;
  if (top) document.documentElement.style.setProperty("--room", `${innerHeight - top - 16}px`);
}

function scrollToEnd() {
  const output = byId("output");
  output?.scrollTo(0, output.scrollHeight);
  lastTop = output?.scrollTop ?? 0;
}

export function followingOutput(update) {
  const part = byId("follow")?.closest("section");
  const wasInSight = part && endIsInSight(part);
  update();
  fit();
  if (!following) return;
  scrollToEnd();
  // The box grows at first, and would push its end off the screen.
  if (wasInSight && !endIsInSight(part)) part.scrollIntoView({ block: "end" });
}

document.addEventListener("scroll", ({ target }) => {
  if (target.id !== "output" || target.scrollTop === lastTop) return;
  [following, lastTop] = [isAtEnd(target), target.scrollTop];
  if (byId("follow")) byId("follow").checked = following;
}, true);
document.addEventListener("change", ({ target }) => {
  if (target.id === "follow" && (following = target.checked)) scrollToEnd();
});

fit();
scrollToEnd();
if (byId("follow") && byId("output") && !endIsInSight(byId("output"))) byId("output").scrollIntoView({ block: "end" });
