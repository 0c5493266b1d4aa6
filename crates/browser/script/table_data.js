// Reads a table into its headers and its rows.

import { Fault, boxOf, isVisible, matches, squeeze } from "./dom.js";
import { gather } from "./page_data.js";
import { inShownOrder } from "./order.js";
import { gatherItems, startScan } from "./scanning.js";
import { TABLES, countHeaderRows, layOut, prominenceOf } from "./tables.js";
import { findScope } from "./targets.js";
import { cellText, cellValue } from "./text.js";

/** @import { Item, ItemRequest } from "./scanning.js" */
/** @import { Row } from "./tables.js" */
/** @import { Target } from "./targets.js" */
/** @typedef {ItemRequest & {target: Target, index?: number | null}} TableRequest */

/**
 * @typedef {object} TableSource
 * @property {number} index
 * @property {number} tableCount
 * @property {Map<number, string>} headers By column, for each column that has been drawn so far.
 * @property {() => Item[]} drawnItems
 */

const FILTER_CELLS = ":is(td, [role$=cell]):has(input, select)";

/** @type {TableSource | undefined} */
let scannedTable;

/**
 * @param {Row[]} headerRows
 * @param {number} at
 * @returns {string} The name of that column, from the top down.
 */
export function headerText(headerRows, at) {
  const cells = [...new Set(headerRows.map(({ cells }) => cells[at]))];
  // A column's filter and the icons of its menu are not its name.
  const names = cells.filter((cell, down) => cell && (down === 0 || !matches(cell, FILTER_CELLS)));
  const words = names.map((cell) => cellText(cell, { icons: [] })).join(" ");
  return squeeze(words) || squeeze(names.map((cell) => cellText(cell)).join(" "));
}

/**
 * A table whose head stays in view often has that head in a table of its own, just above.
 * @param {Element} table
 * @param {Element | undefined} above
 * @param {number} columnCount
 * @returns {Row[]}
 */
function detachedHeaderRows(table, above, columnCount) {
  if (!above || Math.abs(boxOf(above).width - boxOf(table).width) > 40) return [];
  const { rows, columns } = layOut(above);
  // It may have one more column, over the scroll bar.
  const fits = columns.length === columnCount || columns.length === columnCount + 1;
  return fits && countHeaderRows(rows) === rows.length ? rows : [];
}

/** @param {TableRequest} request */
function chooseTable({ target, index: asked }) {
  const scope = findScope(target);
  const named = scope instanceof HTMLTableElement ? [scope] : [];
  const tables = inShownOrder([...new Set([...named, ...gather(scope, TABLES)])].filter(isVisible));
  const scores = tables.map((table) => (table === scope ? Infinity : prominenceOf(table)));
  const index = asked ?? scores.indexOf(Math.max(...scores));
  const table = tables[index];
  if (!table) throw new Fault(`There is no such table: ${tables.length} are shown there. Try extract, or frame_list.`);
  return { table, above: tables[index - 1], index, tableCount: tables.length };
}

/**
 * @param {TableRequest} request
 * @returns {TableSource}
 */
function openTable(request) {
  let chosen = chooseTable(request);
  /** @type {Map<number, string>} */
  const headers = new Map();
  const drawnItems = () => {
    // A page may answer a scroll by drawing the whole table anew.
    if (!chosen.table.isConnected) chosen = chooseTable(request);
    const { table, above } = chosen;
    const { rows, columns } = layOut(table);
    const own = rows.splice(0, countHeaderRows(rows));
    const headerRows = own.length > 0 ? own : detachedHeaderRows(table, above, columns.length);
    columns.forEach((column, at) => {
      if (!headers.get(column)) headers.set(column, headerText(headerRows, at));
    });
    return rows.map(({ element, index, cells }) => {
      const read = () => new Map(columns.map((column, at) => [column, cellValue(cells[at])]));
      return { element, index, read };
    });
  };
  return { index: chosen.index, tableCount: chosen.tableCount, headers, drawnItems };
}

/** @param {TableRequest} request */
export function startTableScan(request) {
  scannedTable = openTable(request);
  startScan(scannedTable.drawnItems, request);
}

/** @param {TableRequest} request */
export function readTable(request) {
  const source = (request.isScanned && scannedTable) || openTable(request);
  scannedTable = undefined;
  const { total, values, partial } = gatherItems(source.drawnItems, request);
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
