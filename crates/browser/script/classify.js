// Decides what an element is in the outline: a control, something else that a person can click, or neither.

import { boxOf, isVisible, matches, real, shadowOf, squeeze, tagOf, within } from "./dom.js";
import { listensForClicks } from "./probes.js";
import { INTERACTIVE, NAMED_BY_TEXT, labelOf, roleOf, wordsIn } from "./roles.js";
import { hasText } from "./shown.js";
import { CELLS, tableWithin } from "./tables.js";

/** @import { Group } from "./groups.js" */
/** @import { Setting } from "./outline.js" */

export const REACTING = "[onclick], [draggable=true]";
/** A listener on an element with another role, such as a dialog or a form, is there for what is inside. */
const CLICKED_ROLES = new Set(["", "article", "heading", "img", "listitem", "row"]);
const LISTS = "ul, ol, table, thead, tbody, [role=list], [role=table], [role=rowgroup]";

/**
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {Group} group
 * @param {Setting} above
 * @param {boolean} isUnusual
 * @param {string | undefined} placedRole
 * @returns {{role: string, subject: Element, isClickable: boolean, setting: Setting}}
 */
export function classify(element, style, group, above, isUnusual, placedRole) {
  const { cursor } = style;
  const isDrawn = style.visibility === "visible";
  const control = element instanceof HTMLLabelElement ? element.control : null;
  // A checkbox that is drawn by its label is known by its label.
  const isStandIn = control && matches(control, "[type=checkbox], [type=radio]") && !isVisible(control);
  const subject = isStandIn ? control : element;
  let role = isDrawn ? (placedRole ?? roleOf(subject)) : "";
  // A component and the native control in its shadow root are one thing.
  if (role === group.role && NAMED_BY_TEXT.has(role) && shadowOf(group.element)?.contains(element)) role = "";

  const mayBeClicked = isDrawn && !control && !INTERACTIVE.has(role);
  const hasPointer = (cursor === "pointer" || cursor === "move" || cursor === "grab") && cursor !== above.cursor;
  const reacts = mayBeClicked && !above.isInControl && (hasPointer || (isUnusual && matches(element, REACTING)));
  const mayListen = mayBeClicked && !cursor.endsWith("resize") && !isPartOfControl(element, role, group, above);
  const listened = mayListen ? listenedTarget(element, role, above.isDelegating) : undefined;
  const isTarget = listened === "itself" || (reacts && !matches(element, "html, body"));
  const isClickable = isTarget && (role !== "" || !onlyWrapsControl(element));
  if (isClickable && !role) {
    const isDragged = cursor !== "pointer" && (hasPointer || matches(element, "[draggable=true]"));
    role = isDragged && !matches(element, "[onclick]") ? "draggable" : "clickable";
  }

  const isControl = INTERACTIVE.has(role) && role !== "draggable" && (role !== "clickable" || reacts);
  const setting = {
    cursor,
    isInControl: above.isInControl || isControl,
    isMuted:
      (above.isMuted && !INTERACTIVE.has(role)) ||
      (control !== null && !isStandIn && group.role !== "heading" && names(element, control)),
    isDelegating: listened === "items",
    table: isUnusual ? tableWithin(element, above.table) : above.table,
    walk: above.walk,
  };
  return { role, subject, isClickable, setting };
}

/**
 * @param {Element} element
 * @param {string} role
 * @param {Group} group
 * @param {Setting} above
 * @returns {boolean} Whether a listener of its own would add nothing to the refs around it or in it.
 */
function isPartOfControl(element, role, group, above) {
  if (role === "row") return above.table?.isGrid === true && matches(element, `:has(${CELLS})`);
  if (!above.isInControl) return false;
  const isAllOfIt = () => real(element, "textContent").trim() === real(group.element, "textContent").trim();
  return /^(button|link|checkbox|radio|switch|option)$/.test(group.role) || isAllOfIt();
}

/**
 * @param {Element} label
 * @param {Element} control
 */
function names(label, control) {
  return isVisible(control) && labelOf(control).includes(squeeze(wordsIn(label)));
}

/**
 * @param {Element} element
 * @param {string} role
 * @param {boolean} isItem Whether it is an item of a list that listens for all of them.
 * @returns {"itself" | "items" | undefined} What the page's listeners are for.
 */
export function listenedTarget(element, role, isItem) {
  if (!isItem && !listensForClicks(element)) return undefined;
  if (matches(element, LISTS) || (!isItem && holdsLikeItems(element))) return "items";
  if (!CLICKED_ROLES.has(role) || matches(element, "html, body, label, slot")) return undefined;
  const { width, height } = boxOf(element);
  const isBackdrop = width * height > (innerWidth * innerHeight) / 2;
  const isPanel = role === "" && within(element, "a[href], button, input, select, [role=row]").length > 2;
  return isBackdrop || isPanel ? undefined : "itself";
}

/** @param {Element} element */
function holdsLikeItems(element) {
  const children = [...real(element, "children")].slice(0, 3);
  const kindOf = (/** @type {Element} */ child) => `${tagOf(child)} ${real(child, "classList")[0]}`;
  return children.length === 3 && children.every((child) => kindOf(child) === kindOf(children[0]));
}

/**
 * @param {Element} element
 * @returns {boolean} Whether all that it shows is one control, which is then the thing to click.
 */
function onlyWrapsControl(element) {
  const children = [...real(element, "children")];
  if (children.length !== 1) return false;
  const [child] = children;
  const hasOwnText = hasText(element) && real(element, "textContent").trim() !== real(child, "textContent").trim();
  return !hasOwnText && (INTERACTIVE.has(roleOf(child)) ? boxOf(child).width > 1 : onlyWrapsControl(child));
}
