// Walks the page and yields it a line at a time, so that a reader can stop wherever its budget ends.

import { REACTING, classify, listenedTarget } from "./classify.js";
import { matches, real, tagOf, within } from "./dom.js";
import { EDITOR_ROOTS, EDITOR_WIDGETS, editorOf, fieldOfEditor } from "./editors.js";
import { CELL_BREAK, addLine, closeGroup, endBlock, flush, newGroup } from "./groups.js";
import { shownChildren } from "./order.js";
import { FIELDS, NAMED_BY_TEXT, quoted } from "./roles.js";
import { isSecret } from "./secrets.js";
import { MAYBE_ICON, hasGap, iconName, isInline, isShown, shownText } from "./shown.js";
import { CELLS, TABLES, isTableRow, rowsOf, withTitleOnce } from "./tables.js";
import { repeatedText } from "./text.js";
import { SIGNS_OF_A_PART, partFinder } from "./virtual.js";

/** @import { Group, Line } from "./groups.js" */
/** @import { OpenTable, Row } from "./tables.js" */

/**
 * What an element passes down to its children.
 * @typedef {object} Setting
 * @property {string} cursor
 * @property {boolean} isInControl
 * @property {boolean} isMuted Whether its text is the name of a field, and so is not given again.
 * @property {boolean} isDelegating Whether one listener takes the clicks on all of its children.
 * @property {OpenTable | undefined} table
 * @property {Walk} walk
 */

/**
 * Generators within generators would take twice as long, so the walk keeps a stack of its own.
 * @typedef {object} Walk
 * @property {(() => void)[]} steps What is left to do. The last is done first.
 * @property {ReturnType<typeof partFinder>} partAt
 */

const LEAVES = "input, select, textarea, iframe, frame, video, audio, [contenteditable]:read-write";
/** Most elements are none of these, and one test tells so. */
const UNUSUAL = [MAYBE_ICON, SIGNS_OF_A_PART, EDITOR_ROOTS, TABLES, REACTING, "table"].join();

/**
 * @param {Element} root
 * @returns {Generator<Line>}
 */
export function* outline(root) {
  const top = { ...newGroup(undefined, root, ""), isWritten: true };
  const walk = { steps: [() => flush(top)], partAt: partFinder() };
  const setting = { cursor: "", isInControl: false, isMuted: false, isDelegating: false, table: undefined, walk };
  const start = editorOf(root) ?? root;
  if (isShown(start)) visit(start, top, setting);
  for (let step; (step = walk.steps.pop());) {
    step();
    if (top.lines.length > 0) yield* top.lines.splice(0);
  }
}

/**
 * @param {Element} element
 * @param {Group} group
 * @param {Setting} above
 * @param {{row?: Row, role?: string}} [place] What its table says that it is.
 */
function visit(element, group, above, place) {
  if (above.table && !place && isTableRow(element)) {
    return visitRows(above.table, group, above);
  }
  const isUnusual = matches(element, UNUSUAL);
  if (isUnusual && matches(element, EDITOR_ROOTS)) return visitEditor(element, group, above);
  const style = getComputedStyle(element);
  const { role, subject, isClickable, setting } = classify(element, style, group, above, isUnusual, place?.role);
  const own = role ? newGroup(group, subject, role, isClickable) : group;
  const note = isUnusual ? above.walk.partAt(element)?.note : undefined;
  if (note) addLine(own, { head: `(${note})`, note });

  const icon = isUnusual && (!role || role === "img") && style.visibility === "visible" ? iconName(element) : "";
  if (icon && !isClickable) {
    if (NAMED_BY_TEXT.has(group.role)) group.text += ` ${icon} `;
    else if (!setting.isMuted) addLine(group, { head: `img ${quoted(icon)}` });
    return;
  }
  const { steps } = above.walk;
  if (role) {
    steps.push(() => closeGroup(own, element, isUnusual && !own.text.trim() ? iconName(element) : ""));
    if (place?.row) return visitCells(place.row, own, setting);
    if (matches(element, LEAVES) || (FIELDS.has(role) && isSecret(element))) return;
  } else if (!place) {
    separate(element, style, group, "Left");
    steps.push(() => separate(element, style, group, "Right"));
  }
  visitChildren(element, style, own, setting);
}

