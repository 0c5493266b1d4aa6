// Gathers what a page holds as data: its links, tables, forms, metadata and repeated items.

import {
  Fault,
  attribute,
  holds,
  isVisible,
  labelsOf,
  matches,
  real,
  shadowOf,
  shorten,
  squeeze,
  within,
} from "./dom.js";
import { textReader } from "./reading.js";
import { describe, labelOf, roleOf, stateOf, wordsIn } from "./roles.js";
import { maskedAttribute } from "./secrets.js";
import { shadowRoots } from "./shadows.js";
import { findScope, refOf, selectAll } from "./targets.js";

/** @import { Target } from "./targets.js" */
/** @typedef {{offset: number, limit: number}} Paging */

const MOST_COLUMNS = 200;

/**
 * @param {Element} scope
 * @param {string} selector
 * @returns {Element[]} The matches that are drawn at or inside it, in shadow roots too.
 */
function gather(scope, selector) {
  const everywhere = [document, ...shadowRoots(document)].flatMap((root) => within(root, selector));
  return scope === document.documentElement ? everywhere : everywhere.filter((element) => holds(scope, element));
}

/** @param {Paging & {target: Target, contains?: string | null}} request */
export function readLinks({ target, contains, offset, limit }) {
  const all = gather(findScope(target), "a[href], area[href]").map((element) => ({
    element,
    text: shorten(labelOf(element) || squeeze(wordsIn(element, true)), 200),
    url: URL.parse(attribute(element, "href") ?? "", document.baseURI)?.href ?? "",
  }));
  const wanted = contains?.toLowerCase() ?? "";
  const found = all.filter(
    ({ text, url }) => /^(?!javascript:|data:)./.test(url) && `${text}\n${url}`.toLowerCase().includes(wanted),
  );
  const items = found.slice(offset, offset + limit).map(({ element, text, url }) => {
    return { ref: refOf(element), text, url: shorten(url, 2000), visible: isVisible(element) };
  });
  return { total: found.length, items };
}

/**
 * @param {Element[]} rows
 * @returns {Element[][]} A cell that spans several places stands in each.
 */
function gridOf(rows) {
  /** @type {Element[][]} */
  const grid = rows.map(() => []);
  rows.forEach((row, down) => {
    const cells = row instanceof HTMLTableRowElement ? [...row.cells] : within(row, "[role$=cell], [role$=header]");
    let across = 0;
    for (const cell of cells.filter((one) => one.checkVisibility())) {
      while (grid[down][across]) across++;
      const { colSpan = 1, rowSpan = 1 } = cell instanceof HTMLTableCellElement ? cell : {};
      for (const spanned of grid.slice(down, down + Math.min(rowSpan || 1000, 1000))) {
        for (let step = 0; step < colSpan && across + step < MOST_COLUMNS; step++) spanned[across + step] = cell;
      }
    }
  });
  return grid;
}

/** @param {Paging & {target: Target, index: number}} request */
export function readTable({ target, index, offset, limit }) {
  const tables = gather(findScope(target), "table, [role=table], [role=grid], [role=treegrid]").filter(isVisible);
  const table = tables[index];
  if (!table) throw new Fault(`There is no such table: ${tables.length} are shown there. Try extract, or frame_list.`);
  const rows = table instanceof HTMLTableElement ? [...table.rows] : within(table, "[role=row]");
  const grid = gridOf(rows.filter((row) => getComputedStyle(row).display !== "none")).filter((row) => row.length > 0);
  const isHeading = (/** @type {Element} */ cell) => matches(cell, "th, thead > * > *, [role=columnheader]");
  const firstOfData = grid.findIndex((row) => !row.every(isHeading));
  const headings = grid.splice(0, firstOfData < 0 ? 1 : firstOfData);
  const read = textReader();
  const valuesIn = (/** @type {Element} */ cell) =>
    within(cell, "input:not([type=checkbox], [type=radio], [type=hidden]), textarea").map(read).join(" ");
  const textOf = (/** @type {Element | undefined} */ cell) =>
    cell ? shorten(squeeze(read(cell) || valuesIn(cell)), 2000) : "";
  const columns = Array.from(
    { length: [...headings, ...grid].reduce((most, row) => Math.max(most, row.length), 0) },
    (_, at) => at,
  );
  const headingOf = (/** @type {number} */ at) =>
    squeeze([...new Set(headings.map((row) => row[at]))].map(textOf).join(" "));
  return {
    tables: tables.length,
    headers: headings.length > 0 ? columns.map(headingOf) : [],
    total: grid.length,
    items: grid.slice(offset, offset + limit).map((row) => columns.map((at) => textOf(row[at]))),
  };
}

