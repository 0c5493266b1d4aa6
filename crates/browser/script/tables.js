// Lays a table out as it is shown: its rows in order, and each cell in its column.

import { Fault, attribute, boxOf, closest, domProperty, matches, queryAll, shadowRootOf } from "./dom.js";
import { shownChildren } from "./order.js";
import { hasText, isShown } from "./shown.js";

/**
 * @typedef {object} Row
 * @property {Element} element
 * @property {number | undefined} index Its `aria-rowindex`.
 * @property {(Element | undefined)[]} cells The cell in each column. A cell that spans several stands in each.
 * @property {boolean[]} repeats Whether the cell in that column has already stood to the left or above.
 */

/**
 * @typedef {object} Layout
 * @property {Row[]} rows
 * @property {number[]} columns For each column that is drawn, its place in the whole table, from 0.
 */

/**
 * Describes the table that a reader is in. The reader writes all the rows when it meets the first.
 * @typedef {{element: Element, isGrid: boolean, isWritten: boolean}} CurrentTable
 */

export const TABLES =
  "table:not([role=presentation], [role=none], [role$=grid] table:not([role=row] *, td *)), [role=table], [role=grid], [role=treegrid]";
/** In an ARIA table, a `table` with no role of its own draws the rows of that one. */
const LAYOUT_TABLES = "table:not([role=table] *, [role$=grid] *)";
const ROWS = "tr, [role=row]";
export const CELLS = "td, th, [role=cell], [role=gridcell], [role=columnheader], [role=rowheader]";
const SPANS = "[colspan], [rowspan], [aria-colindex], [aria-colspan], [aria-rowspan]";
const MAX_COLUMNS = 1000;
const MAX_CELL_SLOTS = 5_000_000;
/** Where a table is written as text, a cell that spans places is repeated only this far. */
export const MAX_REPEATED_CHARS = 100;

/**
 * Returns an attribute as a number, if it is a whole number above zero.
 * @param {Element} element
 * @param {string} name
 * @returns {number | undefined}
 */
export function positiveIntegerAttribute(element, name) {
  const count = Number(attribute(element, name));
  return Number.isInteger(count) && count > 0 ? count : undefined;
}

/**
 * Returns the child elements that are shown, in the order shown.
 * @param {Element} parent
 * @returns {Element[]}
 */
function shownElements(parent) {
  const children = shownChildren(parent, getComputedStyle(parent)).filter((child) => child instanceof Element);
  return children.filter(isShown);
}

/**
 * Tells whether an element is a row, or stands among rows as the title of a group does.
 * @param {Element} element An element inside a table.
 * @returns {boolean}
 */
export function isTableRow(element) {
  if (matches(element, ROWS)) return !isSpacerRow(element);
  const next = domProperty(element, "nextElementSibling");
  const isAmongRows =
    next !== null && matches(next, ROWS) && matches(element, "[role=rowgroup], :is(tr, [role=row]) + *");
  return isAmongRows && hasText(element) && queryAll(element, ROWS).length === 0;
}

/**
 * Yields the rows that are shown in `parent`, except those of an inner table.
 * @param {Element} parent
 * @returns {Generator<Element>}
 */
function* rowElements(parent) {
  const children = shownChildren(parent, getComputedStyle(parent));
  // The head is drawn first and the foot last, wherever they are written.
  if (parent instanceof HTMLTableElement) {
    const rank = (/** @type {Node} */ part) => Number(part === parent.tFoot) - Number(part === parent.tHead);
    children.sort((a, b) => rank(a) - rank(b));
  }
  for (const child of children) {
    if (!(child instanceof Element) || !isShown(child)) continue;
    if (!isTableRow(child)) {
      if (!matches(child, `${TABLES}, ${LAYOUT_TABLES}`)) yield* rowElements(child);
    } else if (getComputedStyle(child).visibility === "visible" && !isFlatCopyOfHead(child)) {
      yield child;
    }
  }
}

/**
 * Tells whether the row is a copy of the head with no height, which a table may keep if its head scrolls separately.
 * @param {Element} row
 * @returns {boolean}
 */
function isFlatCopyOfHead(row) {
  return matches(row, "thead > tr") && row.checkVisibility() && boxOf(row).height <= 1;
}

/**
 * Returns a row's cells, and then whatever it shows outside them. A row without cells counts as its own cell.
 * @param {Element} row
 * @returns {Element[]}
 */
function cellsOf(row) {
  /** @type {Element[]} */
  const extraElements = [];
  /** @type {(parent: Element) => Element[]} */
  const cellsIn = (parent) =>
    shownElements(parent).flatMap((child) => {
      if (matches(child, CELLS)) return [child];
      const count = extraElements.length;
      const inner = matches(child, TABLES) ? [] : cellsIn(child);
      if (inner.length === 0 && showsAnything(child)) extraElements.splice(count, Infinity, child);
      return inner;
    });
  const cells = cellsIn(row);
  if (cells.length > 0) return [...cells, ...extraElements];
  return showsAnything(row) ? [row] : [];
}

