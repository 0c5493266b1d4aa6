// Tells when a list or a grid draws only a part of its rows, so that no reader gives that part as the whole.

import {
  attribute,
  boxOf,
  closest,
  containsDeep,
  domProperty,
  isVisible,
  matches,
  memoizeForTask,
  queryAll,
  selfAndAncestors,
} from "./dom.js";
import { shadowRoots } from "./shadows.js";
import { hasText } from "./shown.js";
import { countHeaderRows, layOutTable, positiveIntegerAttribute } from "./tables.js";

/**
 * @typedef {object} PartialList
 * @property {Element} list
 * @property {Element} sample A row from the middle of those that are drawn.
 * @property {number} drawn
 * @property {string} note A notice such as `20 of 500 rows are drawn`.
 * @property {number} [total] How many rows there are, if the page says so.
 * @property {number} [estimate] How many there seem to be, if it does not.
 * @property {boolean} [lacksColumns]
 */

const COUNTED_GRIDS = "[aria-rowcount], [aria-colcount]";
/**
 * Matches the possible signs of a partial list: a count that the page declares, or room that a script has set aside.
 */
export const PARTIAL_LIST_SIGNS = `${COUNTED_GRIDS}, [aria-setsize], [style*=height], [style*=padding]`;
const MIN_SPACER_PIXELS = 200;

/**
 * Returns the nearest scrollable ancestor, or else the page.
 * @param {Element} element
 * @param {"X" | "Y"} axis
 * @returns {Element}
 */
export function scrollerAround(element, axis) {
  const isScrollable = (/** @type {Element} */ ancestor) => {
    const range =
      axis === "X"
        ? domProperty(ancestor, "scrollWidth") - domProperty(ancestor, "clientWidth")
        : domProperty(ancestor, "scrollHeight") - domProperty(ancestor, "clientHeight");
    return range > 1 && /auto|scroll/.test(getComputedStyle(ancestor)[`overflow${axis}`]);
  };
  return selfAndAncestors(element).drop(1).find(isScrollable) ?? document.scrollingElement ?? document.documentElement;
}

/**
 * Describes a grid that declares more rows or columns than it draws.
 * @param {Element} grid
 * @returns {PartialList | undefined}
 */
function partialGridOf(grid) {
  const { rows, columns } = layOutTable(grid);
  const headerCount = countHeaderRows(rows);
  const rowCount = positiveIntegerAttribute(grid, "aria-rowcount") ?? 0;
  const columnCount = positiveIntegerAttribute(grid, "aria-colcount") ?? 0;
  const drawn = rows.length - headerCount;
  const total = rowCount > 0 ? Math.max(rowCount - headerCount, drawn) : undefined;
  const lacksColumns = columnCount > columns.length && columns.length > 0;
  const shortfalls = [];
  if (rowCount > rows.length) shortfalls.push(`${drawn} of ${total} rows`);
  if (attribute(grid, "aria-rowcount") === "-1") shortfalls.push(`${drawn} of an unknown number of rows`);
  if (lacksColumns) shortfalls.push(`${columns.length} of ${columnCount} columns`);
  if (shortfalls.length === 0) return undefined;
  const sample = rows[Math.floor((headerCount + rows.length) / 2)]?.element ?? grid;
  return { list: grid, sample, drawn, note: `${shortfalls.join(" and ")} are drawn`, total, lacksColumns };
}

/**
 * Describes a list whose items declare a larger set than is drawn.
 * @param {Element} list
 * @param {Element} item
 * @returns {PartialList | undefined}
 */
function partialSetOf(list, item) {
  const drawn = queryAll(list, "[aria-setsize]").length;
  const total = positiveIntegerAttribute(item, "aria-setsize");
  const isPartial = total ? total > drawn : attribute(item, "aria-setsize") === "-1";
  if (!isPartial) return undefined;
  return { list, sample: item, drawn, note: `${drawn} of ${total ?? "an unknown number of"} items are drawn`, total };
}

/**
 * Describes a list that declares no count, but sets room aside for the rows that it does not draw.
 * @param {Element} spacer
 * @returns {PartialList | undefined}
 */
function partialListBySpacer(spacer) {
  if (!(spacer instanceof HTMLElement)) return undefined;
  const { height, minHeight, paddingTop, paddingBottom } = domProperty(spacer, "style");
  const sizes = [height, minHeight, paddingTop, paddingBottom].filter((size) => size.endsWith("px"));
  const reserved = Math.max(0, ...sizes.map(parseFloat));
  if (reserved < MIN_SPACER_PIXELS || /auto|scroll/.test(getComputedStyle(spacer).overflowY)) return undefined;
  const track = selfAndAncestors(spacer).take(4).find(hasContent);
  const rows = track && measureRows(track);
  if (!rows || reserved < rows.blank / 2.5) return undefined;
  const { list, sample, drawn, estimate } = rows;
  // A column that is only stretched to some height has its items in the ordinary flow.
  const path = [...selfAndAncestors(sample)];
  const isStretched = path.includes(spacer) && !paddingTop && !paddingBottom;
  if (isStretched && !path.slice(0, path.indexOf(spacer)).some(isPlacedByScript)) return undefined;
  return { list, sample, drawn, note: `${drawn} of about ${estimate} rows are drawn`, estimate };
}

