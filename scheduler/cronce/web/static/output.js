// Keeps the newest line of a run's output in sight, until the reader scrolls away from it.

import { byId } from "./page.js";

const NEAR = 24;

let following = true;
let lastTop = 0;

const isAtEnd = (output) => output.scrollHeight - output.scrollTop - output.clientHeight < NEAR;
const endIsInSight = (part) => part.getBoundingClientRect().bottom < innerHeight + NEAR;

function scrollToEnd() {
  const output = byId("output");
  output?.scrollTo(0, output.scrollHeight);
  lastTop = output?.scrollTop ?? 0;
}

export function followingOutput(update) {
  const part = byId("follow")?.closest("section");
  const wasInSight = part && endIsInSight(part);
  update();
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

scrollToEnd();
