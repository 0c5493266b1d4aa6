// Finds where the pointer must go to reach an element.

import { watchAppearances } from "./appearances.js";
import { Fault, attribute, boxOf, holds, isDisabled, isVisible, lineage, passing, real } from "./dom.js";
import { elementAt, expect } from "./click_guard.js";
import { nextFrame, oweFrame } from "./rest.js";
import { INTERACTIVE, describe, roleOf } from "./roles.js";
import { findOne, framesByOwner, ownersByFrame } from "./targets.js";

/** @import { Point } from "./click_guard.js" */
/** @import { Target } from "./targets.js" */

/**
 * @param {string} why
 * @param {Element} element
 */
export function notYet(why, element) {
  return passing(`The element ${why}, so nothing was done.`, describe(element));
}

/** @param {Element} element */
async function beStill(element) {
  await nextFrame();
  const before = JSON.stringify(boxOf(element));
  await nextFrame();
  if (JSON.stringify(boxOf(element)) !== before) throw notYet("keeps moving", element);
}

/**
 * @param {Element} element
 * @returns {Point[]} The middle of each of its boxes that is in view, then places nearer the edges.
 */
export function pointsOn(element) {
  const contents = new Range();
  contents.selectNodeContents(element);
  // A line of a drawing has no thickness, and a link around a floating image no size.
  const own = [...Element.prototype.getClientRects.call(element)]
    .map((box) => (element instanceof SVGElement ? new DOMRect(box.x, box.y, box.width || 1, box.height || 1) : box))
    .filter((box) => box.width > 0 && box.height > 0);
  const boxes = (own.length > 0 ? own : [...contents.getClientRects()]).slice(0, 10).flatMap((box) => {
    const [left, top] = [Math.max(box.left, 0), Math.max(box.top, 0)];
    const [width, height] = [Math.min(box.right, innerWidth) - left, Math.min(box.bottom, innerHeight) - top];
    return width >= 1 && height >= 1 ? [{ left, top, width, height }] : [];
  });
  return [
    [0.5, 0.5],
    [0.5, 0.15],
    [0.5, 0.85],
    [0.15, 0.5],
    [0.85, 0.5],
  ].flatMap(([across, down]) =>
    boxes.map(({ left, top, width, height }) => ({
      x: Math.floor(left + width * across),
      y: Math.floor(top + height * down),
    })),
  );
}

/**
 * @param {Element} element
 * @param {Point} point
 * @returns {Element | undefined} A control inside the element that would take a click there.
 */
function innerControl(element, point) {
  const path = [...lineage(elementAt(point))];
  const isControl = (/** @type {Element} */ inner) => INTERACTIVE.has(roleOf(inner)) || attribute(inner, "onclick");
  return path.slice(0, path.indexOf(element)).find(isControl);
}

/**
 * @param {Element} element
 * @returns {Point | undefined} Where the pointer would hit it, and not a control of its own inside it.
 */
function openingOn(element) {
  const openings = pointsOn(element)
    .values()
    .filter((point) => holds(element, elementAt(point)));
  let first;
  for (const point of openings) {
    if (!innerControl(element, point)) return point;
    first ??= point;
  }
  return first;
}

/**
 * @param {Element} element
 * @param {Point | undefined} point
 */
export function covered(element, point) {
  const cover = point && elementAt(point);
  if (!cover) return notYet("cannot be scrolled into view", element);
  const detail = `${describe(element)} is covered by ${describe(cover)}`;
  return passing("Something covers the element, so nothing was done. Close or dismiss that first.", detail);
}

/** @param {Element} element */
function isAnimated(element) {
  return document.getAnimations().some(({ effect, playState }) => {
    return (
      playState === "running" && effect instanceof KeyframeEffect && effect.target && holds(effect.target, element)
    );
  });
}

/**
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
 * A `press` is guarded. A `use` is checked as one is, but is done by other means. A `hover` may be on what is disabled.
 * @typedef {"press" | "use" | "hover"} Purpose
 */