/**
 * Tells whether the element has text or a control.
 * @param {Element} element
 * @returns {boolean}
 */
function showsAnything(element) {
  const controls = "a[href], button, input:not([type=hidden]), select, textarea";
  return hasText(element) || matches(element, `${controls}, :has(${controls})`);
}

/**
 * Tells whether a row only takes up the room of rows that are not drawn.
 * @param {Element} row
 * @returns {boolean}
 */
function isSpacerRow(row) {
  if (domProperty(row, "childElementCount") > 1 || hasText(row) || shadowRootOf(row)) return false;
  return (
    queryAll(row, ":scope > * > *").length === 0 &&
    [row, ...queryAll(row, "*")].some((element) => matches(element, "[style]"))
  );
}

/**
 * Yields the rows one by one for as long as no cell needs the others to find its place, so that a reader can stop
 * early.
 * @param {Element} table
 * @returns {Generator<Row>}
 */
export function* rowsOf(table) {
  let count = 0;
  let isTooLarge = false;
  for (const element of rowElements(table)) {
    const cells = cellsOf(element);
    const needsLayout = attribute(element, "aria-rowindex") !== null || cells.some((cell) => matches(cell, SPANS));
    const layout = needsLayout && !isTooLarge ? tryLayOutTable(table) : undefined;
    if (layout) return yield* layout.rows.slice(count);
    // One such table must not make the whole page unreadable, so its cells are given as they come.
    isTooLarge ||= needsLayout;
    if (cells.length === 0) continue;
    count++;
    yield { element, index: undefined, cells, repeats: [] };
  }
}

/**
 * Returns the elements of each row. A grid with frozen columns draws each row in parts, which have the same index.
 * @param {Element} table
 * @returns {Element[][]}
 */
function rowParts(table) {
  const elements = [...rowElements(table)];
  const indexOf = (/** @type {Element} */ row) => positiveIntegerAttribute(row, "aria-rowindex") ?? 0;
  if (!elements.every(indexOf)) return elements.map((element) => [element]);
  return [...Map.groupBy(elements, indexOf)].sort(([a], [b]) => a - b).map(([, parts]) => parts);
}

/**
 * Places each cell in its row and column, and throws if the table is too large.
 * @param {Element} table
 * @returns {Layout}
 */
export function layOutTable(table) {
  const layout = tryLayOutTable(table);
  if (layout) return layout;
  throw new Fault(`A table has more than ${MAX_COLUMNS} columns or ${MAX_CELL_SLOTS} cells. Call get_text for it.`);
}

/**
 * Places each cell in its row and column, or returns undefined if the table is too large.
 * @param {Element} table
 * @returns {Layout | undefined}
 */
function tryLayOutTable(table) {
  const sourceRows = rowParts(table).map((parts) => ({
    element: parts[0],
    ownCells: parts.flatMap(cellsOf),
    /** @type {Map<number, Element>} */
    cellsByColumn: new Map(),
  }));
  /** @type {Set<number>} */
  const startColumns = new Set();
  let slotCount = 0;
  for (const [rowIndex, { element, ownCells, cellsByColumn }] of sourceRows.entries()) {
    let columnIndex = 0;
    for (const cell of ownCells) {
      while (cellsByColumn.has(columnIndex)) columnIndex++;
      columnIndex = (positiveIntegerAttribute(cell, "aria-colindex") ?? columnIndex + 1) - 1;
      startColumns.add(columnIndex);
      const { width, height } = spanOf(cell);
      const section = domProperty(element, "parentNode");
      for (let spannedRow = rowIndex; spannedRow < Math.min(rowIndex + height, sourceRows.length); spannedRow++) {
        if (
          cell instanceof HTMLTableCellElement &&
          domProperty(sourceRows[spannedRow].element, "parentNode") !== section
        ) {
          break;
        }
        for (let step = 0; step < width; step++) sourceRows[spannedRow].cellsByColumn.set(columnIndex + step, cell);
        slotCount += width;
      }
      columnIndex += width;
      if (startColumns.size > MAX_COLUMNS || slotCount > MAX_CELL_SLOTS) return undefined;
    }
  }
  // A column in which no cell begins has no width, or is not drawn.
  const columns = [...startColumns].sort((a, b) => a - b);
  if (columns.length * sourceRows.length > MAX_CELL_SLOTS) return undefined;
  /** @type {Set<Element | undefined>} */
  const seen = new Set();
  const isRepeat = (/** @type {Element | undefined} */ cell) => {
    const wasSeen = seen.has(cell);
    seen.add(cell);
    return wasSeen && cell !== undefined;
  };
  const rows = sourceRows
    .filter(({ ownCells }) => ownCells.length > 0)
    .map(({ element, cellsByColumn }) => {
      const cells = columns.map((column) => cellsByColumn.get(column));
      return {
        element,
        index: positiveIntegerAttribute(element, "aria-rowindex"),
        cells,
        repeats: cells.map(isRepeat),
      };
    });
  return { rows, columns };
}

