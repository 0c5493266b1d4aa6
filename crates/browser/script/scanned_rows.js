// Keeps each row that a scan comes across once, in order.

import { boxOf, domProperty } from "./dom.js";

/** @import { DrawnRow, PlacedRow, Scan } from "./scanning.js" */

const COMPARED_ROWS = 50;

/**
 * Returns the box through which the scroller's content is seen.
 * @param {Element} scroller
 * @returns {DOMRect}
 */
export function viewportOf(scroller) {
  return scroller === document.scrollingElement ? new DOMRect(0, 0, innerWidth, innerHeight) : boxOf(scroller);
}

/**
 * Returns the run of neighbouring rows that is in or nearest to the view. A grid keeps the row that has the focus,
 * however far it is from the others.
 * @param {Scan} scan
 * @returns {DrawnRow[]}
 */
export function rowsInView({ drawnRows, scroller, partialList }) {
  if (!partialList) return drawnRows();
  const view = viewportOf(scroller);
  /** @type {{items: DrawnRow[], top: number, bottom: number}[]} */
  const runs = [];
  for (const item of drawnRows()) {
    const { top, bottom } = boxOf(item.element);
    const run = runs.at(-1);
    if (run && (top - run.bottom < view.height / 2 || item.index === undefined) && top - run.bottom < 2 * view.height) {
      run.items.push(item);
      run.bottom = Math.max(run.bottom, bottom);
    } else {
      runs.push({ items: [item], top, bottom });
    }
  }
  const overlap = (/** @type {{top: number, bottom: number}} */ { top, bottom }) =>
    Math.min(bottom, view.bottom) - Math.max(top, view.top);
  return runs.sort((a, b) => overlap(b) - overlap(a))[0]?.items ?? [];
}

/**
 * Adds drawn rows to the scan. Rows are merged by index if all have one, and otherwise by their text and position.
 * @param {Scan} scan
 * @param {DrawnRow[]} items
 */
export function recordRows(scan, items) {
  if (items.every(({ index }) => index !== undefined)) {
    for (const { index = 0, read } of items) {
      const values = scan.rowsByIndex.get(index) ?? new Map();
      for (const [name, value] of read()) if (value || !values.get(name)) values.set(name, value);
      scan.rowsByIndex.set(index, values);
    }
    return;
  }
  const view = viewportOf(scan.scroller);
  const origin = view.top - domProperty(scan.scroller, "scrollTop");
  const minY = (scan.recentRows[0]?.y ?? -Infinity) - view.height;
  const rows = items.flatMap(({ element, read }) => {
    const y = boxOf(element).top - origin;
    if (y < minY) return [];
    const values = read();
    return [{ values, text: JSON.stringify([...values]), y }];
  });
  const { keptCount, newRows } = joinBatches(scan.recentRows, rows, view.height / 2);
  for (let dropped = keptCount; dropped < scan.recentRows.length; dropped++)
    scan.rowsByIndex.delete(scan.rowsByIndex.size - 1);
  for (const { values } of newRows) scan.rowsByIndex.set(scan.rowsByIndex.size, values);
  scan.recentRows = [...scan.recentRows.slice(0, keptCount), ...newRows].slice(-COMPARED_ROWS);
}

/**
 * Joins the drawn rows to the earlier ones. Two rows may read the same, all rows move a little as a list measures them,
 * and a footer moves along. So the batches are joined at the row that has moved least, and the earlier rows after it
 * are replaced.
 * @param {PlacedRow[]} earlier
 * @param {PlacedRow[]} drawn
 * @param {number} maxShift
 * @returns {{keptCount: number, newRows: PlacedRow[]}} How many of the earlier rows stay, and the rows that follow
 *   them.
 */
function joinBatches(earlier, drawn, maxShift) {
  const indexesByText = Map.groupBy(drawn.keys(), (index) => drawn[index].text);
  const lastY = earlier.at(-1)?.y ?? -Infinity;
  let smallestShift = maxShift;
  let join;
  for (const [earlierIndex, { text, y }] of earlier.entries()) {
    for (const drawnIndex of indexesByText.get(text) ?? []) {
      const shift = Math.round(Math.abs(drawn[drawnIndex].y - y));
      if (shift >= smallestShift) continue;
      smallestShift = shift;
      join = { keptCount: earlierIndex + 1, newRows: drawn.slice(drawnIndex + 1) };
    }
  }
  return join ?? { keptCount: earlier.length, newRows: drawn.filter(({ y }) => y > lastY + 1) };
}
