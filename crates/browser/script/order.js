// Puts elements in the order in which they are shown, where that is not the order of the document.

import { attribute, boxOf, flatChildrenOf, isRendered, selfAndAncestors, tagOf } from "./dom.js";

/**
 * Returns the nodes that are drawn inside the element, in the order in which a person reads them.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @returns {Node[]}
 */
export function shownChildren(element, style) {
  const nodes = flatChildrenOf(element);
  if (nodes.length < 2) return nodes;
  const elements = nodes.filter((node) => node instanceof Element);
  if (elements.length < 2) return nodes;
  if (tagOf(element) === "body" && elements.some(isBehindDialog)) {
    return [...nodes.filter((node) => !isBehindDialog(node)), ...nodes.filter(isBehindDialog)];
  }
  if (!isRearranged(elements, style) || nodes.some((node) => node instanceof Text && node.data.trim())) return nodes;
  const drawn = elements.filter((child) => isRendered(child, getComputedStyle(child)));
  // A child with no box of its own has no place to be sorted by.
  if (drawn.some((child) => getComputedStyle(child).display === "contents")) return nodes;
  const boxes = drawn.map((child) => ({ child, box: boxOf(child) }));
  const directionSign = style.direction === "rtl" ? -1 : 1;
  return boxes.sort((a, b) => compareBoxes(a.box, b.box, directionSign)).map(({ child }) => child);
}

/**
 * Tells whether a child of the body is hidden from screen readers, as a page does while a dialog is open.
 * @param {Node} node
 * @returns {boolean}
 */
function isBehindDialog(node) {
  return node instanceof Element && attribute(node, "aria-hidden") === "true";
}

/**
 * Tells whether CSS may draw the children in an order other than the document's.
 * @param {Element[]} children
 * @param {CSSStyleDeclaration} style The style of their parent.
 * @returns {boolean}
 */
function isRearranged(children, style) {
  const { display } = style;
  if (display.endsWith("flex")) {
    if (style.flexDirection.endsWith("reverse") || children.some((child) => getComputedStyle(child).order !== "0")) {
      return true;
    }
  } else if (display.endsWith("grid")) {
    const styles = children.values().map((child) => getComputedStyle(child));
    if (styles.some(({ order, gridArea }) => order !== "0" || gridArea !== "auto")) return true;
  }
  // A virtual list gives each row a position, and adds new ones at the end.
  const tag = tagOf(children[0]);
  const isPositioned = (/** @type {Element} */ child) => getComputedStyle(child).position === "absolute";
  return children.every((child) => tagOf(child) === tag && isPositioned(child));
}

/**
 * Orders two boxes from top to bottom, and in the direction of reading where they share a line.
 * @param {DOMRect} a
 * @param {DOMRect} b
 * @param {number} directionSign It is 1 where lines run from left to right, and otherwise -1.
 * @returns {number}
 */
function compareBoxes(a, b, directionSign) {
  const overlap = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
  const isOnOneLine = overlap >= Math.min(a.height, b.height) / 2;
  return isOnOneLine ? (a.left - b.left) * directionSign : a.top - b.top;
}

/**
 * Sorts elements in the order in which they are shown. Those that are not drawn come last.
 * @param {Element[]} elements
 * @returns {Element[]}
 */
export function inShownOrder(elements) {
  if (elements.length < 2) return elements;
  /** @type {Map<Element | undefined, Set<Node>>} */
  const branchesByParent = new Map();
  for (const element of elements) {
    let child = element;
    for (const parent of selfAndAncestors(element).drop(1)) {
      const known = branchesByParent.get(parent);
      branchesByParent.set(parent, (known ?? new Set()).add(child));
      if (known) break;
      child = parent;
    }
  }
  const wanted = new Set(elements);
  /** @type {Set<Element>} */
  const ordered = new Set();
  const descend = (/** @type {Element} */ element) => {
    if (wanted.has(element)) ordered.add(element);
    const branch = branchesByParent.get(element);
    if (!branch) return;
    const children = branch.size > 1 ? shownChildren(element, getComputedStyle(element)) : branch;
    for (const child of children) if (child instanceof Element && branch.has(child)) descend(child);
  };
  descend(document.documentElement);
  return [...ordered.union(wanted)];
}
