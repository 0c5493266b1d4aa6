// Finds where the pointer must go to reach an element.

import { watchAppearances } from "./appearances.js";
import { expectPointer } from "./arrival.js";
import {
  Fault,
  attribute,
  boxOf,
  containsDeep,
  domProperty,
  isDisabled,
  isVisible,
  retryableFault,
  selfAndAncestors,
} from "./dom.js";
import { elementAt, expectClick } from "./click_guard.js";
import { nextFrame, oweFrame } from "./rest.js";
import { INTERACTIVE_ROLES, describe, roleOf } from "./roles.js";
import { findOne, framesByOwner, ownersByFrame } from "./targets.js";

/** @import { Point } from "./click_guard.js" */
/** @import { Target } from "./targets.js" */

/** Lists the points to try in a box, as fractions of its width and its height. */
const POINT_FRACTIONS = [
  [0.5, 0.5],
  [0.5, 0.15],
  [0.5, 0.85],
  [0.15, 0.5],
  [0.85, 0.5],
];

/**
 * Makes the retryable fault for an element that cannot take input yet.
 * @param {string} reason The words that follow "The element".
 * @param {Element} element
 * @returns {Fault}
 */
export function notActionable(reason, element) {
  return retryableFault(`The element ${reason}, so nothing was done.`, describe(element));
}

/**
 * Throws if the element moves between two frames.
 * @param {Element} element
 * @returns {Promise<void>}
 */
async function requireStablePosition(element) {
  await nextFrame();
  const before = JSON.stringify(boxOf(element));
  await nextFrame();
  if (JSON.stringify(boxOf(element)) !== before) throw notActionable("keeps moving", element);
}

/**
 * Returns points to try: the middle of each of the element's boxes that is in view, and then points nearer the edges.
 * @param {Element} element
 * @returns {Point[]}
 */
export function pointsOn(element) {
  const contents = new Range();
  contents.selectNodeContents(element);
  // A line of a drawing has no thickness, and a link around a floating image no size.
  const ownBoxes = [...Element.prototype.getClientRects.call(element)]
    .map((box) => (element instanceof SVGElement ? new DOMRect(box.x, box.y, box.width || 1, box.height || 1) : box))
    .filter((box) => box.width > 0 && box.height > 0);
  const boxes = (ownBoxes.length > 0 ? ownBoxes : [...contents.getClientRects()]).slice(0, 10).flatMap((box) => {
    const left = Math.max(box.left, 0);
    const top = Math.max(box.top, 0);
    const width = Math.min(box.right, innerWidth) - left;
    const height = Math.min(box.bottom, innerHeight) - top;
    return width >= 1 && height >= 1 ? [{ left, top, width, height }] : [];
  });
  return POINT_FRACTIONS.flatMap(([xFraction, yFraction]) =>
    boxes.map(({ left, top, width, height }) => ({
      x: Math.floor(left + width * xFraction),
      y: Math.floor(top + height * yFraction),
    })),
  );
}

/**
 * Returns the control inside the element that would take a click at that point, if there is one.
 * @param {Element} element
 * @param {Point} point
 * @returns {Element | undefined}
 */
function innerControlAt(element, point) {
  const path = [...selfAndAncestors(elementAt(point))];
  const isControl = (/** @type {Element} */ inner) =>
    INTERACTIVE_ROLES.has(roleOf(inner)) || attribute(inner, "onclick");
  return path.slice(0, path.indexOf(element)).find(isControl);
}

/**
 * Returns a point at which the pointer would hit the element. It prefers a point where no inner control takes the
 * click.
 * @param {Element} element
 * @returns {Point | undefined}
 */
function findClickPoint(element) {
  const hitPoints = pointsOn(element)
    .values()
    .filter((point) => containsDeep(element, elementAt(point)));
  let first;
  for (const point of hitPoints) {
    if (!innerControlAt(element, point)) return point;
    first ??= point;
  }
  return first;
}

/**
 * Makes the retryable fault that names what covers the element at a point.
 * @param {Element} element
 * @param {Point | undefined} point
 * @returns {Fault}
 */
export function coveredFault(element, point) {
  const cover = point && elementAt(point);
  if (!cover) return notActionable("cannot be scrolled into view", element);
  const detail = `${describe(element)} is covered by ${describe(cover)}`;
  return retryableFault("Something covers the element, so nothing was done. Close or dismiss that first.", detail);
}

/**
 * Tells whether an animation is running on the element or on an ancestor.
 * @param {Element} element
 * @returns {boolean}
 */
function isAnimated(element) {
  return document.getAnimations().some(({ effect, playState }) => {
    return (
      playState === "running" &&
      effect instanceof KeyframeEffect &&
      effect.target &&
      containsDeep(effect.target, element)
    );
  });
}

/**
 * Scrolls the element into view at once, whatever scrolling behaviour the page has set.
 * @param {Element} element
 * @param {ScrollLogicalPosition} block
 */
export function bringIntoView(element, block) {
  Element.prototype.scrollIntoView.call(element, {
    block,
    inline: block === "nearest" ? block : "center",
    behavior: "instant",
  });
  oweFrame();
}

/**
 * Says why the server aims at an element.
 * - `press`: a click follows, and the click guard watches it.
 * - `use`: the element is checked as for a click, but is operated by other means.
 * - `hover`: the pointer only moves there, so the element may be disabled.
 * @typedef {"press" | "use" | "hover"} PointerPurpose
 */

