// Walks the page and yields it a line at a time, so that a reader can stop wherever its budget ends.

import { CLICK_OR_DRAG_ATTRIBUTES, classify, holdsControl, listenerTargetOf } from "./classify.js";
import { domProperty, matches, queryAll, tagOf } from "./dom.js";
import { CODE_EDITOR_NAME, EDITOR_ROOTS, EDITOR_WIDGETS, editorOf, fieldOfEditor } from "./editors.js";
import { CELL_BREAK, addLine, closeGroup, endBlock, flushText, newGroup } from "./groups.js";
import { shownChildren } from "./order.js";
import { FIELD_ROLES, ROLES_NAMED_BY_TEXT, quote } from "./roles.js";
import { isSecret } from "./secrets.js";
import { MAYBE_ICON, hasGap, iconName, isInline, isShown, shownText } from "./shown.js";
import { CELLS, TABLES, collapseTitleRow, isTableRow, rowsOf } from "./tables.js";
import { repeatedText } from "./text.js";
import { PARTIAL_LIST_SIGNS, newPartialListFinder } from "./virtual.js";

/** @import { Group, Line } from "./groups.js" */
/** @import { CurrentTable, Row } from "./tables.js" */

/**
 * Holds what an element passes down to its children.
 * @typedef {object} WalkContext
 * @property {string} cursor
 * @property {boolean} isInControl
 * @property {boolean} isMuted Whether its text is the name of a field, and so is not given again.
 * @property {boolean} isDelegating Whether one listener takes the clicks on all of its children.
 * @property {CurrentTable | undefined} table
 * @property {Walk} walk
 */

/**
 * Generators within generators would take twice as long, so the walk keeps a stack of its own.
 * @typedef {object} Walk
 * @property {(() => void)[]} steps The work that is left. The last step runs first.
 * @property {ReturnType<typeof newPartialListFinder>} partialListAt
 */

const PHRASE_TAGS = new Set(["b", "code", "em", "mark", "strong"]);
const LEAVES = "input, select, textarea, iframe, frame, video, audio, [contenteditable]:read-write";
/** Matches every element that needs more than the ordinary handling, so that one test rules out most elements. */
const SPECIAL_ELEMENTS = [
  MAYBE_ICON,
  PARTIAL_LIST_SIGNS,
  EDITOR_ROOTS,
  TABLES,
  CLICK_OR_DRAG_ATTRIBUTES,
  "table",
].join();

/**
 * Yields the lines for `root` and for everything that is shown inside it.
 * @param {Element} root
 * @returns {Generator<Line>}
 */
export function* outline(root) {
  const rootGroup = { ...newGroup(undefined, root, ""), isWritten: true };
  const walk = { steps: [() => flushText(rootGroup)], partialListAt: newPartialListFinder() };
  const context = { cursor: "", isInControl: false, isMuted: false, isDelegating: false, table: undefined, walk };
  const start = editorOf(root) ?? root;
  if (isShown(start)) visit(start, rootGroup, context);
  for (let step; (step = walk.steps.pop());) {
    step();
    if (rootGroup.lines.length > 0) yield* rootGroup.lines.splice(0);
  }
}

/**
 * Begins an element, and puts the steps for its children and for its end on the walk's stack.
 * @param {Element} element
 * @param {Group} group
 * @param {WalkContext} parentContext
 * @param {{row?: Row, role?: string}} [tablePosition] The row and the role that its table gives it.
 * @returns {void}
 */
function visit(element, group, parentContext, tablePosition) {
  if (parentContext.table && !tablePosition && isTableRow(element)) {
    return visitRows(parentContext.table, group, parentContext);
  }
  const isSpecial = matches(element, SPECIAL_ELEMENTS);
  if (isSpecial && matches(element, EDITOR_ROOTS)) return visitEditor(element, group, parentContext);
  const style = getComputedStyle(element);
  const { role, subject, isClickable, context } = classify(
    element,
    style,
    group,
    parentContext,
    isSpecial,
    tablePosition?.role,
  );
  const elementGroup = role ? newGroup(group, subject, role, isClickable) : group;
  const note = isSpecial ? parentContext.walk.partialListAt(element)?.note : undefined;
  if (note) addLine(elementGroup, { head: `(${note})`, note });

  const icon = isSpecial && (!role || role === "img") && style.visibility === "visible" ? iconName(element) : "";
  if (icon && !isClickable && !holdsControl(element)) {
    // A button's own label says more than the name of its icon. In a cell, the icon may be the value.
    const isDecoration = group.label && /^(button|link|tab|menuitem)$/.test(group.role);
    // An icon after a tab's words has a job of its own, such as closing the tab.
    if (group.role === "tab" && (group.isWritten || /\S/.test(group.text))) {
      closeGroup(group, group.element, "");
      addLine(group, { head: `clickable ${quote(icon)}`, element });
    } else if (ROLES_NAMED_BY_TEXT.has(group.role)) {
      group.text += isDecoration ? " " : ` ${icon} `;
    } else if (!context.isMuted) {
      addLine(group, { head: `img ${quote(icon)}` });
    }
    return;
  }
  const { steps } = parentContext.walk;
  if (role) {
    steps.push(() =>
      closeGroup(elementGroup, element, isSpecial && !elementGroup.text.trim() ? iconName(element) : ""),
    );
    if (tablePosition?.row) return visitCells(tablePosition.row, elementGroup, context);
    if (matches(element, LEAVES) || (FIELD_ROLES.has(role) && isSecret(element))) return;
  } else if (!tablePosition) {
    separateText(element, style, group, "Left");
    steps.push(() => separateText(element, style, group, "Right"));
  }
  visitChildren(element, style, elementGroup, context);
}

