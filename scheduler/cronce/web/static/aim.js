// Keeps what is under the pointer the same from one update to the next.

import { byId } from "./page.js";

const AFTER_A_TOUCH_MS = 3000;
const PARKED_MS = 60000;
const TO_NOTICE_MS = 1000;
const CONTROLS = "a, button";

let pointer = null;
let shift = 0;
const swappedAt = { pointer: -Infinity, focus: -Infinity };
let sent = null;

const pointedAt = () => (pointer ? document.elementFromPoint(pointer.x, pointer.y) : null);
const actionUnderPointer = () => pointedAt()?.closest("[data-post]")?.dataset.post;
const actions = () => ({ pointer: actionUnderPointer(), focus: document.activeElement?.dataset?.post });

/** The row or the buttons that somebody is aiming at. A pointer that is parked on neither a link nor a button aims at nothing. */
function target() {
  const found = pointedAt();
  if (!found) return null;
  const patience = pointer.isTouch ? AFTER_A_TOUCH_MS : found.closest(CONTROLS) ? Infinity : PARKED_MS;
  return performance.now() - pointer.movedAt < patience ? found.closest("[data-steady] > *, [data-aim]") : null;
}

function shiftPage(by) {
  shift = by;
  document.documentElement.style.setProperty("--shift", `${by}px`);
}

/** `update` is told whether rows must keep their order, and says whether any had to. */
export function keepingAim(update) {
  const aimed = target();
  const [top, before] = [aimed?.getBoundingClientRect().top, actions()];
  byId("steadied").hidden = !update(Boolean(aimed)) || pointer?.isTouch;
  if (aimed?.isConnected) {
    // Whatever came or went above it is made up for: by scrolling, and where the page cannot, by moving it.
    const drift = () => aimed.getBoundingClientRect().top - top;
    if (Math.abs(drift()) >= 1) shiftPage(0);
    if (Math.abs(drift()) >= 1) scrollBy(0, drift());
    if (Math.abs(drift()) >= 1) shiftPage(-drift());
  } else if (shift) shiftPage(0);
  noteSwaps(before, actions());
}

function noteSwaps(before, after) {
  const changed = Object.keys(before).filter((by) => before[by] && before[by] !== after[by]);
  for (const by of changed) if (before[by] !== sent) swappedAt[by] = performance.now();
  if (changed.some((by) => before[by] === sent)) sent = null;
}

/** Whoever has pressed a toggle is not surprised when it turns. */
export function expectSwapOf(action) {
  sent = action;
}

/** Another button has only just taken the place of the one that had the "pointer" or the "focus". */
export const wasJustSwapped = (by) => performance.now() - swappedAt[by] < TO_NOTICE_MS;

export function forgetAim() {
  pointer = null;
}

for (const kind of ["pointermove", "pointerdown", "pointerover"]) {
  document.addEventListener(kind, ({ clientX: x, clientY: y, pointerType }) => {
    if (pointer?.x === x && pointer.y === y && kind !== "pointerdown") return;
    const before = actionUnderPointer();
    pointer = { x, y, movedAt: performance.now(), isTouch: pointerType === "touch" };
    if (actionUnderPointer() !== before) swappedAt.pointer = -Infinity;
  });
}
document.documentElement.addEventListener("pointerleave", ({ pointerType }) => pointerType === "touch" || forgetAim());
document.addEventListener("focusin", () => (swappedAt.focus = -Infinity));