/**
 * Returns how many columns and rows a cell spans.
 * @param {Element} cell
 * @returns {{width: number, height: number}}
 */
function spanOf(cell) {
  if (cell instanceof HTMLTableCellElement) return { width: cell.colSpan, height: cell.rowSpan || Infinity };
  const width = Math.min(positiveIntegerAttribute(cell, "aria-colspan") ?? 1, MAX_COLUMNS);
  return { width, height: positiveIntegerAttribute(cell, "aria-rowspan") ?? 1 };
}

/**
 * Reduces a row that is one cell from side to side to that cell. It is a title, which is written only once.
 * @param {Row} row
 * @returns {Row}
 */
export function collapseTitleRow(row) {
  const isTitle = row.repeats[1] && !row.repeats[0] && row.cells.every((cell) => cell === row.cells[0]);
  return isTitle ? { ...row, cells: row.cells.slice(0, 1) } : row;
}

/**
 * Counts the rows at the top that name the columns.
 * @param {Row[]} rows
 * @returns {number}
 */
export function countHeaderRows(rows) {
  const head = rows[0] && domProperty(rows[0].element, "parentElement");
  if (head && matches(head, "thead")) {
    return rows.filter(({ element }) => domProperty(element, "parentElement") === head).length;
  }
  const count = rows.findIndex((row, index) => !isHeaderRow(row, index) && !(index > 0 && isFilterRow(row, rows)));
  if (count >= 0) return count;
  // Some tables have `th` for every cell.
  return rows.every(({ element }) => matches(element, "tr")) ? Math.min(rows.length, 1) : rows.length;
}

/**
 * Tells whether a row consists of column headers.
 * @param {Row} row
 * @param {number} index
 * @returns {boolean}
 */
function isHeaderRow({ cells }, index) {
  if (cells.some((cell) => cell && matches(cell, "[role=columnheader], th[scope^=col]"))) return true;
  const isHeader = (/** @type {Element | undefined} */ cell) => cell && matches(cell, "th:not([scope^=row], [role])");
  const isCorner =
    cells.length > 1 && cells[0] && !hasText(cells[0]) && domProperty(cells[0], "childElementCount") === 0;
  const headerCandidates = cells.slice(isCorner ? 1 : 0).filter(Boolean);
  // Under the first row, one cell from side to side is the title of a group of rows.
  return headerCandidates.length > 0 && headerCandidates.every(isHeader) && (index === 0 || new Set(cells).size > 1);
}

/**
 * Tells whether a row holds the filter fields that a grid may keep among its headers.
 * @param {Row} row
 * @param {Row[]} rows
 * @returns {boolean}
 */
function isFilterRow({ element }, rows) {
  const parent = domProperty(element, "parentNode");
  const isAmongHeaders = parent === domProperty(rows[0].element, "parentNode") && !matches(element, "tr");
  // In a grid that has no data, only the row's class tells it from a row that is being edited.
  const isApartFromData =
    domProperty(rows[rows.length - 1].element, "parentNode") !== parent || matches(element, "[class*=header i]");
  return isAmongHeaders && isApartFromData && queryAll(element, "input").length > 0;
}

/**
 * Tells whether a table only arranges the page, so that its cells are read like any other blocks.
 * @param {Element} table
 * @returns {boolean}
 */
function isLayoutTable(table) {
  if (!(table instanceof HTMLTableElement) || table.tHead || matches(table, "[role]")) return false;
  const cells = [0, 1].flatMap((index) => [...(table.rows[index]?.cells ?? [])]);
  if (cells.some((cell) => matches(cell, "th"))) return false;
  return ["table", "h1", "h2", "pre"].some((tag) => table.getElementsByTagName(tag)[0]);
}

/**
 * Returns the table to which the rows inside the element belong.
 * @param {Element} element
 * @param {CurrentTable | undefined} currentTable The table that the reader was in when it came to the element.
 * @returns {CurrentTable | undefined}
 */
export function tableForChildren(element, currentTable) {
  if (!matches(element, TABLES)) return matches(element, LAYOUT_TABLES) ? undefined : currentTable;
  return isLayoutTable(element) ? undefined : { element, isGrid: matches(element, "[role$=grid]"), isWritten: false };
}

/**
 * Scores how likely a table is to be what the page is about.
 * @param {Element} table
 * @returns {number}
 */
export function prominenceOf(table) {
  const { width, height } = boxOf(table);
  const isAside = closest(table, "nav, aside, header, footer, [role=navigation], [role=complementary]") !== null;
  const isInDialog = closest(table, "dialog:modal, [aria-modal=true]") !== null;
  const weight = isAside || isLayoutTable(table) ? 0.001 : 1;
  return width * height * (isInDialog ? 1000 : weight);
}