/**
 * Tells whether the element is positioned as a virtual list positions its rows.
 * @param {Element} element
 * @returns {boolean}
 */
function isPlacedByScript(element) {
  const { position, transform } = getComputedStyle(element);
  return position === "absolute" || transform !== "none" || matches(element, "[style*=top]");
}

/** Tells whether an element has text or a picture. It is cached, since thousands of spacers may share one track. */
const hasContent = memoizeForTask((/** @type {Element} */ element) => {
  return hasText(element) || queryAll(element, "img").length > 0;
});

/** Measures the rows of a track, if they fill the view and leave much of the track blank. */
const measureRows = memoizeForTask((/** @type {Element} */ track) => {
  const items = rowsInTrack(track);
  const list = items[0]?.parentElement;
  if (!list) return undefined;
  const boxes = items.map(boxOf);
  const top = boxes.reduce((min, box) => Math.min(min, box.top), Infinity);
  const extent = boxes.reduce((max, box) => Math.max(max, box.bottom), top) - top;
  const trackHeight = Math.max(boxOf(track).height, domProperty(track, "scrollHeight"));
  const blank = trackHeight - extent;
  const fillsView = extent >= 0.7 * domProperty(scrollerAround(items[0], "Y"), "clientHeight");
  if (!fillsView || blank < Math.max(MIN_SPACER_PIXELS, (3 * extent) / items.length)) return undefined;
  const estimate = Math.round((items.length * trackHeight) / extent);
  return { list, sample: items[items.length >> 1], drawn: items.length, blank, estimate };
});

/**
 * Returns the rows that hold most of a track's text, if it has such rows.
 * @param {Element} track
 * @returns {Element[]}
 */
function rowsInTrack(track) {
  const lengthOf = (/** @type {Element} */ element) => domProperty(element, "textContent").trim().length;
  const minLength = lengthOf(track) * 0.6;
  for (let list = /** @type {Element | undefined} */ (track); list;) {
    /** @type {Element[]} */
    const children = [...domProperty(list, "children")].filter((child) => hasContent(child) && isVisible(child));
    const inner = children.find((child) => lengthOf(child) >= minLength && child.childElementCount > 0);
    const isList = children.length >= 2 && (children.length >= 4 || !inner || children.every(isPlacedByScript));
    if (isList) return children;
    list = inner;
  }
  return [];
}

/**
 * Makes a function that reports each partial list once, at the first sign of it.
 * @returns {(element: Element) => PartialList | undefined}
 */
export function newPartialListFinder() {
  /** @type {Set<Element>} */
  const seen = new Set();
  /** @type {(list: Element) => boolean} */
  const isNew = (list) => {
    if (seen.has(list)) return false;
    seen.add(list);
    return true;
  };
  return (element) => {
    if (!matches(element, PARTIAL_LIST_SIGNS)) return undefined;
    if (matches(element, COUNTED_GRIDS)) return partialGridOf(element);
    if (closest(element, "[aria-rowcount]")) return undefined;
    if (matches(element, "[aria-setsize]")) {
      const list = closest(element, "ul, ol, [role=list], [role=listbox], [role=feed], [role=tree], [role=menu]");
      return list && isNew(list) ? partialSetOf(list, element) : undefined;
    }
    const partialList = partialListBySpacer(element);
    return partialList && !declaresCount(partialList.list) && isNew(partialList.list) ? partialList : undefined;
  };
}

/**
 * Tells whether ARIA attributes give the list's size, so that no estimate is needed.
 * @param {Element} list
 * @returns {boolean}
 */
function declaresCount(list) {
  return closest(list, "[aria-rowcount]") !== null || queryAll(list, "[aria-setsize]").length > 0;
}

/**
 * Returns every list of the document that is drawn in part.
 * @returns {PartialList[]}
 */
export function partialLists() {
  const partialListAt = newPartialListFinder();
  const signs = [document, ...shadowRoots(document)].flatMap((root) => queryAll(root, PARTIAL_LIST_SIGNS));
  return signs
    .filter((sign) => Element.prototype.checkVisibility.call(sign))
    .flatMap((sign) => partialListAt(sign) ?? []);
}

/** @type {() => boolean} */
export const hasPartialList = () => partialLists().length > 0;

/**
 * Returns the partial list that holds most of the items. With no items it returns any partial list, since that may have
 * some further down.
 * @param {Element[]} items
 * @returns {PartialList | undefined}
 */
export function partialListAround(items) {
  const counted = partialLists().map((partialList) => ({
    partialList,
    count: items.filter((item) => containsDeep(partialList.list, item)).length,
  }));
  const [fullest] = counted.reverse().sort((a, b) => b.count - a.count);
  return fullest && (fullest.count > 0 || items.length === 0) ? fullest.partialList : undefined;
}
