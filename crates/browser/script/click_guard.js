// Makes sure that a click reaches the element that was aimed at or nothing, and says which it was.

import {
  boxOf,
  containsDeep,
  isDisabled,
  isVisible,
  addCaptureListeners,
  shadowRootOf,
  tagOf,
  cancelEvent,
} from "./dom.js";
import { describe } from "./roles.js";

/** @typedef {{x: number, y: number}} Point */

/**
 * - `missed`: the press would have landed elsewhere, and was withheld.
 * - `displaced`: the press took the focus from a field, whose answer moved or disabled the element.
 * - `fled`: the element moved away or was disabled between the press and the release.
 * - `reacted`: the press removed or covered it, as when a menu opens.
 * - `halved`: the first click of two landed, and the second was withheld.
 * @typedef {"none" | "pressed" | "hit" | "missed" | "displaced" | "fled" | "reacted" | "halved"} ClickVerdict
 */

/**
 * The click that is on its way. With no `element`, it is meant for a frame inside this document.
 * @type {{element?: Element, description?: string, verdict: ClickVerdict, hasBlurred: boolean, deadline: number} | undefined}
 */
let pendingClick;

const POINTER_EVENTS = "pointerdown mousedown pointerup mouseup click dblclick auxclick contextmenu focusout";
addCaptureListeners(POINTER_EVENTS, guardPointerEvent);

/** @param {Point} point */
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

/** @param {Event} event */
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
    // The first click may have had the element drawn anew.
    const hit = elementAt(point);
    if (!hit || !(containsDeep(element, hit) || describe(hit) === pendingClick.description))
      pendingClick.verdict = "halved";
  }
  if (/missed|displaced|fled|halved/.test(pendingClick.verdict)) cancelEvent(event);
}

/**
 * @param {Element} element
 * @param {Point} point
 * @param {boolean} hasBlurred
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
 * @param {Element} [element]
 * @param {Point} [point]
 */
export function expectClick(element, point) {
  addCaptureListeners(POINTER_EVENTS, guardPointerEvent);
  const hit = point && elementAt(point);
  const description = hit ? describe(hit) : undefined;
  pendingClick = { element, description, verdict: "none", hasBlurred: false, deadline: performance.now() + 5000 };
}

/** @returns {ClickVerdict | undefined} */
export function takeVerdict() {
  const [verdict, element] = [pendingClick?.verdict, pendingClick?.element];
  pendingClick = undefined;
  // The list of a select takes the release.
  return verdict === "pressed" && element && tagOf(element) === "select" ? "hit" : verdict;
}

/** @type {Set<string>} */
const dragSteps = new Set();
const recordDragStep = (/** @type {Event} */ event) => dragSteps.add(event.type);

/** @returns {string[]} Which of `dragstart` and `drop` the page has had since it was last asked. */
export function takeDragSteps() {
  addCaptureListeners("dragstart drop", recordDragStep);
  const steps = [...dragSteps];
  dragSteps.clear();
  return steps;
}
