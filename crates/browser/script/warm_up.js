// Walks a new page once while the model thinks. The first walk of a document takes twice as long as later ones.

import { outline } from "./outline.js";
import { shadowRoots } from "./shadows.js";

/** A script makes its next call sooner than this, so it never waits for a warm-up. */
const WARM_UP_DELAY_MS = 20;
const MAX_WARM_UP_LINES = 400;

let plannedWarmUp = new AbortController();
let isWarm = false;

/** Walks the start of the page and discards the result, so a later snapshot still shows the page as it is then. */
function warmUp() {
  isWarm = true;
  const reachedEnd = document.documentElement && outline(document.documentElement).drop(MAX_WARM_UP_LINES).next().done;
  if (reachedEnd) shadowRoots(document);
}

/**
 * Cancels any planned warm-up, and plans a new one if the page is at rest and has had none.
 * @param {boolean} isResting Whether the server has just seen the page come to rest.
 */
export function planWarmUp(isResting) {
  plannedWarmUp.abort();
  if (!isResting || isWarm) return;
  plannedWarmUp = new AbortController();
  // A timer would be taken for one of the page's, and waited for. A warm-up that is aborted or fails costs only speed.
  scheduler
    .postTask(warmUp, { priority: "background", delay: WARM_UP_DELAY_MS, signal: plannedWarmUp.signal })
    .catch(() => {});
}
