// Waits for the work that a page has queued, and for no frame that nothing is waiting for.

import { peekAppearances } from "./appearances.js";
import { truncate } from "./dom.js";

/** @returns {Promise<void>} After the next frame and the tasks that it queues, or soon, if no frame is drawn. */
export function nextFrame() {
  return new Promise((resolve) => {
    // A message gets through where timers do not, in a document that may not run scripts.
    const afterTasks = () => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => resolve();
      port2.postMessage(null);
    };
    requestAnimationFrame(afterTasks);
    AbortSignal.timeout(100).addEventListener("abort", afterTasks);
  });
}

/** @returns {Promise<unknown>} Once no other task is ready to run, or soon. */
function waitForIdle() {
  return scheduler.postTask(() => {}, { priority: "background", signal: AbortSignal.timeout(100) }).catch(() => {});
}

/** Every world of a document draws its timers' and frame callbacks' ids from the same two counters. */
function sampleCallbackIds() {
  const [frame, timer] = [requestAnimationFrame(() => {}), setTimeout(() => {}, 1000)];
  cancelAnimationFrame(frame);
  clearTimeout(timer);
  return frame + timer;
}

let lastIdSum = 0;
let isFrameOwed = false;
let isDownloadComing = false;

// A link to a blob starts a download with no request for the server to see.
navigation.addEventListener("navigate", (event) => (isDownloadComing ||= event.downloadRequest !== null));

/** A page hears of a scroll, and of what it brings into view, only at the next frame. */
export function oweFrame() {
  isFrameOwed = true;
}

/** Lets the page do what it has queued. That takes a frame only if it has set a timer or asked for one. */
export async function catchUp() {
  await waitForIdle();
  const idSum = sampleCallbackIds();
  if (idSum - lastIdSum > 2 || isFrameOwed) {
    isFrameOwed = false;
    await nextFrame();
    lastIdSum = sampleCallbackIds();
  } else {
    lastIdSum = idSum;
  }
}

export const title = () => truncate(document.title, 300);

/** Catches up, and says whether the page changed meanwhile. */
export async function rest() {
  let hasChanged = false;
  const observer = new MutationObserver(() => (hasChanged = true));
  observer.observe(document, { subtree: true, childList: true, characterData: true });
  await catchUp();
  observer.disconnect();
  const outcome = { hasChanged, isDownloadComing, appearances: peekAppearances(), title: title() };
  isDownloadComing = false;
  return outcome;
}
