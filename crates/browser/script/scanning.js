// Scrolls through a list that draws a part of its rows at a time, and keeps each row once, in order.

import { boxOf, real, within } from "./dom.js";
import { nextFrame } from "./rest.js";
import { hasText } from "./shown.js";
import { partAround, scrollerAround } from "./virtual.js";

/** @import { PartialList } from "./virtual.js" */

/** @typedef {Map<string | number, string | null>} Values By field or by column. */

/**
 * @typedef {object} Item
 * @property {Element} element
 * @property {number | undefined} index Its place in the whole list, if the page gives one.
 * @property {() => Values} read
 */

/**
 * @typedef {object} Scan
 * @property {() => Item[]} drawnItems
 * @property {Element} scroller
 * @property {PartialList | undefined} part
 * @property {Map<number, Values>} kept By index, or else by count.
 * @property {{text: string, y: number} | undefined} last The last that was kept of the rows that have no index.
 * @property {boolean} isAtEnd
 */

/**
 * @typedef {object} Gathered
 * @property {number} total
 * @property {Values[]} values Those of the rows that were asked for.
 * @property {string | undefined} partial What was left out, if anything was.
 */

/** @typedef {{offset: number, limit: number, isScanned?: boolean}} ItemRequest */

const NEW_ROWS_TIMEOUT_MS = 1000;
const NEW_COLUMNS_TIMEOUT_MS = 500;
const MAX_SWEEPS = 3;
const BLANK_ROW_TIMEOUT_MS = 3000;
/** A row that is pinned to the bottom is kept early, so a few more are read than were asked for. */
const SPARE_ROWS = 10;

/** @type {{scan: Scan, steps: AsyncGenerator<void>, restore: () => void} | undefined} */
let running;

/**
 * @param {Element} scroller
 * @param {ScrollToOptions} place
 */
function moveTo(scroller, place) {
  Reflect.apply(Element.prototype.scrollTo, scroller, [{ ...place, behavior: "instant" }]);
}

/** @param {Element} scroller */
function viewOf(scroller) {
  return scroller === document.scrollingElement ? new DOMRect(0, 0, innerWidth, innerHeight) : boxOf(scroller);
}

/**
 * A grid keeps the row that has the focus, however far it is from the others.
 * @param {Scan} scan
 * @returns {Item[]} The rows that follow on each other at or nearest to the view.
 */
