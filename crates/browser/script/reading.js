// Answers the small queries of the tools that only read a page.

import { collapseWhitespace, isVisible, matches, selfAndAncestors, tagOf, truncate } from "./dom.js";
import { describe } from "./roles.js";
import { maskedAttribute } from "./secrets.js";
import { findAll, findOne, refOf, selectAll } from "./targets.js";
import { textOf } from "./text.js";

/** @import { Target } from "./targets.js" */

/**
 * Lists the requested range of a selector's matches, each with its ref, text and attributes.
 * @param {{selector: string, attributes: string[], offset: number, limit: number}} request
 * @returns {{total: number, items: object[]}}
 */
export function readElements({ selector, attributes, offset, limit }) {
  const found = selectAll(selector);
  /** @type {(element: Element, name: string) => string | null} */
  const readAttribute = (element, name) => {
    const value = maskedAttribute(element, name);
    return value && truncate(value, 2000);
  };
  const items = found.slice(offset, offset + limit).map((element) => ({
    ref: refOf(element),
    tag: tagOf(element),
    text: truncate(collapseWhitespace(textOf(element)), 500),
    visible: isVisible(element),
    attributes: Object.fromEntries(attributes.map((name) => [name, readAttribute(element, name)])),
  }));
  return { total: found.length, items };
}

/**
 * Describes the first matches of an ambiguous target, one on each line, so that the model can pick a ref.
 * @param {Target} target
 * @returns {string}
 */
export function listMatches(target) {
  const describeMatch = (/** @type {Element} */ element) => {
    const row = selfAndAncestors(element)
      .drop(1)
      .find((ancestor) => matches(ancestor, "tr, li, article, form, dialog"));
    const remarks = [row && `in ${describe(row)}`, !isVisible(element) && "(hidden)"].filter(Boolean);
    return [describe(element), `[ref=${refOf(element)}]`, ...remarks].join(" ");
  };
  return findAll(target).slice(0, 10).map(describeMatch).join("\n");
}

/**
 * Returns the role and the name of the target.
 * @param {Target} target
 * @returns {string}
 */
export function describeTarget(target) {
  return describe(findOne(target));
}

/**
 * Tells whether any match of the selector is visible.
 * @param {{selector: string}} request
 * @returns {boolean}
 */
export function showsElement({ selector }) {
  return selectAll(selector).some(isVisible);
}

/**
 * Returns the size of the window, the size of the page and the scroll position, in pixels.
 * @returns {Record<string, number>}
 */
export function measurePage() {
  const { scrollWidth, scrollHeight } = document.scrollingElement ?? document.documentElement;
  const x = Math.round(scrollX);
  const y = Math.round(scrollY);
  return {
    width: innerWidth,
    height: innerHeight,
    page_width: scrollWidth,
    page_height: scrollHeight,
    scroll_x: x,
    scroll_y: y,
  };
}

/**
 * Tells whether Chromium knows a time zone by that name.
 * @param {string} timeZone
 * @returns {boolean}
 */
export function isTimeZone(timeZone) {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}
