// Tells when a list or a grid draws only a part of its rows, so that no reader gives that part as the whole.

import { attribute, boxOf, closest, holds, isVisible, lineage, matches, real, tagOf, within } from "./dom.js";
import { shadowRoots } from "./shadows.js";
import { hasText } from "./shown.js";
import { countHeaderRows, countIn, layOut } from "./tables.js";

/**
 * @typedef {object} PartialList
 * @property {Element} list
 * @property {string} note Such as `20 of 500 rows are drawn`.
 * @property {number} [total] How many rows there are, if the page says so.
 * @property {number} [estimate] How many there seem to be, if it does not.
 * @property {boolean} [lacksColumns]
 */

const COUNTED_GRIDS = "[aria-rowcount], [aria-colcount]";
/** Only these can be a sign of a part: a count that the page declares, or room that a script has set aside. */
export const SIGNS_OF_A_PART = `${COUNTED_GRIDS}, [aria-setsize], [style*=height], [style*=padding]`;
const MIN_SPACER_PIXELS = 200;

/**
 * @param {Element} element
 * @param {"X" | "Y"} axis
 * @returns {Element} The nearest that scrolls around it, or else the page.
 */
export function scrollerAround(element, axis) {
  const scrolls = (/** @type {Element} */ outer) => {
    const range =
      axis === "X"
        ? real(outer, "scrollWidth") - real(outer, "clientWidth")
        : real(outer, "scrollHeight") - real(outer, "clientHeight");
    return range > 1 && /auto|scroll/.test(getComputedStyle(outer)[`overflow${axis}`]);
  };
  return lineage(element).drop(1).find(scrolls) ?? document.scrollingElement ?? document.documentElement;
}

/**
 * @param {Element} grid
 * @returns {PartialList | undefined}
 */
function partOfGrid(grid) {
  const { rows, columns } = layOut(grid);
  const headerCount = countHeaderRows(rows);
  const rowCount = countIn(grid, "aria-rowcount") ?? 0;
  const columnCount = countIn(grid, "aria-colcount") ?? 0;
  const drawn = rows.length - headerCount;
  const total = rowCount > 0 ? Math.max(rowCount - headerCount, drawn) : undefined;
  const lacksColumns = columnCount > columns.length && columns.length > 0;
  const shortfalls = [];
  if (rowCount > rows.length) shortfalls.push(`${drawn} of ${total} rows`);
  if (attribute(grid, "aria-rowcount") === "-1") shortfalls.push(`${drawn} of an unknown number of rows`);
  if (lacksColumns) shortfalls.push(`${columns.length} of ${columnCount} columns`);
  if (shortfalls.length === 0) return undefined;
  return { list: grid, note: `${shortfalls.join(" and ")} are drawn`, total, lacksColumns };
}

/**
 * @param {Element} list
 * @param {Element} item
 * @returns {PartialList | undefined}
 */
function partOfSet(list, item) {
  const drawn = within(list, "[aria-setsize]").length;
  const total = countIn(item, "aria-setsize");
  const isPart = total ? total > drawn : attribute(item, "aria-setsize") === "-1";
  if (!isPart) return undefined;
  return { list, note: `${drawn} of ${total ?? "an unknown number of"} items are drawn`, total };
}

/**
 * A list that declares nothing still sets room aside for the rows that it does not draw.
 * @param {Element} spacer
 * @returns {PartialList | undefined}
 */
function partBySpacer(spacer) {
  if (!(spacer instanceof HTMLElement)) return undefined;
  const { height, minHeight, paddingTop, paddingBottom } = real(spacer, "style");
  const sizes = [height, minHeight, paddingTop, paddingBottom].filter((size) => size.endsWith("px"));
  const reserved = Math.max(0, ...sizes.map(parseFloat));
  if (reserved < MIN_SPACER_PIXELS || /auto|scroll/.test(getComputedStyle(spacer).overflowY)) return undefined;
  const track = lineage(spacer).take(4).find(hasText);
  const items = track ? itemsIn(track) : [];
  const list = items[0]?.parentElement;
  if (!track || !list) return undefined;
  const boxes = items.map(boxOf);
  const extent = Math.max(...boxes.map(({ bottom }) => bottom)) - Math.min(...boxes.map(({ top }) => top));
  const whole = Math.max(boxOf(track).height, real(track, "scrollHeight"));
  const blank = whole - extent;
  const fillsView = extent >= 0.7 * real(scrollerAround(items[0], "Y"), "clientHeight");
  if (!fillsView || blank < Math.max(MIN_SPACER_PIXELS, (3 * extent) / items.length) || reserved < blank / 2.5) {
    return undefined;
  }
  const estimate = Math.round((items.length * whole) / extent);
  return { list, note: `${items.length} of about ${estimate} rows are drawn`, estimate };
}

/**
 * @param {Element} track
 * @returns {Element[]} The rows that hold nearly all of its text, if it has such rows.
 */
function itemsIn(track) {
  const lengthOf = (/** @type {Element} */ element) => real(element, "textContent").trim().length;
  const needed = lengthOf(track) * 0.7;
  for (let list = /** @type {Element | undefined} */ (track); list;) {
    /** @type {Element[]} */
    const children = [...real(list, "children")].filter((child) => hasText(child) && isVisible(child));
    if (children.length >= 3 && children.every((child) => tagOf(child) === tagOf(children[0]))) return children;
    list = children.find((child) => lengthOf(child) >= needed);
  }
  return [];
}

/** @returns {(element: Element) => PartialList | undefined} Gives each list once, at the first sign of it. */
export function partFinder() {
  /** @type {Set<Element>} */
  const seen = new Set();
  /** @type {(list: Element) => boolean} */
  const isNew = (list) => !seen.has(list) && Boolean(seen.add(list));
  return (element) => {
    if (!matches(element, SIGNS_OF_A_PART)) return undefined;
    if (matches(element, COUNTED_GRIDS)) return partOfGrid(element);
    if (closest(element, "[aria-rowcount]")) return undefined;
    if (matches(element, "[aria-setsize]")) {
      const list = closest(element, "ul, ol, [role=list], [role=listbox], [role=feed], [role=tree], [role=menu]");
      return list && isNew(list) ? partOfSet(list, element) : undefined;
    }
    const part = partBySpacer(element);
    return part && !isCounted(part.list) && isNew(part.list) ? part : undefined;
  };
}

/** @param {Element} list */
function isCounted(list) {
  return closest(list, "[aria-rowcount]") !== null || within(list, "[aria-setsize]").length > 0;
}

/** @returns {PartialList[]} Every list of the document that is drawn in part. */
export function partialLists() {
  const partAt = partFinder();
  const signs = [document, ...shadowRoots(document)].flatMap((root) => within(root, SIGNS_OF_A_PART));
  return signs.filter((sign) => Element.prototype.checkVisibility.call(sign)).flatMap((sign) => partAt(sign) ?? []);
}

/**
 * @param {Element | undefined} item
 * @returns {PartialList | undefined} The list that it is in, if that is drawn in part.
 */
export function partAround(item) {
  return item && partialLists().findLast(({ list }) => holds(list, item));
}
