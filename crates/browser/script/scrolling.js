// Scrolls the page, or the part of it that scrolls.

import { Fault, boxOf, domProperty, queryAll, selfAndAncestors } from "./dom.js";
import { place } from "./pointer.js";
import { oweFrame } from "./rest.js";
import { describe } from "./roles.js";
import { shadowRoots } from "./shadows.js";
import { findOne } from "./targets.js";

/** @import { Target } from "./targets.js" */

/** @type {() => Element} */
const pageScroller = () => document.scrollingElement ?? document.documentElement;

/**
 * Returns how many pixels the element can scroll along one axis.
 * @param {Element} element
 * @param {boolean} isSideways
 * @returns {number}
 */
function scrollRange(element, isSideways) {
  return isSideways
    ? domProperty(element, "scrollWidth") - domProperty(element, "clientWidth")
    : domProperty(element, "scrollHeight") - domProperty(element, "clientHeight");
}

/**
 * Returns the nearest scrollable element around the target. Without a target, it returns the page or, where the page
 * does not scroll, as in most applications, the largest pane that does.
 * @param {Target} target
 * @param {boolean} isSideways
 * @returns {Element}
 */
function scrollerFor(target, isSideways) {
  const isScrollable = (/** @type {Element} */ element) =>
    scrollRange(element, isSideways) > 1 &&
    /auto|scroll/.test(getComputedStyle(element)[isSideways ? "overflowX" : "overflowY"]);
  if (target.ref || target.selector) return selfAndAncestors(findOne(target)).find(isScrollable) ?? pageScroller();
  if (scrollRange(pageScroller(), isSideways) > 1) return pageScroller();
  const area = (/** @type {Element} */ element) => boxOf(element).width * boxOf(element).height;
  const panes = [document, ...shadowRoots(document)].flatMap((root) => queryAll(root, "*").filter(isScrollable));
  return panes.sort((a, b) => area(b) - area(a))[0] ?? pageScroller();
}

/**
 * Scrolls in a direction, or else scrolls the target into view, and says what was done.
 * @param {{target: Target, direction?: string, amount?: number}} request
 * @returns {Promise<string>}
 */
export async function scroll({ target, direction, amount }) {
  if (!direction) return `Scrolled ${(await place(target)).description} into view.`;
  const isSideways = /left|right/.test(direction);
  const scroller = scrollerFor(target, isSideways);
  const range = scrollRange(scroller, isSideways);
  if (range <= 1) throw new Fault("Nothing there scrolls that way: all of it is in view.");
  const position = () => Math.round(domProperty(scroller, isSideways ? "scrollLeft" : "scrollTop"));
  const step = amount ?? 0.85 * domProperty(scroller, isSideways ? "clientWidth" : "clientHeight");
  const length = /top|bottom/.test(direction) ? range : step;
  const distance = length * (/up|left|top/.test(direction) ? -1 : 1);
  const before = position();
  Reflect.apply(Element.prototype.scrollBy, scroller, [
    { [isSideways ? "left" : "top"]: distance, behavior: "instant" },
  ]);
  oweFrame();
  const scrollerName = scroller === pageScroller() ? "the page" : describe(scroller);
  const positionText = `${position()} of ${range} pixels`;
  return position() === before
    ? `Did not move: ${scrollerName} is at that end, ${positionText}.`
    : `Scrolled ${scrollerName} to ${positionText}.`;
}