function itemsInView({ drawnItems, scroller, part }) {
  if (!part) return drawnItems();
  const view = viewOf(scroller);
  /** @type {{items: Item[], top: number, bottom: number}[]} */
  const runs = [];
  for (const item of drawnItems()) {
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
 */
async function moveAndWait(scan, move, timeout) {
  const elements = () => scan.drawnItems().map(({ element }) => element);
  const state = () => elements().reduce((all, element) => `${all}\n${real(element, "textContent")}`, "");
  const isBlank = (/** @type {Element} */ row) => !hasText(row) && within(row, "img, svg, input").length === 0;
  const before = state();
  const began = performance.now();
  move();
  for (let previous = before; ;) {
    await nextFrame();
    const now = state();
    const isLoading = elements().some(isBlank);
    const isDrawn = now !== before && now === previous && !isLoading;
    if (isDrawn || performance.now() - began > (isLoading ? BLANK_ROW_TIMEOUT_MS : timeout)) return;
    previous = now;
  }
}

/**
 * @param {Scan} scan
 * @param {Item[]} items
 */
function keepItems(scan, items) {
  if (items.every(({ index }) => index !== undefined)) {
    for (const { index = 0, read } of items) {
      const values = scan.kept.get(index) ?? new Map();
      for (const [name, value] of read()) if (value || !values.get(name)) values.set(name, value);
      scan.kept.set(index, values);
    }
    return;
  }
  const origin = viewOf(scan.scroller).top - real(scan.scroller, "scrollTop");
  const rows = items.map(({ element, read }) => {
    const values = read();
    return { values, text: JSON.stringify([...values]), y: boxOf(element).top - origin };
  });
  for (const row of rows.slice(countKept(rows, scan.last))) {
    scan.kept.set(scan.kept.size, row.values);
    scan.last = row;
  }
}

/**
 * Rows move a little as a list measures them, and two may read the same. So both the text and the place are used.
 * @param {{text: string, y: number}[]} rows
 * @param {Scan["last"]} last
 * @returns {number} How many of the first rows were kept before.
 */
function countKept(rows, last) {
  if (!last) return 0;
  const distance = (/** @type {{y: number}} */ { y }) => Math.abs(y - last.y);
  const alike = rows.filter(({ text }) => text === last.text).reverse();
  const same = alike.sort((a, b) => distance(a) - distance(b))[0];
  return same ? rows.indexOf(same) + 1 : rows.findLastIndex(({ y }) => y <= last.y + 1) + 1;
}

/**
 * @param {Scan} scan
 * @param {Element} scroller
 * @returns {AsyncGenerator<void>}
 */
async function* scanColumns(scan, scroller) {
  const range = real(scroller, "scrollWidth") - real(scroller, "clientWidth");
  const direction = getComputedStyle(scroller).direction === "rtl" ? -1 : 1;
  // Frozen columns take up a part of the view.
  const stepCount = Math.ceil(range / (real(scroller, "clientWidth") * 0.6));
  const places = Array.from({ length: stepCount + 1 }, (_, step) => (direction * range * step) / stepCount);
  if (Math.abs(real(scroller, "scrollLeft")) > range / 2) places.reverse();
  for (const left of places) {
    if (Math.abs(left - real(scroller, "scrollLeft")) < 1) continue;
    await moveAndWait(scan, () => moveTo(scroller, { left }), NEW_COLUMNS_TIMEOUT_MS);
    yield;
    keepItems(scan, itemsInView(scan));
  }
}

/**
 * A grid may draw some rows or cells late. Those have then missed a part of the sweep, which is made again.
 * @param {Scan} scan
 * @param {Element} scroller
 * @returns {AsyncGenerator<void>}
 */
async function* scanAllColumns(scan, scroller) {
  for (let sweep = 0; sweep < MAX_SWEEPS; sweep++) {
    const countBefore = scan.kept.size;
    yield* scanColumns(scan, scroller);
    const rows = itemsInView(scan).flatMap(({ index = 0 }) => scan.kept.get(index) ?? []);
    if (scan.kept.size === countBefore && countIncomplete(scan, rows) === 0) return;
  }
}

/**
 * @param {Scan} scan
 * @param {Values[]} rows
 * @returns {number} How many of them lack a column that others have.
 */
function countIncomplete({ kept }, rows) {
  const width = kept.values().reduce((widest, { size }) => Math.max(widest, size), 0);
  return rows.filter(({ size }) => size < width).length;
}

/**
 * It pauses after each move, so that the server can wait for the requests that the move has set off.
 * @param {Scan} scan
 * @param {Element | undefined} sideScroller
 * @param {ItemRequest} request
 * @returns {AsyncGenerator<void>}
 */
async function* scanRows(scan, sideScroller, { offset, limit }) {
  const { scroller } = scan;
  if (real(scroller, "scrollTop") > 0) {
    await moveAndWait(scan, () => moveTo(scroller, { top: 0 }), NEW_ROWS_TIMEOUT_MS);
    yield;
  }
  for (;;) {
    const countBefore = scan.kept.size;
    const items = itemsInView(scan);
    keepItems(scan, items);
    scan.isAtEnd = scan.kept.size === countBefore;
    if (scan.isAtEnd) return;
    const view = viewOf(scroller);
    const end = boxOf(items[items.length - 1].element).bottom;
    const top = real(scroller, "scrollTop") + end - view.top - view.height / 3;
    if (sideScroller && items[0].index !== undefined && scan.kept.size > offset) {
      yield* scanAllColumns(scan, sideScroller);
    }
    scan.isAtEnd = scan.kept.size >= (scan.part?.total ?? Infinity);
    if (scan.isAtEnd || scan.kept.size >= offset + limit + SPARE_ROWS) return;
    await moveAndWait(scan, () => moveTo(scroller, { top }), NEW_ROWS_TIMEOUT_MS);
    yield;
  }
}

/**
 * @param {() => Item[]} drawnItems
 * @param {ItemRequest} request
 */
export function startScan(drawnItems, request) {
  stopScan();
  const first = drawnItems()[0]?.element ?? document.documentElement;
  const part = partAround(first);
  const scroller = scrollerAround(first, "Y");
  const cells = part?.lacksColumns ? within(part.list, "[aria-colindex]") : [];
  const sideScrollers = Map.groupBy(cells, (cell) => scrollerAround(cell, "X"));
  const sideScroller = [...sideScrollers].sort(([, a], [, b]) => b.length - a.length)[0]?.[0];
  const top = real(scroller, "scrollTop");
  const left = sideScroller && real(sideScroller, "scrollLeft");
  const restore = () => {
    running = undefined;
    moveTo(scroller, { top });
    if (sideScroller) moveTo(sideScroller, { left });
  };
  /** @type {Scan} */
  const scan = { drawnItems, scroller, part, kept: new Map(), last: undefined, isAtEnd: false };
  running = { scan, steps: scanRows(scan, sideScroller, request), restore };
}

/** Scrolls back to where the scan began. */
export function stopScan() {
  running?.restore();
}

/** @returns {Promise<boolean>} Whether the scan is over. */
export async function advanceScan() {
  return (await running?.steps.next())?.done ?? true;
}

/**
 * @param {() => Item[]} drawnItems
 * @param {ItemRequest} request
 * @returns {Gathered} What the scan has kept, after a scan. Otherwise what is drawn.
 */
export function gatherItems(drawnItems, { offset, limit, isScanned }) {
  if (!isScanned || !running) {
    const items = drawnItems();
    const values = items.slice(offset, offset + limit).map(({ read }) => read());
    return { total: items.length, values, partial: partAround(items[0]?.element)?.note };
  }
  const { scan } = running;
  stopScan();
  const all = [...scan.kept].sort(([a], [b]) => a - b).map(([, values]) => values);
  const values = all.slice(offset, offset + limit);
  const total = scan.isAtEnd ? all.length : (scan.part?.total ?? all.length);
  return { total, values, partial: shortfallOf(scan, values) };
}

/**
 * @param {Scan} scan
 * @param {Values[]} rows Those that are given.
 * @returns {string | undefined}
 */
function shortfallOf(scan, rows) {
  const { kept, part, isAtEnd } = scan;
  const incomplete = countIncomplete(scan, rows);
  if (incomplete > 0 && part?.lacksColumns) return `in ${incomplete} rows, some columns were never drawn`;
  if (!isAtEnd) return part?.total ? undefined : "more rows follow those that were counted";
  if (kept.size < (part?.total ?? 0))
    return `scrolling reached ${kept.size} of the ${part?.total} rows that the list has`;
  const isFarShort = kept.size < (part?.estimate ?? 0) / 2;
  return isFarShort ? `scrolling reached ${kept.size} of about ${part?.estimate} rows` : undefined;
}
