// Reads each element that matches a selector into a record of named fields.

import { Fault, isRendered, queryAll, shadowRootOf } from "./dom.js";
import { collectRows, startScan } from "./scanning.js";
import { maskedAttribute } from "./secrets.js";
import { positiveIntegerAttribute } from "./tables.js";
import { selectAll } from "./targets.js";
import { shownMatches, textOf } from "./text.js";

/** @import { DrawnRow, RowRequest } from "./scanning.js" */
/** @typedef {RowRequest & {selector: string, fields: [string, string][]}} ExtractRequest */

/**
 * Returns the first match inside an item that is rendered, or else the first match.
 * @param {Element} item
 * @param {string} css
 * @returns {Element | undefined}
 */
function findInItem(item, css) {
  try {
    const lightMatches = queryAll(item, css.startsWith(">") ? `:scope ${css}` : css);
    const shadow = shadowRootOf(item);
    const found = lightMatches.length === 0 && shadow ? queryAll(shadow, css) : lightMatches;
    return found.find((element) => isRendered(element, getComputedStyle(element))) ?? found[0];
  } catch {
    throw new Fault('A field is not valid CSS. Write one such as "h3", "a@href" or "@id".', { detail: css });
  }
}

/**
 * Reads one field of an item.
 * @param {Element} item
 * @param {string} field A selector, an `@attribute`, or both, as in `a@href`.
 * @returns {string | null}
 */
function readField(item, field) {
  const [, css, name] = field.trim().match(/^(.*?)\s*(?:@([\w:-]+))?$/s) ?? [];
  const element = css ? findInItem(item, css) : item;
  if (!element) return null;
  if (!name) return textOf(element);
  const value = maskedAttribute(element, name);
  const isUrl = value && /^(href|src|action)$/.test(name);
  return (isUrl && URL.parse(value, document.baseURI)?.href) || value;
}

/**
 * Returns the items that are in the DOM now, in the order in which they are shown.
 * @param {ExtractRequest} request
 * @returns {DrawnRow[]}
 */
function drawnRecords({ selector, fields }) {
  const items = shownMatches(selectAll(selector)).map((element) => ({
    element,
    index: positiveIntegerAttribute(element, "aria-rowindex"),
    read: () => new Map(fields.map(([name, field]) => [name, readField(element, field)])),
  }));
  const isOneGrid = new Set(items.map(({ index }) => index)).size === items.length && items.every(({ index }) => index);
  return isOneGrid ? items.sort((a, b) => (a.index ?? 0) - (b.index ?? 0)) : items;
}

/**
 * Begins to scroll through the list of items.
 * @param {ExtractRequest} request
 */
export function startExtractScan(request) {
  startScan(() => drawnRecords(request), request);
}

/**
 * Returns the requested range of records, from the scan if there was one.
 * @param {ExtractRequest} request
 * @returns {{total: number, partial: string | undefined, items: Record<string, string | null>[]}}
 */
export function extract(request) {
  const { total, values, partial } = collectRows(() => drawnRecords(request), request);
  return { total, partial, items: values.map((record) => Object.fromEntries(record)) };
}
