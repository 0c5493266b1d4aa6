// Decides what an element is in the outline: a control, something else that a person can click, or neither.

import {
  boxOf,
  collapseWhitespace,
  domProperty,
  flatChildrenOf,
  isDisabled,
  isVisible,
  matches,
  queryAll,
  shadowRootOf,
  tagOf,
} from "./dom.js";
import { listensForClicks } from "./probes.js";
import { INTERACTIVE_ROLES, ROLES_NAMED_BY_TEXT, labelOf, nameTextOf, roleOf } from "./roles.js";
import { CELLS, tableForChildren } from "./tables.js";

/** @import { Group } from "./groups.js" */
/** @import { WalkContext } from "./outline.js" */

export const CLICK_OR_DRAG_ATTRIBUTES = "[onclick], [draggable=true], li[aria-haspopup]:not([aria-haspopup=false])";
/** A listener on an element with any other role, such as a dialog or a form, serves the elements inside it. */
const CLICK_TARGET_ROLES = new Set(["", "article", "heading", "img", "listitem", "row"]);
/** If controls cover this share of an element, a person who clicks it clicks one of them. */
const FILLED_SHARE = 0.8;
const FILLABLE_FIELDS = "input:not([type=hidden], [type=submit]), select, textarea, [contenteditable]";
const LISTS = "ul, ol, table, thead, tbody, [role=list], [role=table], [role=rowgroup]";

/**
 * Decides an element's role, whether it can be clicked, and the context that its children inherit.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {Group} group
 * @param {WalkContext} parentContext
 * @param {boolean} isSpecial Whether it matches the outline's `SPECIAL_ELEMENTS`.
 * @param {string | undefined} tableRole The role that its place in a table gives it.
 * @returns {{role: string, subject: Element, isClickable: boolean, context: WalkContext}}
 */
export function classify(element, style, group, parentContext, isSpecial, tableRole) {
  const { cursor } = style;
  const isDrawn = style.visibility === "visible";
  const control = element instanceof HTMLLabelElement ? element.control : null;
  // The label of a hidden checkbox stands in for that checkbox.
  const isProxyLabel = control && matches(control, "[type=checkbox], [type=radio]") && !isVisible(control);
  const subject = isProxyLabel ? control : element;
  let role = isDrawn ? (tableRole ?? roleOf(subject)) : "";
  // A component and the native control in its shadow root are one thing.
  if (role === group.role && ROLES_NAMED_BY_TEXT.has(role) && shadowRootOf(group.element)?.contains(element)) role = "";

  const mayBeClicked = isDrawn && !control && !INTERACTIVE_ROLES.has(role);
  const hasPointer =
    (cursor === "pointer" || cursor === "move" || cursor === "grab") && cursor !== parentContext.cursor;
  const looksClickable =
    mayBeClicked &&
    !parentContext.isInControl &&
    (hasPointer || (isSpecial && matches(element, CLICK_OR_DRAG_ATTRIBUTES)));
  const mayListen = mayBeClicked && !cursor.endsWith("resize") && !isPartOfControl(element, role, group, parentContext);
  const listenerTarget = mayListen ? listenerTargetOf(element, role, parentContext.isDelegating) : undefined;
  const isTarget = listenerTarget === "itself" || (looksClickable && !matches(element, "html, body"));
  const isClickable = isTarget && (role !== "" || !(onlyWrapsControl(element) || isFilledWithControls(element)));
  if (isClickable && !role) {
    const isDraggable = cursor !== "pointer" && (hasPointer || matches(element, "[draggable=true]"));
    role = isDraggable && !matches(element, "[onclick]") ? "draggable" : "clickable";
  }
  // A form that has no fields is how a page makes a button, so it needs no line.
  if (role === "form" && !isClickable && !labelOf(element) && !matches(element, `:has(${FILLABLE_FIELDS})`)) role = "";

  const isControl = INTERACTIVE_ROLES.has(role) && role !== "draggable" && (role !== "clickable" || looksClickable);
  const context = {
    cursor,
    isInControl: parentContext.isInControl || isControl,
    isMuted:
      (parentContext.isMuted && !INTERACTIVE_ROLES.has(role)) ||
      (control !== null && !isProxyLabel && group.role !== "heading" && isNameOfControl(element, control)),
    isDelegating: listenerTarget === "items",
    table: isSpecial ? tableForChildren(element, parentContext.table) : parentContext.table,
    walk: parentContext.walk,
  };
  return { role, subject, isClickable, context };
}