/**
 * @param {{target: Target, attempt: number, isInFrame: boolean, purpose: Purpose}} request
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
  if (candidates.length === 0) throw notYet("is not visible", element);
  if (purpose !== "hover" && isDisabled(element)) throw notYet("is disabled", element);

  for (const candidate of candidates) {
    // A bar that sticks to the top or the bottom covers some places in the window and not others.
    const block = /** @type {const} */ (["center", "end", "start"])[attempt % 3];
    const mustScroll = isInFrame || !openingOn(candidate);
    if (mustScroll) bringIntoView(candidate, block);
    // A virtual list answers a scroll by giving its rows other items.
    if (mustScroll) await nextFrame();
    if (attempt > 0 || isAnimated(candidate)) await beStill(candidate);
    if (findOne(target) !== element) throw notYet("was replaced", element);
    const point = openingOn(candidate);
    if (point) watchAppearances(candidate);
    if (point && purpose === "press") expect(candidate, point);
    const inner = point && candidate === element && innerControl(element, point);
    if (point) return { ...point, description: (inner ? `${describe(inner)} in ` : "") + describe(element) };
  }
  throw covered(candidates[0], pointsOn(candidates[0])[0]);
}

/**
 * @param {HTMLElement} owner
 * @returns {{left: number, top: number, scale: number}} Where its frame's page lies in this one.
 */
function windowOf(owner) {
  const [box, style] = [boxOf(owner), getComputedStyle(owner)];
  const scale = box.width / owner.offsetWidth;
  return {
    left: box.left + (owner.clientLeft + parseFloat(style.paddingLeft)) * scale,
    top: box.top + (owner.clientTop + parseFloat(style.paddingTop)) * scale,
    scale,
  };
}

/**
 * Carries a point in a frame out into this document. With no `purpose`, it may be covered.
 * @param {Point & {frame: string, purpose?: Purpose}} inner
 * @returns {Promise<Point>}
 */
export async function aimThrough({ frame, x, y, purpose }) {
  const owner = ownersByFrame.get(frame)?.deref();
  if (!(owner instanceof HTMLElement)) throw new Fault("The element's frame is gone. Call snapshot again.");
  // A scroll in another process reaches this one a frame later.
  await beStill(owner);
  const { left, top, scale } = windowOf(owner);
  const point = { x: left + x * scale, y: top + y * scale };
  if (purpose && elementAt(point) !== owner) throw covered(owner, point);
  if (purpose) watchAppearances(owner);
  if (purpose === "press") expect();
  return point;
}

/**
 * Says what lies at a point. If that is a frame, the point is given as the frame sees it.
 * @param {Point & {purpose?: Purpose}} request
 * @returns {Point & {description: string, frame?: string}}
 */
export function aimAt({ x, y, purpose }) {
  const element = elementAt({ x, y });
  if (!element) throw new Fault(`The point lies outside the window, which is ${innerWidth}x${innerHeight}.`);
  watchAppearances(element);
  const frame = framesByOwner.get(element);
  if (frame && element instanceof HTMLElement) {
    const { left, top, scale } = windowOf(element);
    if (purpose === "press") expect();
    return { x: (x - left) / scale, y: (y - top) / scale, frame, description: describe(element) };
  }
  const control = lineage(element).find((outer) => /^(a|button|label)$/.test(real(outer, "localName"))) ?? element;
  if (isDisabled(control)) throw notYet("is disabled", control);
  if (purpose === "press") expect(control, { x, y });
  return { x, y, description: describe(control) };
}

/**
 * Scrolls an element into view, and gives its box, whatever covers it.
 * @param {Target} target
 */
export async function place(target) {
  const element = findOne(target);
  if (!isVisible(element)) throw notYet("is not visible", element);
  bringIntoView(element, "nearest");
  await nextFrame();
  const { x, y, width, height } = boxOf(element);
  return { x, y, width, height, description: describe(element) };
}
