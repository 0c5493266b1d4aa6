// Scrolls through a list that draws a part of its rows at a time, and keeps each row once, in order.

import { boxOf, domProperty, queryAll } from "./dom.js";
import { nextFrame } from "./rest.js";
import { hasText } from "./shown.js";
import { partialListAround, scrollerAround } from "./virtual.js";

/** @import { PartialList } from "./virtual.js" */

/** @typedef {Map<string | number, string | null>} RowValues The keys are field names or column numbers. */

/**
 * @typedef {object} DrawnRow
 * @property {Element} element
 * @property {number | undefined} index Its place in the whole list, if the page gives one.
 * @property {() => RowValues} read
 */

/** @typedef {{values: RowValues, text: string, y: number}} PlacedRow */

/**
 * @typedef {object} Scan
 * @property {() => DrawnRow[]} drawnRows
 * @property {Element} scroller
 * @property {PartialList | undefined} partialList
 * @property {Map<number, RowValues>} rowsByIndex The rows so far. Rows without an index are numbered as they come.
 * @property {PlacedRow[]} recentRows The last rows that were recorded without an index.
 * @property {boolean} isAtEnd
 */

/**
 * @typedef {object} CollectedRows
 * @property {number} total
 * @property {RowValues[]} values The values of the rows that were asked for.
 * @property {string | undefined} partial Says what was left out, if anything was.
 */

/** @typedef {{offset: number, limit: number, isScanned?: boolean}} RowRequest */

const NEW_ROWS_TIMEOUT_MS = 1000;
const NEW_COLUMNS_TIMEOUT_MS = 500;
const MAX_SWEEPS = 3;
const BLANK_ROW_TIMEOUT_MS = 3000;
/** A row that is pinned to the bottom is kept early, so a few more are read than were asked for. */
const SPARE_ROWS = 10;
const COMPARED_ROWS = 50;

/** @type {{scan: Scan, steps: AsyncGenerator<void>, restore: () => void} | undefined} */
let activeScan;

/**
 * Scrolls to a position at once, whatever scrolling behaviour the page has set.
 * @param {Element} scroller
 * @param {ScrollToOptions} position
 */
function scrollInstantly(scroller, position) {
  Reflect.apply(Element.prototype.scrollTo, scroller, [{ ...position, behavior: "instant" }]);
}

/**
 * Returns the box through which the scroller's content is seen.
 * @param {Element} scroller
 * @returns {DOMRect}
 */
function viewportOf(scroller) {
  return scroller === document.scrollingElement ? new DOMRect(0, 0, innerWidth, innerHeight) : boxOf(scroller);
}

/**
 * Returns the run of neighbouring rows that is in or nearest to the view. A grid keeps the row that has the focus,
 * however far it is from the others.
 * @param {Scan} scan
 * @returns {DrawnRow[]}
 */