/**
 * Tells whether a ref for the element would add nothing to the refs around it or inside it.
 * @param {Element} element
 * @param {string} role
 * @param {Group} group
 * @param {WalkContext} parentContext
 * @returns {boolean}
 */
function isPartOfControl(element, role, group, parentContext) {
  if (role === "row") return parentContext.table?.isGrid === true && matches(element, `:has(${CELLS})`);
  if (!parentContext.isInControl) return false;
  const hasSameText = () =>
    domProperty(element, "textContent").trim() === domProperty(group.element, "textContent").trim();
  return /^(button|link|checkbox|radio|switch|option)$/.test(group.role) || hasSameText();
}

/**
 * Tells whether the label's text already appears in the name of a visible control.
 * @param {Element} label
 * @param {Element} control
 * @returns {boolean}
 */
function isNameOfControl(label, control) {
  return isVisible(control) && labelOf(control).includes(collapseWhitespace(nameTextOf(label)));
}

/**
 * Tells whether the page's click listeners are meant for the element itself, for its items, or for neither.
 * @param {Element} element
 * @param {string} role
 * @param {boolean} isItem Whether it is an item of a list that listens for all of them.
 * @returns {"itself" | "items" | undefined}
 */
export function listenerTargetOf(element, role, isItem) {
  if (!isItem && !listensForClicks(element)) return undefined;
  if (matches(element, LISTS) || (!isItem && hasSimilarChildren(element))) return "items";
  if (!CLICK_TARGET_ROLES.has(role) || matches(element, "html, body, label, slot")) return undefined;
  const { width, height } = boxOf(element);
  const isBackdrop = width * height > (innerWidth * innerHeight) / 2;
  const isPanel = role === "" && queryAll(element, "a[href], button, input, select, [role=row]").length > 2;
  return isBackdrop || isPanel ? undefined : "itself";
}

/**
 * Tells whether the first three children have the same tag and first class, as the items of a list do.
 * @param {Element} element
 * @returns {boolean}
 */
function hasSimilarChildren(element) {
  const children = [...domProperty(element, "children")].slice(0, 3);
  const kindOf = (/** @type {Element} */ child) => `${tagOf(child)} ${domProperty(child, "classList")[0]}`;
  return children.length === 3 && children.every((child) => kindOf(child) === kindOf(children[0]));
}

/**
 * Tells whether the element shows nothing but one control, which is then the thing to click.
 * @param {Element} element
 * @returns {boolean}
 */
function onlyWrapsControl(element) {
  const nodes = flatChildrenOf(element);
  const children = nodes.filter((node) => node instanceof Element).filter((child) => !matches(child, "style, link"));
  if (children.length !== 1 || nodes.some((node) => node instanceof Text && node.data.trim())) return false;
  const [child] = children;
  return INTERACTIVE_ROLES.has(roleOf(child)) ? boxOf(child).width > 1 : onlyWrapsControl(child);
}

/**
 * Tells whether a button or a link is drawn inside the element.
 * @param {Element} element
 * @returns {boolean}
 */
export function holdsControl(element) {
  return queryAll(shadowRootOf(element) ?? element, "a[href], button, [role=button]").some(isVisible);
}

/**
 * Tells whether the element only groups controls, as in a toolbar, and leaves no room to click beside them.
 * @param {Element} element
 * @returns {boolean}
 */
function isFilledWithControls(element) {
  const areaOf = (/** @type {Element} */ part) => boxOf(part).width * boxOf(part).height;
  const children = [...domProperty(element, "children")].filter(isVisible);
  const isUsableControl = (/** @type {Element} */ child) =>
    INTERACTIVE_ROLES.has(roleOf(child)) && !isDisabled(child) && getComputedStyle(child).pointerEvents !== "none";
  if (children.length === 0 || !children.every(isUsableControl)) return false;
  if (matches(element, "[draggable=true]") || /move|grab/.test(getComputedStyle(element).cursor)) return false;
  if ([...domProperty(element, "childNodes")].some((node) => node instanceof Text && node.data.trim())) return false;
  return children.reduce((sum, child) => sum + areaOf(child), 0) >= areaOf(element) * FILLED_SHARE;
}
