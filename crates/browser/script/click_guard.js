// Makes sure that a click reaches either the element that was aimed at or nothing, and reports which happened.

import {
  addCaptureListeners,
  boxOf,
  cancelEvent,
  containsDeep,
  isDisabled,
  isVisible,
  shadowRootOf,
  tagOf,
} from "./dom.js";
import { describe } from "./roles.js";

/** @typedef {{x: number, y: number}} Point */

/**
 * Says what became of a click.
 * - `none`: no press has arrived.
 * - `pressed`: the press landed on the element, and the release has not arrived.
 * - `hit`: the press and the release both landed on the element.
 * - `missed`: the press would have landed elsewhere, and was cancelled.
 * - `displaced`: the press took the focus from a field, whose handler moved or disabled the element.
 * - `fled`: the element moved away or was disabled between the press and the release.
 * - `reacted`: the press removed or covered it, as when a menu opens.
 * - `halved`: the first click of two landed, and the second was cancelled.
 * @typedef {"none" | "pressed" | "hit" | "missed" | "displaced" | "fled" | "reacted" | "halved"} ClickVerdict
 */

/**
 * Describes the click that the server is about to send. Without `element`, it is meant for a frame in this document.
 * @typedef {object} PendingClick
 * @property {Element} [element]
 * @property {string} [description] The description of what lay at the point when the server aimed.
 * @property {ClickVerdict} verdict
 * @property {boolean} hasBlurred Whether the press took the focus from another element.
 * @property {number} deadline
 */

/** @type {PendingClick | undefined} */
let pendingClick;

const CLICK_GUARD_TIMEOUT_MS = 5000;
const POINTER_EVENTS = "pointerdown mousedown pointerup mouseup click dblclick auxclick contextmenu focusout";
addCaptureListeners(POINTER_EVENTS, guardPointerEvent);

/**
 * Returns the topmost element at a point, looking into shadow roots.
 * @param {Point} point
 * @returns {Element | null}
 */
export function elementAt({ x, y }) {
  let element = document.elementFromPoint(x, y);
  for (let shadow; element && (shadow = shadowRootOf(element));) {
    // Over slotted text the answer is the host again, and the element that draws the text comes next.
    const [first, second] = shadow.elementsFromPoint(x, y);
    const inner = first === element ? second : first;
    if (!inner || inner === element || !containsDeep(element, inner)) break;
    element = inner;
  }
  return element;
}

/**
 * Updates the pending click's verdict, and cancels the event if the click has gone astray.
 * @param {Event} event
 */
function guardPointerEvent(event) {
  if (!pendingClick || !event.isTrusted || performance.now() > pendingClick.deadline) return;
  if (!(event instanceof MouseEvent)) {
    pendingClick.hasBlurred ||= event.target !== pendingClick.element;
    return;
  }
  const point = { x: event.clientX, y: event.clientY };
  const { element, verdict } = pendingClick;
  if (verdict === "none") {
    pendingClick.verdict =
      element && containsDeep(element, elementAt(point)) && !isDisabled(element) ? "pressed" : "missed";
  } else if (element && verdict === "pressed" && event.type === "pointerup") {
    pendingClick.verdict = verdictAtRelease(element, point, pendingClick.hasBlurred);
  } else if (element && event.type === "pointerdown" && /hit|reacted/.test(verdict)) {
    // The first click may have made the page replace the element with an equal one.
    const hit = elementAt(point);
    if (!hit || !(containsDeep(element, hit) || describe(hit) === pendingClick.description)) {
      pendingClick.verdict = "halved";
    }
  }
  if (/missed|displaced|fled|halved/.test(pendingClick.verdict)) cancelEvent(event);
}

/**
 * Decides what became of a click whose press landed on the element.
 * @param {Element} element
 * @param {Point} point
 * @param {boolean} hasBlurred Whether the press took the focus from another element.
 * @returns {ClickVerdict}
 */
function verdictAtRelease(element, point, hasBlurred) {
  const isUnderPointer = containsDeep(element, elementAt(point));
  if (isUnderPointer && !isDisabled(element)) return "hit";
  const { left, right, top, bottom } = boxOf(element);
  const isInPlace = point.x >= left && point.x <= right && point.y >= top && point.y <= bottom;
  if (!isUnderPointer && (isInPlace || !isVisible(element))) return "reacted";
  return hasBlurred ? "displaced" : "fled";
}

/**
 * Arms the guard for the next click. Without an element, the click is meant for a child frame.
 * @param {Element} [element]
 * @param {Point} [point]
 */
export function expectClick(element, point) {
  addCaptureListeners(POINTER_EVENTS, guardPointerEvent);
  const hit = point && elementAt(point);
  const description = hit ? describe(hit) : undefined;
  pendingClick = {
    element,
    description,
    verdict: "none",
    hasBlurred: false,
    deadline: performance.now() + CLICK_GUARD_TIMEOUT_MS,
  };
}

/**
 * Disarms the guard, and returns what became of the click.
 * @returns {ClickVerdict | undefined}
 */
export function takeVerdict() {
  const verdict = pendingClick?.verdict;
  const element = pendingClick?.element;
  pendingClick = undefined;
  // A select opens its list on the press, and that list takes the release.
  return verdict === "pressed" && element && tagOf(element) === "select" ? "hit" : verdict;
}

/** @type {Set<string>} */
const dragSteps = new Set();
const recordDragStep = (/** @type {Event} */ event) => dragSteps.add(event.type);

/**
 * Returns which of `dragstart` and `drop` the page has received since the last call.
 * @returns {string[]}
 */
export function takeDragSteps() {
  addCaptureListeners("dragstart drop", recordDragStep);
  const steps = [...dragSteps];
  dragSteps.clear();
  return steps;
}
