// Gathers the text of the outline's elements, and decides which of them get a line.

import { attribute, collapseWhitespace, flatChildrenOf, isVisible, selfAndAncestors } from "./dom.js";
import {
  FIELD_ROLES,
  INTERACTIVE_ROLES,
  ROLES_NAMED_BY_TEXT,
  identifierHintOf,
  labelOf,
  quote,
  stateOf,
  valueOf,
} from "./roles.js";
import { iconName, isShown } from "./shown.js";
import { framesByOwner } from "./targets.js";

/**
 * @typedef {object} Line
 * @property {number} depth
 * @property {string} head The role and the name.
 * @property {Element} [element] The element for which the line gets a ref, if it gets one.
 * @property {string} [tail] The state.
 * @property {string} [frame] The frame whose lines belong under this one.
 * @property {string} [text] The full text that is drawn, which a search looks through.
 * @property {Text[]} [nodes] The nodes from which that text comes.
 * @property {string} [note] The notice that a list is drawn in part, if this line gives one.
 */

/**
 * Stands for an element with a role. Its line is held back until the walk knows whether it contains more than text.
 * @typedef {object} Group
 * @property {Group | undefined} parent
 * @property {Line[]} lines The finished lines. All groups of a walk share this array.
 * @property {Element} element
 * @property {string} role
 * @property {number} depth
 * @property {string} label
 * @property {boolean} isClickable
 * @property {boolean} isWritten
 * @property {string} text The text that has been gathered since the last line.
 * @property {Text[]} nodes The nodes from which that text comes.
 */

const MAX_NAME_CHARS = 300;
const MAX_LINE_CHARS = 1500;
/** Separates two cells in a group's text, until `normalizeText` turns it into a bar. */
export const CELL_BREAK = "\u0002";

/**
 * Makes the group for an element. The root of a walk has no parent.
 * @param {Group | undefined} parent
 * @param {Element} element
 * @param {string} role
 * @param {boolean} [isClickable]
 * @returns {Group}
 */
export function newGroup(parent, element, role, isClickable = false) {
  const depth = parent ? parent.depth + 1 : -1;
  const lines = parent?.lines ?? [];
  return {
    parent,
    lines,
    element,
    role,
    depth,
    label: labelOf(element),
    isClickable,
    isWritten: false,
    text: "",
    nodes: [],
  };
}

/**
 * Writes what is left of a group after its last child. A short text becomes the name on the group's own line.
 * @param {Group} group
 * @param {Element} drawn The element that is drawn for it.
 * @param {string} icon The name to use if it shows no text.
 */
export function closeGroup(group, drawn, icon) {
  const { role, label, isClickable } = group;
  const text = group.text && normalizeText(group.text);
  if (group.isWritten || text.length > MAX_NAME_CHARS || (label && text && !label.includes(text))) {
    writeGroupLine(group);
    flushText(group);
    return;
  }
  const isControl = /^(clickable|draggable)$/.test(role)
    ? isVisible(drawn)
    : INTERACTIVE_ROLES.has(role) || isClickable;
  if (!label && !text && !isControl && role !== "iframe") return;
  group.label ||= text || icon || collapseWhitespace(attribute(drawn, "title") ?? attribute(drawn, "name") ?? "");
  if (role === "button" || role === "link") group.label ||= nameOfWrapper(drawn);
  writeGroupLine(
    group,
    FIELD_ROLES.has(role) ? `${label || text} ${valueOf(group.element) ?? ""}` : group.text || label,
  );
  group.text = "";
}

/**
 * Returns the name of the element that only wraps a control, as a tooltip or a component does.
 * @param {Element} control
 * @returns {string}
 */
function nameOfWrapper(control) {
  const [, wrapper] = selfAndAncestors(control);
  const isOnlyChild =
    wrapper && flatChildrenOf(wrapper).filter((node) => node instanceof Element && isShown(node)).length === 1;
  return isOnlyChild ? iconName(wrapper) : "";
}

/**
 * Ends a block of text, with a space if the group may still fit on one line, and otherwise with a new line.
 * @param {Group} group
 */
export function endBlock(group) {
  const mayBeOneLine = !group.isWritten && group.text.length < MAX_NAME_CHARS;
  const joinsBlocks = ROLES_NAMED_BY_TEXT.has(group.role) || /^(listitem|alert|status|combobox|menu)$/.test(group.role);
  const isInCell = group.role === "row" && group.text.length < MAX_LINE_CHARS;
  if (isInCell || (mayBeOneLine && joinsBlocks)) group.text += " ";
  else flushText(group);
}

/**
 * Writes the group's own line, after those of the groups around it.
 * @param {Group} group
 * @param {string} [text] The text that it shows, if this line is the whole group.
 * @param {boolean} [beginsWithText] Whether a line of its own text follows, which says enough of what it is for.
 */
function writeGroupLine(group, text, beginsWithText = /\S/.test(group.text)) {
  const { parent, element, role, label } = group;
  if (group.isWritten || !parent) return;
  group.isWritten = true;
  const getsRef = INTERACTIVE_ROLES.has(role) || group.isClickable;
  const needsHint = getsRef && !label && !beginsWithText && !/^(gridcell|row|columnheader|rowheader)$/.test(role);
  addLine(parent, {
    head: label ? `${role} ${quote(label, MAX_NAME_CHARS)}` : role,
    element: getsRef ? element : undefined,
    tail: (needsHint ? identifierHintOf(element) : "") + stateOf(element, role),
    frame: framesByOwner.get(element),
    text,
    nodes: text ? group.nodes : undefined,
  });
}

/**
 * Adds a line under a group, after the group's own line and any text that is waiting.
 * @param {Group} group
 * @param {Omit<Line, "depth">} line
 */
export function addLine(group, line) {
  if (!group.isWritten) writeGroupLine(group);
  if (group.text) flushText(group);
  group.lines.push({ ...line, depth: group.depth + 1 });
}

/**
 * Writes the text that is waiting. A long text is split into several lines, at spaces where possible.
 * @param {Group} group
 */
export function flushText(group) {
  const { nodes, text: raw } = group;
  const text = raw && normalizeText(raw);
  group.text = "";
  group.nodes = [];
  if (text) writeGroupLine(group, undefined, true);
  for (let start = 0; start < text.length;) {
    const space = text.length - start > MAX_LINE_CHARS ? text.lastIndexOf(" ", start + MAX_LINE_CHARS) : text.length;
    const end = space > start ? space : start + MAX_LINE_CHARS;
    const part = text.slice(start, end).trim();
    group.lines.push({
      depth: group.depth + 1,
      head: `text ${JSON.stringify(part)}`,
      text: part === text ? raw : part,
      nodes,
    });
    start = end;
  }
}

/**
 * Collapses white space and puts a bar between cells. Every bar is kept, so that counting them gives a cell's column.
 * @param {string} text
 * @returns {string}
 */
function normalizeText(text) {
  return collapseWhitespace(
    text.includes(CELL_BREAK) ? text.replaceAll("|", "\\|").replaceAll(CELL_BREAK, " | ") : text,
  );
}