/**
 * Scrolls the target into view, and returns a point at which the pointer hits it. For a press, it arms the click guard.
 * @param {{target: Target, attempt: number, isInFrame: boolean, purpose: PointerPurpose}} request
 * @returns {Promise<Point & {description: string}>}
 */
export async function aim({ target, attempt, isInFrame, purpose }) {
  const element = findOne(target);
  // A styled checkbox is hidden or lies under its label, and a person clicks the label.
  const labels =
    element instanceof HTMLInputElement && /^(checkbox|radio|file)$/.test(element.type) ? element.labels : null;
  const candidates = [element, ...(labels ?? [])].filter(isVisible);
  const list = element instanceof HTMLOptionElement ? element.closest("select") : null;
  if (candidates.length === 0 && list) {
    const message = "An option of a closed list cannot be clicked. Call select_option on the list.";
    throw new Fault(message, { detail: describe(list) });
  }
  if (candidates.length === 0) throw notActionable("is not visible", element);
  if (purpose !== "hover" && isDisabled(element)) throw notActionable("is disabled", element);

  for (const candidate of candidates) {
    // A bar that sticks to the top or the bottom covers some places in the window and not others.
    const block = /** @type {const} */ (["center", "end", "start"])[attempt % 3];
    const pointInView = isInFrame ? undefined : findClickPoint(candidate);
    if (!pointInView) {
      bringIntoView(candidate, block);
      // A virtual list answers a scroll by giving its rows other items.
      await nextFrame();
    }
    const mayMove = attempt > 0 || isAnimated(candidate);
    if (mayMove) await requireStablePosition(candidate);
    // If nothing was waited for, the page has had no turn in which to change.
    const hasWaited = !pointInView || mayMove;
    if (hasWaited && findOne(target) !== element) throw notActionable("was replaced", element);
    const point = hasWaited ? findClickPoint(candidate) : pointInView;
    if (!point) continue;
    watchAppearances(candidate);
    expectPointer(elementAt(point));
    if (purpose === "press") expectClick(candidate, point);
    const inner = candidate === element && innerControlAt(element, point);
    return { ...point, description: (inner ? `${describe(inner)} in ` : "") + describe(element) };
  }
  throw coveredFault(candidates[0], pointsOn(candidates[0])[0]);
}

/**
 * Runs the checks of `aim` on an element, and changes nothing.
 * @param {Element} element
 */
export function rehearseAim(element) {
  if (isVisible(element) && !isDisabled(element) && !isAnimated(element)) findClickPoint(element);
  describe(element);
}

/**
 * Returns where a frame's viewport lies in this document.
 * @param {HTMLElement} owner The frame's element.
 * @returns {{left: number, top: number, scale: number}}
 */
function frameViewportOf(owner) {
  const box = boxOf(owner);
  const style = getComputedStyle(owner);
  const scale = box.width / owner.offsetWidth;
  return {
    left: box.left + (owner.clientLeft + parseFloat(style.paddingLeft)) * scale,
    top: box.top + (owner.clientTop + parseFloat(style.paddingTop)) * scale,
    scale,
  };
}

/**
 * Converts a point in a child frame to a point in this document. Without a `purpose`, the point may be covered.
 * @param {Point & {frame: string, purpose?: PointerPurpose}} inner
 * @returns {Promise<Point>}
 */
export async function aimThrough({ frame, x, y, purpose }) {
  const owner = ownersByFrame.get(frame)?.deref();
  if (!(owner instanceof HTMLElement)) throw new Fault("The element's frame is gone. Call snapshot again.");
  // A scroll in another process reaches this one a frame later.
  await requireStablePosition(owner);
  const { left, top, scale } = frameViewportOf(owner);
  const point = { x: left + x * scale, y: top + y * scale };
  if (purpose && elementAt(point) !== owner) throw coveredFault(owner, point);
  if (purpose) watchAppearances(owner);
  if (purpose === "press") expectClick();
  return point;
}

/**
 * Describes what lies at a point. If that is a frame, the point is returned in the frame's own coordinates.
 * @param {Point & {purpose?: PointerPurpose}} request
 * @returns {Point & {description: string, frame?: string}}
 */
export function aimAt({ x, y, purpose }) {
  const element = elementAt({ x, y });
  if (!element) throw new Fault(`The point lies outside the window, which is ${innerWidth}x${innerHeight}.`);
  watchAppearances(element);
  const frame = framesByOwner.get(element);
  if (frame && element instanceof HTMLElement) {
    const { left, top, scale } = frameViewportOf(element);
    if (purpose === "press") expectClick();
    return { x: (x - left) / scale, y: (y - top) / scale, frame, description: describe(element) };
  }
  const control =
    selfAndAncestors(element).find((ancestor) => /^(a|button|label)$/.test(domProperty(ancestor, "localName"))) ??
    element;
  if (isDisabled(control)) throw notActionable("is disabled", control);
  expectPointer(element);
  if (purpose === "press") expectClick(control, { x, y });
  return { x, y, description: describe(control) };
}

/**
 * Scrolls an element into view and returns its box, even if something covers it.
 * @param {Target} target
 * @returns {Promise<Point & {width: number, height: number, description: string}>}
 */
export async function place(target) {
  const element = findOne(target);
  if (!isVisible(element)) throw notActionable("is not visible", element);
  bringIntoView(element, "nearest");
  await nextFrame();
  const { x, y, width, height } = boxOf(element);
  return { x, y, width, height, description: describe(element) };
}
