// Tells whether the pointer has reached this document since the server aimed at it.

import { addCaptureListeners } from "./dom.js";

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
