// Runs our code once on a new page while the model thinks. The first run in a document takes twice as long as the next.

import { outline } from "./outline.js";
import { rehearseAim } from "./pointer.js";
import { shadowRoots } from "./shadows.js";

/** A script makes its next call sooner than this, so it never waits for a warm-up. */
const WARM_UP_DELAY_MS = 20;
const MAX_WARM_UP_LINES = 400;
const INTERFACES_OF_ACTIONS = ["MutationRecord", "PointerEvent", "FocusEvent", "KeyboardEvent", "InputEvent"];

let plannedWarmUp = new AbortController();
let isWarm = false;

/** Walks the start of the page and discards the result, so a later snapshot still shows the page as it is then. */
function warmUp() {
  isWarm = true;
  const reachedEnd = document.documentElement && outline(document.documentElement).drop(MAX_WARM_UP_LINES).next().done;
  if (reachedEnd) shadowRoots(document);
  const control = document.querySelector("a[href], button");
  if (control) rehearseAim(control);
  // Chromium builds an interface when a world first meets it, which would be in the middle of an action.
  for (const name of INTERFACES_OF_ACTIONS) Reflect.get(globalThis, name);
}

/**
 * Cancels any planned warm-up, and plans a new one if the page is at rest and has had none.
 * @param {boolean} isResting Whether the server has just seen the page come to rest.
 */
export function planWarmUp(isResting) {
  // Without a reason, the signal would make an exception, which takes longer than many calls do.
  plannedWarmUp.abort("A call has come.");
  if (!isResting || isWarm) return;
  plannedWarmUp = new AbortController();
  // A timer would be taken for one of the page's, and waited for. A warm-up that is aborted or fails costs only speed.
  scheduler
    .postTask(warmUp, { priority: "background", delay: WARM_UP_DELAY_MS, signal: plannedWarmUp.signal })
    .catch(() => {});
}