/** @param {Paging & {target: Target}} request */
export function readForms({ target, offset, limit }) {
  const selector =
    "input:not([type=hidden]), select, textarea, [contenteditable]:read-write, form button, button[form]";
  const isOffered = (/** @type {Element} */ field) =>
    [field, ...labelsOf(field)].some(isVisible) || matches(field, "[type=file]");
  const fields = gather(findScope(target), selector).filter(isOffered);
  const forms = Map.groupBy(fields.slice(offset, offset + limit), (field) => Reflect.get(field, "form") ?? null);
  const entry = (/** @type {Element} */ field) => ({
    ref: refOf(field),
    description: describe(field),
    name: attribute(field, "name")?.slice(0, 200).toWellFormed() ?? null,
    state: stateOf(field, roleOf(field)).trim(),
  });
  return {
    total: fields.length,
    forms: [...forms].map(([form, own]) => ({
      method: form && real(/** @type {HTMLFormElement} */ (form), "method").toUpperCase(),
      action: form && shorten(real(/** @type {HTMLFormElement} */ (form), "action"), 500),
      fields: own.map(entry),
    })),
  };
}

export function readMetadata() {
  const pairs = (/** @type {string} */ selector, /** @type {(element: Element) => (string | null)[]} */ pair) => {
    const found = within(document, selector).slice(0, 200).map(pair);
    return Object.fromEntries(found.map((both) => both.map((text) => shorten(text ?? "", 2000))));
  };
  const nameOf = (/** @type {Element} */ meta) => attribute(meta, "name") ?? attribute(meta, "property");
  // A token against forged requests is as good as a cookie.
  const isPublic = ":not([name*=csrf i], [name*=xsrf i], [name*=token i])";
  return {
    url: shorten(location.href, 2000),
    title: shorten(document.title, 2000),
    language: attribute(document.documentElement, "lang"),
    meta: pairs(`meta[content]:is([name], [property])${isPublic}`, (meta) => [
      nameOf(meta),
      attribute(meta, "content"),
    ]),
    links: pairs("link[href]:is([rel=canonical], [rel=next], [rel=prev], [rel=alternate], [rel~=icon])", (link) => [
      ["rel", "hreflang", "type"].flatMap((name) => attribute(link, name) ?? []).join(" "),
      /** @type {HTMLLinkElement} */ (link).href,
    ]),
    json_ld: within(document, "script[type='application/ld+json']")
      .slice(0, 20)
      .map(({ textContent }) => textContent),
  };
}

/** @param {Paging & {selector: string, fields: Record<string, string>}} request */
export function extract({ selector, fields, offset, limit }) {
  const read = textReader();
  /** @type {(row: Element, field: string) => string | null} */
  const valueIn = (row, field) => {
    const [, css, name] = field.trim().match(/^(.*?)\s*(?:@([\w:-]+))?$/s) ?? [];
    const element = css ? firstIn(row, css) : row;
    if (!element) return null;
    const value = name ? maskedAttribute(element, name) : read(element);
    const isAddress = value !== null && /^(href|src|action)$/.test(name);
    return value && shorten((isAddress && URL.parse(value, document.baseURI)?.href) || value, 10_000);
  };
  const rows = selectAll(selector);
  const itemOf = (/** @type {Element} */ row) =>
    Object.fromEntries(Object.entries(fields).map(([name, field]) => [name, valueIn(row, field)]));
  return { total: rows.length, items: rows.slice(offset, offset + limit).map(itemOf) };
}

/**
 * @param {Element} row
 * @param {string} css
 */
function firstIn(row, css) {
  try {
    return within(row, css.startsWith(">") ? `:scope ${css}` : css)[0] ?? shadowOf(row)?.querySelector(css);
  } catch {
    throw new Fault('A field is not valid CSS. Write one such as "h3", "a@href" or "@id".', { detail: css });
  }
}
