// Tells whether the pointer has reached this document since the server aimed at it.

import { addCaptureListeners } from "./dom.js";
import { nextFrame } from "./rest.js";

/** A layout is committed in one frame, handed over in the next, and drawn in the third. */
const FRAMES_UNTIL_DRAWN = 3;

let hasArrived = false;

/** @param {Event} event */
function noteArrival(event) {
  hasArrived ||= event.isTrusted;
}

// A listener that is added now comes before any of the page's, which could stop the event.
addCaptureListeners("pointermove", noteArrival);

/**
 * Forgets the moves so far. A frame or a plug-in takes the moves over it, so they cannot be awaited here.
 * @param {Element | null} target What lies at the point that was aimed at.
 */
export function expectPointer(target) {
  addCaptureListeners("pointermove", noteArrival);
  hasArrived = [HTMLIFrameElement, HTMLFrameElement, HTMLObjectElement, HTMLEmbedElement].some(
    (kind) => target instanceof kind,
  );
}

/** @type {() => boolean} */
export const hasPointerArrived = () => hasArrived;

/**
 * Waits until Chromium has drawn the layout as it is now.
 * @returns {Promise<void>}
 */
export async function waitUntilDrawn() {
  for (let frame = 0; frame < FRAMES_UNTIL_DRAWN; frame++) await nextFrame();
}