/**
 * Separates the text of an element that has no role from the text on one side of it, as the layout does.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {Group} group
 * @param {"Left" | "Right"} side
 */
function separateText(element, style, group, side) {
  const { display } = style;
  if (display === "table-cell" && isInMenu(group)) {
    group.text += " ";
  } else if (display === "table-cell") {
    if (side === "Left" && domProperty(element, "previousElementSibling")) group.text += CELL_BREAK;
  } else if (display === "block" && isPhraseInRow(element)) {
    group.text += " ";
  } else if (!isInline(display) || tagOf(element) === "br") {
    endBlock(group);
  } else if (/\S/.test(group.nodes.at(-1)?.data.slice(-1) ?? "") && hasGap(style, side)) {
    group.text += " ";
  }
}

/**
 * Tells whether the group is a menu or one of its entries, whose columns only line up the shortcuts.
 * @type {(group: Group) => boolean}
 */
const isInMenu = ({ role, parent }) => role.startsWith("menu") || (role === "listitem" && parent?.role === "menu");

/**
 * Tells whether the element stresses some words of a line, and is a block only because its parent is a flexible row.
 * @param {Element} element
 * @returns {boolean}
 */
function isPhraseInRow(element) {
  const parent = PHRASE_TAGS.has(tagOf(element)) && element.parentElement;
  const style = parent ? getComputedStyle(parent) : undefined;
  return style !== undefined && style.display.endsWith("flex") && style.flexDirection === "row";
}

/**
 * Makes the walk run `action` for each item. The steps that one item adds all run before the next item.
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
 * Visits the child elements that are shown, and adds the text between them to the group.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {Group} group
 * @param {WalkContext} context
 */
function visitChildren(element, style, group, context) {
  visitEach(shownChildren(element, style).values(), context.walk, (child) => {
    if (child instanceof Element) {
      if (isShown(child)) visit(child, group, context);
    } else if (child instanceof Text && !context.isMuted) {
      addText(child, style, group);
    }
  });
}

/**
 * Adds a node's text to the group. A line break that is drawn, as in `pre`, ends a block.
 * @param {Text} node
 * @param {CSSStyleDeclaration} style
 * @param {Group} group
 */
function addText(node, style, group) {
  const text = shownText(node, style);
  const lines = text.includes("\n") && style.whiteSpaceCollapse !== "collapse" ? text.split("\n") : [text];
  for (const [index, line] of lines.entries()) {
    if (index > 0) endBlock(group);
    group.text += line;
    if (group.nodes.at(-1) !== node) group.nodes.push(node);
  }
}

/**
 * Visits all the rows of a table when the walk meets the first, and ignores the later calls.
 * @param {CurrentTable} table
 * @param {Group} group
 * @param {WalkContext} parentContext
 */
function visitRows(table, group, parentContext) {
  if (table.isWritten) return;
  table.isWritten = true;
  const tableListens = listenerTargetOf(table.element, "table", false) === "items";
  let section = table.element;
  let context = { ...parentContext, isDelegating: tableListens };
  visitEach(rowsOf(table.element), parentContext.walk, (row) => {
    const parent = row.element.parentElement ?? table.element;
    if (parent !== section) {
      section = parent;
      context = {
        ...parentContext,
        isDelegating: tableListens || listenerTargetOf(parent, "rowgroup", false) === "items",
      };
    }
    visit(row.element, group, context, { row: collapseTitleRow(row), role: "row" });
  });
}

/**
 * Visits the cells of a row. A grid's cells can be clicked, so each has a line. A table's have bars between them.
 * @param {Row} row
 * @param {Group} group
 * @param {WalkContext} parentContext
 */
function visitCells({ cells, repeats }, group, parentContext) {
  const isGrid = parentContext.table?.isGrid;
  const context = { ...parentContext, table: undefined, isDelegating: false };
  visitEach(cells.keys(), parentContext.walk, (column) => {
    const cell = cells[column];
    if (column > 0 && !isGrid) group.text += CELL_BREAK;
    if (cell && !repeats[column]) {
      const plainRole = cell === group.element ? "" : undefined;
      visit(cell, group, context, { role: isGrid && matches(cell, CELLS) ? gridRoleOf(cell) : plainRole });
    } else if (isGrid && cells[0] !== group.element) {
      const text = repeatedText(cell);
      addLine(group, { head: (cell ? gridRoleOf(cell) : "gridcell") + (text && ` ${quote(text)}`) });
    } else {
      group.text += repeatedText(cell);
    }
  });
}

/**
 * Returns the role of a cell in a grid.
 * @param {Element} cell
 * @returns {"rowheader" | "columnheader" | "gridcell"}
 */
function gridRoleOf(cell) {
  if (matches(cell, "[role=rowheader], th[scope^=row]")) return "rowheader";
  return matches(cell, "[role=columnheader], th") ? "columnheader" : "gridcell";
}

/**
 * Writes a code editor as one text box, followed by the widgets that it has open.
 * @param {Element} editor
 * @param {Group} group
 * @param {WalkContext} parentContext
 */
function visitEditor(editor, group, parentContext) {
  const field = fieldOfEditor(editor);
  const elementGroup = newGroup(group, field, "textbox");
  elementGroup.label ||= CODE_EDITOR_NAME;
  closeGroup(elementGroup, field, "");
  const widgets = queryAll(editor, EDITOR_WIDGETS).filter(isShown);
  visitEach(widgets.values(), parentContext.walk, (widget) => visit(widget, group, parentContext));
}
