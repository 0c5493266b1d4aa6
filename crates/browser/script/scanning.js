// Scrolls through a list that draws a part of its rows at a time.

import { boxOf, domProperty, queryAll } from "./dom.js";
import { readListStart, startsAlike } from "./list_start.js";
import { waitForMovingRows } from "./moving_rows.js";
import { nextFrame } from "./rest.js";
import { recordRows, rowsInView, viewportOf } from "./scanned_rows.js";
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
 * @property {Element | undefined} sideScroller There is one if the grid draws only a part of its columns.
 * @property {PartialList | undefined} partialList
 * @property {Map<number, RowValues>} rowsByIndex The rows so far. Rows without an index are numbered as they come.
 * @property {PlacedRow[]} recentRows The last rows that were recorded without an index.
 * @property {boolean} isAtEnd
 * @property {boolean} hasChanged Whether the list was seen to change during the scan.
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
const MAX_ATTEMPTS = 2;
const BLANK_ROW_TIMEOUT_MS = 3000;
/** A row that is pinned to the bottom is kept early, so a few more are read than were asked for. */
const SPARE_ROWS = 10;

/** @type {{current: {scan: Scan}, steps: AsyncGenerator<void>, restore: () => void} | undefined} */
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
 * Scrolls to the top of the list, and pauses there.
 * @param {Scan} scan
 * @returns {AsyncGenerator<void>}
 */
async function* scrollToTop(scan) {
  const { scroller } = scan;
  // A list that is read from the bottom up, as a chat is, counts its positions below zero.
  if (domProperty(scroller, "scrollTop") <= 0 && getComputedStyle(scroller).flexDirection !== "column-reverse") return;
  const move = () => scrollInstantly(scroller, { top: -domProperty(scroller, "scrollHeight") });
  await moveAndWait(scan, move, NEW_ROWS_TIMEOUT_MS);
  yield;
}

/**
 * Scans the list, and then looks at its start once more. A list that has changed meanwhile, as it does when a filter
 * comes late, is scanned again.
 * @param {{scan: Scan}} current Holds the latest attempt.
 * @param {RowRequest} request
 * @returns {AsyncGenerator<void>}
 */
async function* scanUntilSteady(current, request) {
  for (let attempt = 1; ; attempt++) {
    const { scan } = current;
    yield* scrollToTop(scan);
    const start = readListStart(rowsInView(scan));
    yield* scanRows(scan, request);
    // While the first rows are still there, a move would wait in vain for new ones.
    const isStartDrawn = !scan.partialList && startsAlike(start, readListStart(scan.drawnRows()));
    if (!isStartDrawn) yield* scrollToTop(scan);
    await waitForMovingRows();
    const next = newScan(scan.drawnRows);
    const hasShrunk = (next.partialList?.total ?? 0) < (scan.partialList?.total ?? 0);
    scan.hasChanged = hasShrunk || !startsAlike(start, readListStart(rowsInView(next)));
    if (!scan.hasChanged || attempt === MAX_ATTEMPTS) return;
    current.scan = next;
  }
}

/**
 * Scrolls down until it has enough rows. It pauses after each move, so that the server can wait for the requests that
 * the move has set off.
 * @param {Scan} scan
 * @param {RowRequest} request
 * @returns {AsyncGenerator<void>}
 */
async function* scanRows(scan, { offset, limit }) {
  const { scroller, sideScroller } = scan;
  const position = () => domProperty(scroller, "scrollTop");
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
 * Finds the elements that scroll the rows, and makes a scan that has read none yet.
 * @param {() => DrawnRow[]} drawnRows
 * @returns {Scan}
 */
function newScan(drawnRows) {
  const elements = drawnRows().map(({ element }) => element);
  const found = partialListAround(elements);
  // A selector may pick only some rows, and the list's own count then says nothing of those.
  const isSubset = found && elements.length < found.drawn * 0.8;
  const partialList = isSubset ? { ...found, total: undefined, estimate: undefined } : found;
  const scroller = scrollerAround(partialList?.sample ?? elements.at(-1) ?? document.documentElement, "Y");
  const cells = partialList?.lacksColumns ? queryAll(partialList.list, "[aria-colindex]") : [];
  const sideScrollers = Map.groupBy(cells, (cell) => scrollerAround(cell, "X"));
  const sideScroller = [...sideScrollers].sort(([, a], [, b]) => b.length - a.length)[0]?.[0];
  const progress = { rowsByIndex: new Map(), recentRows: [], isAtEnd: false, hasChanged: false };
  return { drawnRows, scroller, sideScroller, partialList, ...progress };
}

/**
 * Prepares a scan that `advanceScan` then drives.
 * @param {() => DrawnRow[]} drawnRows
 * @param {RowRequest} request
 */
export function startScan(drawnRows, request) {
  stopScan();
  const current = { scan: newScan(drawnRows) };
  const { scroller, sideScroller } = current.scan;
  const top = domProperty(scroller, "scrollTop");
  const left = sideScroller && domProperty(sideScroller, "scrollLeft");
  const restore = () => {
    activeScan = undefined;
    scrollInstantly(scroller, { top });
    if (sideScroller) scrollInstantly(sideScroller, { left });
  };
  activeScan = { current, steps: scanUntilSteady(current, request), restore };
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
  const { scan } = activeScan.current;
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
  if (scan.hasChanged) return "the list changed during the scrolling, so rows may be out of date, missing or repeated";
  const incomplete = countIncomplete(scan, rows);
  if (incomplete > 0 && partialList?.lacksColumns) return `in ${incomplete} rows, some columns were never drawn`;
  if (!isAtEnd) return partialList?.total ? undefined : "more rows follow those that were counted";
  if (kept.size < (partialList?.total ?? 0)) {
    return `scrolling reached ${kept.size} of the ${partialList?.total} rows that the list has`;
  }
  const isFarShort = kept.size < (partialList?.estimate ?? 0) / 2;
  return isFarShort ? `scrolling reached ${kept.size} of about ${partialList?.estimate} rows` : undefined;
}
