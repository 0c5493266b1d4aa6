// Makes sure that a click reaches the element that was aimed at or nothing, and says which it was.

import { boxOf, holds, isDisabled, isVisible, listen, shadowOf, tagOf, withhold } from "./dom.js";
import { describe } from "./roles.js";

/** @typedef {{x: number, y: number}} Point */

/**
 * - `missed`: the press would have landed elsewhere, and was withheld.
 * - `displaced`: the press took the focus from a field, whose answer moved or disabled the element.
 * - `fled`: the element moved away or was disabled between the press and the release.
 * - `reacted`: the press removed or covered it, as when a menu opens.
 * - `halved`: the first click of two landed, and the second was withheld.
 * @typedef {"none" | "pressed" | "hit" | "missed" | "displaced" | "fled" | "reacted" | "halved"} Verdict
 */

/**
 * The click that is on its way. With no `element`, it is meant for a frame inside this document.
 * @type {{element?: Element, description?: string, verdict: Verdict, hasBlurred: boolean, until: number} | undefined}
 */
let expected;

const POINTER_EVENTS = "pointerdown mousedown pointerup mouseup click dblclick auxclick contextmenu focusout";
listen(POINTER_EVENTS, judge);

/** @param {Point} point */
export function elementAt({ x, y }) {
  let element = document.elementFromPoint(x, y);
  for (let shadow; element && (shadow = shadowOf(element));) {
    // Over slotted text the answer is the host again, and the element that draws the text comes next.
    const [first, second] = shadow.elementsFromPoint(x, y);
    const inner = first === element ? second : first;
    if (!inner || inner === element || !holds(element, inner)) break;
    element = inner;
  }
  return element;
}

/** @param {Event} event */
function judge(event) {
  if (!expected || !event.isTrusted || performance.now() > expected.until) return;
  if (!(event instanceof MouseEvent)) {
    expected.hasBlurred ||= event.target !== expected.element;
    return;
  }
  const point = { x: event.clientX, y: event.clientY };
  const { element, verdict } = expected;
  if (verdict === "none") {
    expected.verdict = element && holds(element, elementAt(point)) && !isDisabled(element) ? "pressed" : "missed";
  } else if (element && verdict === "pressed" && event.type === "pointerup") {
    expected.verdict = judgeRelease(element, point, expected.hasBlurred);
  } else if (element && event.type === "pointerdown" && /hit|reacted/.test(verdict)) {
    // The first click may have had the element drawn anew.
    const under = elementAt(point);
    if (!under || !(holds(element, under) || describe(under) === expected.description)) expected.verdict = "halved";
  }
  if (/missed|displaced|fled|halved/.test(expected.verdict)) withhold(event);
}

/**
 * @param {Element} element
 * @param {Point} point
 * @param {boolean} hasBlurred
 * @returns {Verdict}
 */
function judgeRelease(element, point, hasBlurred) {
  const isUnder = holds(element, elementAt(point));
  if (isUnder && !isDisabled(element)) return "hit";
  const { left, right, top, bottom } = boxOf(element);
  const isInPlace = point.x >= left && point.x <= right && point.y >= top && point.y <= bottom;
  if (!isUnder && (isInPlace || !isVisible(element))) return "reacted";
  return hasBlurred ? "displaced" : "fled";
}

/**
 * @param {Element} [element]
 * @param {Point} [point]
 */
export function expect(element, point) {
  listen(POINTER_EVENTS, judge);
  const under = point && elementAt(point);
  const description = under ? describe(under) : undefined;
  expected = { element, description, verdict: "none", hasBlurred: false, until: performance.now() + 5000 };
}

/** @returns {Verdict | undefined} */
export function takeVerdict() {
  const [verdict, element] = [expected?.verdict, expected?.element];
  expected = undefined;
  // The list of a select takes the release.
  return verdict === "pressed" && element && tagOf(element) === "select" ? "hit" : verdict;
}

/** @type {Set<string>} */
const dragSteps = new Set();
const noteDragStep = (/** @type {Event} */ event) => dragSteps.add(event.type);

/** @returns {string[]} Which of `dragstart` and `drop` the page has had since it was last asked. */
export function takeDragSteps() {
  listen("dragstart drop", noteDragStep);
  const steps = [...dragSteps];
  dragSteps.clear();
  return steps;
}