/**
 * Parts the text of an element that has no role from the text on one side of it, as the layout does.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {Group} group
 * @param {"Left" | "Right"} side
 */
function separate(element, style, group, side) {
  const { display } = style;
  if (display === "table-cell") {
    if (side === "Left" && real(element, "previousElementSibling")) group.text += CELL_BREAK;
  } else if (!isInline(display) || tagOf(element) === "br") {
    endBlock(group);
  } else if (/\S/.test(group.nodes.at(-1)?.data.slice(-1) ?? "") && hasGap(style, side)) {
    group.text += " ";
  }
}

/**
 * Has the walk do `action` for each item, and all that one leads to before the next.
 * @template T
 * @param {Iterator<T>} items
 * @param {Walk} walk
 * @param {(item: T) => void} action
 */
function visitEach(items, walk, action) {
  const step = () => {
    const { done, value } = items.next();
    if (done) return;
    walk.steps.push(step);
    action(value);
  };
  walk.steps.push(step);
}

/**
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {Group} group
 * @param {Setting} setting
 */
function visitChildren(element, style, group, setting) {
  visitEach(shownChildren(element, style).values(), setting.walk, (child) => {
    if (child instanceof Element) {
      if (isShown(child)) visit(child, group, setting);
    } else if (child instanceof Text && !setting.isMuted) {
      group.text += shownText(child, style);
      group.nodes.push(child);
    }
  });
}

/**
 * All the rows are given where the first one is met.
 * @param {OpenTable} table
 * @param {Group} group
 * @param {Setting} above
 */
function visitRows(table, group, above) {
  if (table.isWritten) return;
  table.isWritten = true;
  const tableListens = listenedTarget(table.element, "table", false) === "items";
  let section = table.element;
  let setting = { ...above, isDelegating: tableListens };
  visitEach(rowsOf(table.element), above.walk, (row) => {
    const parent = row.element.parentElement ?? table.element;
    if (parent !== section) {
      section = parent;
      setting = { ...above, isDelegating: tableListens || listenedTarget(parent, "rowgroup", false) === "items" };
    }
    visit(row.element, group, setting, { row: withTitleOnce(row), role: "row" });
  });
}

/**
 * The cells of a grid can be clicked, so each has a line. Those of a table have a bar between them.
 * @param {Row} row
 * @param {Group} group
 * @param {Setting} above
 */
function visitCells({ cells, repeats }, group, above) {
  const isGrid = above.table?.isGrid;
  const setting = { ...above, table: undefined, isDelegating: false };
  visitEach(cells.keys(), above.walk, (at) => {
    const cell = cells[at];
    if (at > 0 && !isGrid) group.text += CELL_BREAK;
    if (cell && !repeats[at]) {
      const plainRole = cell === group.element ? "" : undefined;
      visit(cell, group, setting, { role: isGrid && matches(cell, CELLS) ? gridRoleOf(cell) : plainRole });
    } else if (isGrid && cells[0] !== group.element) {
      const text = repeatedText(cell);
      addLine(group, { head: (cell ? gridRoleOf(cell) : "gridcell") + (text && ` ${quoted(text)}`) });
    } else {
      group.text += repeatedText(cell);
    }
  });
}

/** @param {Element} cell */
function gridRoleOf(cell) {
  if (matches(cell, "[role=rowheader], th[scope^=row]")) return "rowheader";
  return matches(cell, "[role=columnheader], th") ? "columnheader" : "gridcell";
}

/**
 * @param {Element} editor
 * @param {Group} group
 * @param {Setting} above
 */
function visitEditor(editor, group, above) {
  const field = fieldOfEditor(editor);
  const own = newGroup(group, field, "textbox");
  own.label ||= "Code editor";
  closeGroup(own, field, "");
  const widgets = within(editor, EDITOR_WIDGETS).filter(isShown);
  visitEach(widgets.values(), above.walk, (widget) => visit(widget, group, above));
}
