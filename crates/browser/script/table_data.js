// Reads a table into its headers and its rows.

import { Fault, boxOf, collapseWhitespace, isVisible, matches } from "./dom.js";
import { queryInScope } from "./page_data.js";
import { inShownOrder } from "./order.js";
import { collectRows, startScan } from "./scanning.js";
import { TABLES, countHeaderRows, layOutTable, prominenceOf } from "./tables.js";
import { findScope } from "./targets.js";
import { cellText, cellValue } from "./text.js";

/** @import { DrawnRow, RowRequest } from "./scanning.js" */
/** @import { Row } from "./tables.js" */
/** @import { Target } from "./targets.js" */
/** @typedef {RowRequest & {target: Target, index?: number | null}} TableRequest */

/**
 * @typedef {object} TableSource
 * @property {number} index
 * @property {number} tableCount
 * @property {Map<number, string>} headers The header of each column that has been drawn so far.
 * @property {() => DrawnRow[]} drawnRows
 */

const FILTER_CELLS = ":is(td, [role$=cell]):has(input, select)";

/** @type {TableSource | undefined} */
let scannedTable;

/**
 * Returns the name of a column, joining its header cells from the top down.
 * @param {Row[]} headerRows
 * @param {number} position
 * @returns {string}
 */
export function headerText(headerRows, position) {
  const cells = [...new Set(headerRows.map(({ cells }) => cells[position]))];
  // A column's filter and the icons of its menu are not its name.
  const names = cells.filter((cell, rowIndex) => cell && (rowIndex === 0 || !matches(cell, FILTER_CELLS)));
  const words = names.map((cell) => cellText(cell, { icons: [] })).join(" ");
  return collapseWhitespace(words) || collapseWhitespace(names.map((cell) => cellText(cell)).join(" "));
}

/**
 * Returns the header rows from the table just above. A table whose head stays in view often keeps that head there.
 * @param {Element} table
 * @param {Element | undefined} previousTable
 * @param {number} columnCount
 * @returns {Row[]}
 */
function detachedHeaderRows(table, previousTable, columnCount) {
  if (!previousTable || Math.abs(boxOf(previousTable).width - boxOf(table).width) > 40) return [];
  const { rows, columns } = layOutTable(previousTable);
  // It may have one more column, over the scroll bar.
  const fits = columns.length === columnCount || columns.length === columnCount + 1;
  return fits && countHeaderRows(rows) === rows.length ? rows : [];
}

/**
 * Picks the table with the requested index, or else the most prominent one.
 * @param {TableRequest} request
 * @returns {{table: Element, previousTable: Element | undefined, index: number, tableCount: number}}
 */
function chooseTable({ target, index: requestedIndex }) {
  const scope = findScope(target);
  const scopeTable = scope instanceof HTMLTableElement ? [scope] : [];
  const tables = inShownOrder([...new Set([...scopeTable, ...queryInScope(scope, TABLES)])].filter(isVisible));
  const scores = tables.map((table) => (table === scope ? Infinity : prominenceOf(table)));
  const index = requestedIndex ?? scores.indexOf(Math.max(...scores));
  const table = tables[index];
  if (!table) throw new Fault(`There is no such table: ${tables.length} are shown there. Try extract, or frame_list.`);
  return { table, previousTable: tables[index - 1], index, tableCount: tables.length };
}

/**
 * Picks a table, and returns the source from which its rows and headers are read as they are drawn.
 * @param {TableRequest} request
 * @returns {TableSource}
 */
function openTable(request) {
  let chosen = chooseTable(request);
  /** @type {Map<number, string>} */
  const headers = new Map();
  const drawnRows = () => {
    // A page may answer a scroll by drawing the whole table anew.
    if (!chosen.table.isConnected) chosen = chooseTable(request);
    const { table, previousTable } = chosen;
    const { rows, columns } = layOutTable(table);
    const ownHeaderRows = rows.splice(0, countHeaderRows(rows));
    const headerRows =
      ownHeaderRows.length > 0 ? ownHeaderRows : detachedHeaderRows(table, previousTable, columns.length);
    columns.forEach((column, position) => {
      if (!headers.get(column)) headers.set(column, headerText(headerRows, position));
    });
    return rows.map(({ element, index, cells }) => {
      const read = () => new Map(columns.map((column, position) => [column, cellValue(cells[position])]));
      return { element, index, read };
    });
  };
  return { index: chosen.index, tableCount: chosen.tableCount, headers, drawnRows };
}

/**
 * Begins to scroll through a table.
 * @param {TableRequest} request
 */
export function startTableScan(request) {
  scannedTable = openTable(request);
  startScan(scannedTable.drawnRows, request);
}

/**
 * Returns a table's headers and the requested range of its rows, from the scan if there was one.
 * @param {TableRequest} request
 * @returns {Record<string, unknown>}
 */
export function readTable(request) {
  const source = (request.isScanned && scannedTable) || openTable(request);
  scannedTable = undefined;
  const { total, values, partial } = collectRows(source.drawnRows, request);
  const columns = [...source.headers.keys()].sort((a, b) => a - b);
  const headers = columns.map((column) => source.headers.get(column));
  return {
    tables: source.tableCount,
    index: source.index,
    headers: headers.some(Boolean) ? headers : [],
    total,
    partial,
    items: values.map((row) => columns.map((column) => row.get(column) ?? "")),
  };
}
