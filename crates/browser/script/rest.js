// Waits for the work that a page has queued. It waits for an animation frame only when the page needs one.

import { peekAppearances } from "./appearances.js";
import { truncate } from "./dom.js";

/** @import { Appearances } from "./appearances.js" */

/** A busy machine draws a tab late. A frame that is out of view is not drawn at all, so it is given less time. */
const FRAME_TIMEOUT_MS = window === top ? 500 : 100;
const IDLE_TIMEOUT_MS = 100;

/**
 * Resolves after the next frame and the tasks that it queues, or after a short time if no frame is drawn.
 * @returns {Promise<void>}
 */
export function nextFrame() {
  return new Promise((resolve) => {
    // A message gets through where timers do not, in a document that may not run scripts.
    const afterTasks = () => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => resolve();
      port2.postMessage(null);
    };
    requestAnimationFrame(afterTasks);
    AbortSignal.timeout(FRAME_TIMEOUT_MS).addEventListener("abort", afterTasks);
  });
}

/**
 * Resolves once no other task is ready to run, or after a short time.
 * @returns {Promise<unknown>}
 */
function waitForIdle() {
  const signal = AbortSignal.timeout(IDLE_TIMEOUT_MS);
  // The task is rejected at the timeout, which only means that the page is still busy.
  return scheduler.postTask(() => {}, { priority: "background", signal }).catch(() => {});
}

/**
 * Takes the next frame callback id and the next timer id, and returns their sum. All worlds of a document share these
 * two counters, so a sum that has grown by more than two shows that the page has scheduled something.
 * @returns {number}
 */
function sampleCallbackIds() {
  const frame = requestAnimationFrame(() => {});
  const timer = setTimeout(() => {}, 1000);
  cancelAnimationFrame(frame);
  clearTimeout(timer);
  return frame + timer;
}

let lastIdSum = 0;
let isFrameOwed = false;
let isDownloadComing = false;

// A link to a blob starts a download with no request for the server to see.
navigation.addEventListener("navigate", (event) => (isDownloadComing ||= event.downloadRequest !== null));

/**
 * Makes the next `catchUp` wait for a frame. A page hears of a scroll, and of what it brings into view, only at the
 * next frame.
 */
export function oweFrame() {
  isFrameOwed = true;
}

/**
 * Tells whether the page has set no timer, asked for no frame and had no scroll since it last caught up.
 * @returns {boolean}
 */
export function isStill() {
  const idSum = sampleCallbackIds();
  isFrameOwed ||= idSum - lastIdSum > 2;
  lastIdSum = idSum;
  return !isFrameOwed;
}

/**
 * Lets the page do what it has queued. That takes a frame only if the page has set a timer or asked for a frame.
 * @returns {Promise<void>}
 */
export async function catchUp() {
  await waitForIdle();
  if (isStill()) return;
  isFrameOwed = false;
  await nextFrame();
  lastIdSum = sampleCallbackIds();
}

/** @type {() => string} */
export const title = () => truncate(document.title, 300);

/** @typedef {{hasChanged: boolean, isDownloadComing: boolean, appearances: Appearances | null, title: string}} Rest */

/**
 * Lets the page catch up, and reports whether it changed meanwhile and what has appeared.
 * @returns {Promise<Rest>}
 */
export async function rest() {
  let hasChanged = false;
  const observer = new MutationObserver(() => (hasChanged = true));
  observer.observe(document, { subtree: true, childList: true, characterData: true });
  await catchUp();
  observer.disconnect();
  return reportRest(hasChanged);
}

/**
 * Reports on a page that has caught up.
 * @param {boolean} hasChanged
 * @returns {Rest}
 */
export function reportRest(hasChanged) {
  const outcome = { hasChanged, isDownloadComing, appearances: peekAppearances(), title: title() };
  isDownloadComing = false;
  return outcome;
}
