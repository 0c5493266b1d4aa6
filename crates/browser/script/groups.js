// Gathers the text of the outline's elements, and decides which of them get a line.

import { attribute, isVisible, collapseWhitespace } from "./dom.js";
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
import { framesByOwner } from "./targets.js";

/**
 * @typedef {object} Line
 * @property {number} depth
 * @property {string} head The role and the name.
 * @property {Element} [element] If the line gets a ref.
 * @property {string} [tail] The state.
 * @property {string} [frame] The frame whose lines belong under this one.
 * @property {string} [text] What is drawn of it, uncut, for a search.
 * @property {Text[]} [nodes] Where that text comes from.
 * @property {string} [note] Set on the line that says that a list is drawn in part.
 */

/**
 * An element with a role. Its line is held back until it is known whether it holds anything but text.
 * @typedef {object} Group
 * @property {Group | undefined} parent
 * @property {Line[]} lines Those of the whole walk that are ready to be given.
 * @property {Element} element
 * @property {string} role
 * @property {number} depth
 * @property {string} label
 * @property {boolean} isClickable
 * @property {boolean} isWritten
 * @property {string} text What has been met since the last line.
 * @property {Text[]} nodes Where that text comes from.
 */

const MAX_NAME_CHARS = 300;
const MAX_LINE_CHARS = 1500;
export const CELL_BREAK = "\u0002";

/**
 * @param {Group | undefined} parent
 * @param {Element} element
 * @param {string} role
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
 * @param {Group} group
 * @param {Element} drawn The element that is drawn for it.
 * @param {string} icon Its name if it shows no text.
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
  writeGroupLine(group, FIELD_ROLES.has(role) ? `${label} ${valueOf(group.element) ?? ""}` : group.text || label);
}

/** @param {Group} group */
export function endBlock(group) {
  const mayBeOneLine = !group.isWritten && group.text.length < MAX_NAME_CHARS && !FIELD_ROLES.has(group.role);
  const joinsBlocks = ROLES_NAMED_BY_TEXT.has(group.role) || /^(listitem|alert|status)$/.test(group.role);
  const isInCell = group.role === "row" && group.text.length < MAX_LINE_CHARS;
  if (isInCell || (mayBeOneLine && joinsBlocks)) group.text += " ";
  else flushText(group);
}

/**
 * Writes the group's own line, after those of the groups around it.
 * @param {Group} group
 * @param {string} [text] What it shows, if the line is all of it.
 */
function writeGroupLine(group, text) {
  const { parent, element, role, label } = group;
  if (group.isWritten || !parent) return;
  group.isWritten = true;
  const getsRef = INTERACTIVE_ROLES.has(role) || group.isClickable;
  const needsHint = getsRef && !label && !/^(gridcell|row|columnheader|rowheader)$/.test(role);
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
 * @param {Group} group
 * @param {Omit<Line, "depth">} line
 */
export function addLine(group, line) {
  if (!group.isWritten) writeGroupLine(group);
  if (group.text) flushText(group);
  group.lines.push({ ...line, depth: group.depth + 1 });
}

/** @param {Group} group */
export function flushText(group) {
  const { nodes, text: raw } = group;
  const text = raw && normalizeText(raw);
  group.text = "";
  group.nodes = [];
  if (text) writeGroupLine(group);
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
 * Every bar is kept, so that counting them gives a cell's column.
 * @param {string} text
 */
function normalizeText(text) {
  return collapseWhitespace(
    text.includes(CELL_BREAK) ? text.replaceAll("|", "\\|").replaceAll(CELL_BREAK, " | ") : text,
  );
}