function rowsInView({ drawnRows, scroller, partialList }) {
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
 * Scrolls, and waits until the rows have changed and then stood still for a frame.
 * @param {Scan} scan
 * @param {() => void} move
 * @param {number} timeout
 * @returns {Promise<void>}
 */
async function moveAndWait(scan, move, timeout) {
  const elements = () => scan.drawnRows().map(({ element }) => element);
  const textContentOf = (/** @type {Element} */ element) => domProperty(element, "textContent");
  const textState = () => textContentOf(scan.scroller) + elements().map(textContentOf).join();
  const isBlank = (/** @type {Element} */ row) => !hasText(row) && queryAll(row, "img, svg, input").length === 0;
  const before = textState();
  const startTime = performance.now();
  move();
  for (let previous = before; ;) {
    await nextFrame();
    const current = textState();
    const isLoading = elements().some(isBlank);
    const isDrawn = current !== before && current === previous && !isLoading;
    if (isDrawn || performance.now() - startTime > (isLoading ? BLANK_ROW_TIMEOUT_MS : timeout)) return;
    previous = current;
  }
}

/**
 * Adds drawn rows to the scan. Rows are merged by index if all have one, and otherwise by their text and position.
 * @param {Scan} scan
 * @param {DrawnRow[]} items
 */
function recordRows(scan, items) {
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

/**
 * Sweeps sideways once, and records the cells that come into view. It pauses after each move.
 * @param {Scan} scan
 * @param {Element} scroller
 * @returns {AsyncGenerator<void>}
 */
async function* scanColumns(scan, scroller) {
  const range = domProperty(scroller, "scrollWidth") - domProperty(scroller, "clientWidth");
  const direction = getComputedStyle(scroller).direction === "rtl" ? -1 : 1;
  // Frozen columns take up a part of the view.
  const stepCount = Math.ceil(range / (domProperty(scroller, "clientWidth") * 0.6));
  const positions = Array.from({ length: stepCount + 1 }, (_, step) => (direction * range * step) / stepCount);
  if (Math.abs(domProperty(scroller, "scrollLeft")) > range / 2) positions.reverse();
  for (const left of positions) {
    if (Math.abs(left - domProperty(scroller, "scrollLeft")) < 1) continue;
    await moveAndWait(scan, () => scrollInstantly(scroller, { left }), NEW_COLUMNS_TIMEOUT_MS);
    yield;
    recordRows(scan, rowsInView(scan));
  }
}

/**
 * Sweeps sideways until no row lacks a column. A grid may draw rows or cells late, so that they miss a part of a sweep.
 * @param {Scan} scan
 * @param {Element} scroller
 * @returns {AsyncGenerator<void>}
 */
async function* scanAllColumns(scan, scroller) {
  for (let sweep = 0; sweep < MAX_SWEEPS; sweep++) {
    const countBefore = scan.rowsByIndex.size;
    yield* scanColumns(scan, scroller);
    const rows = rowsInView(scan).flatMap(({ index = 0 }) => scan.rowsByIndex.get(index) ?? []);
    if (scan.rowsByIndex.size === countBefore && countIncomplete(scan, rows) === 0) return;
  }
}

/**
 * Counts the rows that lack a column that other rows have.
 * @param {Scan} scan
 * @param {RowValues[]} rows
 * @returns {number}
 */
function countIncomplete({ rowsByIndex: kept }, rows) {
  const width = kept.values().reduce((widest, { size }) => Math.max(widest, size), 0);
  return rows.filter(({ size }) => size < width).length;
}

/**
 * Scrolls down from the top until it has enough rows. It pauses after each move, so that the server can wait for the
 * requests that the move has set off.
 * @param {Scan} scan
 * @param {Element | undefined} sideScroller
 * @param {RowRequest} request
 * @returns {AsyncGenerator<void>}
 */
async function* scanRows(scan, sideScroller, { offset, limit }) {
  const { scroller } = scan;
  const position = () => domProperty(scroller, "scrollTop");
  // A list that is read from the bottom up, as a chat is, counts its positions below zero.
  if (position() > 0 || getComputedStyle(scroller).flexDirection === "column-reverse") {
    await moveAndWait(
      scan,
      () => scrollInstantly(scroller, { top: -domProperty(scroller, "scrollHeight") }),
      NEW_ROWS_TIMEOUT_MS,
    );
    yield;
  }
  for (let hasMoved = true; ;) {
    const countBefore = scan.rowsByIndex.size;
    const items = rowsInView(scan);
    recordRows(scan, items);
    scan.isAtEnd = !hasMoved && scan.rowsByIndex.size === countBefore;
    if (scan.isAtEnd) return;
    const isIndexed = items[0]?.index !== undefined;
    if (sideScroller && isIndexed && scan.rowsByIndex.size > offset) yield* scanAllColumns(scan, sideScroller);
    const reachedCount = isIndexed ? countReached(scan, items) : scan.rowsByIndex.size;
    scan.isAtEnd = reachedCount >= (scan.partialList?.total ?? Infinity);
    if (scan.isAtEnd || reachedCount >= offset + limit + SPARE_ROWS) return;
    const startPosition = position();
    const top = startPosition + nextScrollStep(scan, items.at(-1));
    await moveAndWait(scan, () => scrollInstantly(scroller, { top }), NEW_ROWS_TIMEOUT_MS);
    hasMoved = position() !== startPosition;
    yield;
  }
}

/**
 * Counts the rows down to the end of those in view. After a sort, a grid shows rows that are on their way to places
 * further down, and those have not been reached yet.
 * @param {Scan} scan
 * @param {DrawnRow[]} items
 * @returns {number}
 */
function countReached({ rowsByIndex }, items) {
  const indexes = items.map(({ index = 0 }) => index).sort((a, b) => a - b);
  let lastIndex = indexes[Math.floor(indexes.length / 4)];
  while (indexes.includes(lastIndex + 1)) lastIndex++;
  return [...rowsByIndex.keys()].filter((index) => index <= lastIndex).length;
}

/**
 * Returns how far the list can be scrolled without passing over a row.
 * @param {Scan} scan
 * @param {DrawnRow | undefined} last
 * @returns {number}
 */
function nextScrollStep({ scroller, partialList }, last) {
  const view = viewportOf(scroller);
  const safeStep = view.height * 0.8;
  // With no index, the last row of a virtual list may be a footer that stands far below the others.
  if (!last || (partialList && last.index === undefined)) return safeStep;
  return Math.max(safeStep, boxOf(last.element).bottom - view.top - view.height / 3);
}

/**
 * Finds the elements that scroll the rows, and prepares a scan that `advanceScan` then drives.
 * @param {() => DrawnRow[]} drawnRows
 * @param {RowRequest} request
 */
export function startScan(drawnRows, request) {
  stopScan();
  const elements = drawnRows().map(({ element }) => element);
  const found = partialListAround(elements);
  // A selector may pick only some rows, and the list's own count then says nothing of those.
  const isSubset = found && elements.length < found.drawn * 0.8;
  const partialList = isSubset ? { ...found, total: undefined, estimate: undefined } : found;
  const scroller = scrollerAround(partialList?.sample ?? elements.at(-1) ?? document.documentElement, "Y");
  const cells = partialList?.lacksColumns ? queryAll(partialList.list, "[aria-colindex]") : [];
  const sideScrollers = Map.groupBy(cells, (cell) => scrollerAround(cell, "X"));
  const sideScroller = [...sideScrollers].sort(([, a], [, b]) => b.length - a.length)[0]?.[0];
  const top = domProperty(scroller, "scrollTop");
  const left = sideScroller && domProperty(sideScroller, "scrollLeft");
  const restore = () => {
    activeScan = undefined;
    scrollInstantly(scroller, { top });
    if (sideScroller) scrollInstantly(sideScroller, { left });
  };
  /** @type {Scan} */
  const scan = { drawnRows, scroller, partialList, rowsByIndex: new Map(), recentRows: [], isAtEnd: false };
  activeScan = { scan, steps: scanRows(scan, sideScroller, request), restore };
}

/** Scrolls back to where the scan began. */
export function stopScan() {
  activeScan?.restore();
}

/**
 * Makes the scan's next move, and tells whether the scan is over.
 * @returns {Promise<boolean>}
 */
export async function advanceScan() {
  return (await activeScan?.steps.next())?.done ?? true;
}

/**
 * Returns the requested range of rows. After a scan they come from the scan, and otherwise from what is drawn.
 * @param {() => DrawnRow[]} drawnRows
 * @param {RowRequest} request
 * @returns {CollectedRows}
 */
export function collectRows(drawnRows, { offset, limit, isScanned }) {
  if (!isScanned || !activeScan) {
    const items = drawnRows();
    const values = items.slice(offset, offset + limit).map(({ read }) => read());
    return { total: items.length, values, partial: partialListAround(items.map(({ element }) => element))?.note };
  }
  const { scan } = activeScan;
  stopScan();
  const allRows = [...scan.rowsByIndex].sort(([a], [b]) => a - b).map(([, values]) => values);
  const values = allRows.slice(offset, offset + limit);
  const total = scan.isAtEnd ? allRows.length : (scan.partialList?.total ?? allRows.length);
  return { total, values, partial: describeShortfall(scan, values) };
}

/**
 * Says which rows or columns the scan did not reach, if it missed any.
 * @param {Scan} scan
 * @param {RowValues[]} rows The rows that are returned.
 * @returns {string | undefined}
 */
function describeShortfall(scan, rows) {
  const { rowsByIndex: kept, partialList, isAtEnd } = scan;
  const incomplete = countIncomplete(scan, rows);
  if (incomplete > 0 && partialList?.lacksColumns) return `in ${incomplete} rows, some columns were never drawn`;
  if (!isAtEnd) return partialList?.total ? undefined : "more rows follow those that were counted";
  if (kept.size < (partialList?.total ?? 0)) {
    return `scrolling reached ${kept.size} of the ${partialList?.total} rows that the list has`;
  }
  const isFarShort = kept.size < (partialList?.estimate ?? 0) / 2;
  return isFarShort ? `scrolling reached ${kept.size} of about ${partialList?.estimate} rows` : undefined;
}
