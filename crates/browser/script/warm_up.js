// Walks a new page once while the model thinks. The first walk of a document takes twice as long as later ones.

import { outline } from "./outline.js";
import { shadowRoots } from "./shadows.js";

/** A script makes its next call sooner than this, and pays nothing. */
const WARM_UP_DELAY_MS = 20;
const MAX_WARM_UP_LINES = 400;

let plannedWarmUp = new AbortController();
let isWarm = false;

/** Nothing of it is kept, so a snapshot still shows the page as it is then. */
function warmUp() {
  isWarm = true;
  const reachedEnd = document.documentElement && outline(document.documentElement).drop(MAX_WARM_UP_LINES).next().done;
  if (reachedEnd) shadowRoots(document);
}

/** @param {boolean} isResting Whether the server has just seen the page come to rest. */
export function planWarmUp(isResting) {
  plannedWarmUp.abort();
  if (!isResting || isWarm) return;
  plannedWarmUp = new AbortController();
  // A timer would be taken for one of the page's, and waited for.
  scheduler
    .postTask(warmUp, { priority: "background", delay: WARM_UP_DELAY_MS, signal: plannedWarmUp.signal })
    .catch(() => {});
}
