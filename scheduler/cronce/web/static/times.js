// The node writes all times. A cookie tells it the viewer's zone, and which zone was chosen.

import { byId, root } from "./page.js";
import { refresh } from "./refresh.js";

const A_YEAR = 365 * 86400;
const select = byId("times");
const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

function remember() {
  const value = encodeURIComponent(`${select.value}:${ownZone}`);
  document.cookie = `cronce_times=${value}; path=${root}/; max-age=${A_YEAR}; samesite=lax`;
}

export function useChosenZone() {
  if (select.dataset.shown === `${select.value}:${ownZone}`) return;
  remember();
  refresh();
}

select.addEventListener("change", () => {
  remember();
  // In place, times that were typed into a filter would come to mean another zone.
  if (document.querySelector("[type=hidden][name=timezone]")) location.reload();
  else refresh();
});
