// Says whether something lies over the element that is to get keys, as a dialog or a banner does.

import { boxOf, containsDeep, labelsOf, matches, selfAndAncestors } from "./dom.js";
import { codeEditorAround } from "./editing.js";
import { elementAt } from "./click_guard.js";
import { bringIntoView, coveredFault, pointsOn } from "./pointer.js";

/** @import { Point } from "./click_guard.js" */

/** A field of fewer pixels than this is one that the page draws by other means. */
const MIN_DRAWN_FIELD_SIZE = 6;
/** A floating label or a drawn placeholder may reach this many pixels beyond its field. */
const DECORATION_MARGIN = 16;
const MAX_DECORATION_DEPTH = 4;

/**
 * Returns the element that a person takes for the field.
 * @param {Element} field
 * @returns {Element}
 */
function visibleProxyOf(field) {
  const isDrawn = (/** @type {Element} */ element) => {
    const { width, height, right } = boxOf(element);
    const isOnThePage = right + scrollX > 0;
    return Math.min(width, height) >= MIN_DRAWN_FIELD_SIZE && isOnThePage && getComputedStyle(element).opacity !== "0";
  };
  return codeEditorAround(field) ?? selfAndAncestors(field).find(isDrawn) ?? field;
}

/**
 * Tells whether the element under the pointer is the field, its label or its decoration, and so is not a cover.
 * @param {Element} hit The element that the pointer would meet.
 * @param {Element} field
 * @param {Element} drawn The field's visible proxy.
 * @returns {boolean}
 */
function belongsToField(hit, field, drawn) {
  if (containsDeep(field, hit) || labelsOf(field).some((label) => containsDeep(label, hit))) return true;
  if (containsDeep(hit, field) && getComputedStyle(field).pointerEvents === "none") return true;
  const ancestors = [...selfAndAncestors(hit)];
  const commonIndex = ancestors.findIndex((ancestor) => containsDeep(ancestor, drawn));
  if (ancestors.slice(0, commonIndex).some((ancestor) => getComputedStyle(ancestor).position === "fixed")) return false;
  if (ancestors[commonIndex] === drawn) return true;
  const isNear = [...selfAndAncestors(drawn).take(MAX_DECORATION_DEPTH)].includes(ancestors[commonIndex]);
  return (
    isNear &&
    !matches(ancestors[commonIndex], "html, body") &&
    fitsWithinMargin(boxOf(ancestors[commonIndex - 1] ?? hit), boxOf(drawn))
  );
}

/**
 * Tells whether `inner` reaches no more than `DECORATION_MARGIN` beyond `outer`.
 * @param {DOMRect} inner
 * @param {DOMRect} outer
 * @returns {boolean}
 */
function fitsWithinMargin(inner, outer) {
  const overhangs = [outer.left - inner.left, outer.top - inner.top, inner.right - outer.right];
  return Math.max(...overhangs, inner.bottom - outer.bottom) <= DECORATION_MARGIN;
}

/**
 * Returns a point at which a person could click the field or its label, and throws if both are covered. It returns null
 * for a field that is nowhere in the window.
 * @param {Element} field
 * @param {boolean} [mustScroll] Whether to scroll first. A frame cannot tell whether it is in view itself.
 * @returns {Point | null}
 */
export function uncoveredPointOn(field, mustScroll = false) {
  const drawn = visibleProxyOf(field);
  const isUncovered = (/** @type {Point} */ point) => {
    const hit = elementAt(point);
    return hit !== null && belongsToField(hit, field, drawn);
  };
  if (mustScroll) bringIntoView(drawn, "center");
  // A bar that sticks to the top or the bottom covers some places in the window and not others.
  for (const block of /** @type {const} */ ([undefined, "center", "end", "start"])) {
    if (block) bringIntoView(drawn, block);
    const point = pointsOn(drawn).find(isUncovered) ?? (block && labelsOf(field).flatMap(pointsOn).find(isUncovered));
    if (point) return point;
  }
  const [point] = pointsOn(drawn);
  if (point) throw coveredFault(field, point);
  return null;
}
