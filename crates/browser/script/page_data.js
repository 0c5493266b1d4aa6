// Gathers what a page holds as data: its links, forms and metadata.

import {
  attribute,
  collapseWhitespace,
  containsDeep,
  domProperty,
  isVisible,
  labelsOf,
  matches,
  queryAll,
  truncate,
} from "./dom.js";
import { describe, labelOf, nameTextOf, roleOf, stateOf } from "./roles.js";
import { shadowRoots } from "./shadows.js";
import { findScope, refOf } from "./targets.js";

/** @import { Target } from "./targets.js" */
/** @typedef {{offset: number, limit: number}} Paging */

/**
 * Returns the matches that are `scope` or lie inside it, in shadow roots too.
 * @param {Element} scope
 * @param {string} selector
 * @returns {Element[]}
 */
export function queryInScope(scope, selector) {
  const allMatches = [document, ...shadowRoots(document)].flatMap((root) => queryAll(root, selector));
  return scope === document.documentElement ? allMatches : allMatches.filter((element) => containsDeep(scope, element));
}

/**
 * Lists the links whose text or URL contains a string.
 * @param {Paging & {target: Target, contains?: string | null}} request
 * @returns {{total: number, items: {ref: string, text: string, url: string, visible: boolean}[]}}
 */
export function readLinks({ target, contains, offset, limit }) {
  const links = queryInScope(findScope(target), "a[href], area[href]").map((element) => ({
    element,
    text: truncate(labelOf(element) || collapseWhitespace(nameTextOf(element, true)), 200),
    url: URL.parse(attribute(element, "href") ?? "", document.baseURI)?.href ?? "",
  }));
  const wanted = contains?.toLowerCase() ?? "";
  const found = links.filter(
    ({ text, url }) => /^(?!javascript:|data:)./.test(url) && `${text}\n${url}`.toLowerCase().includes(wanted),
  );
  const items = found.slice(offset, offset + limit).map(({ element, text, url }) => {
    return { ref: refOf(element), text, url: truncate(url, 2000), visible: isVisible(element) };
  });
  return { total: found.length, items };
}

/**
 * Lists the fields that a person can use, grouped by form. `total` counts the fields.
 * @param {Paging & {target: Target}} request
 * @returns {{total: number, forms: {method: string | null, action: string | null, fields: object[]}[]}}
 */
export function readForms({ target, offset, limit }) {
  const selector =
    "input:not([type=hidden]), select, textarea, [contenteditable]:read-write, form button, button[form]";
  const isUsable = (/** @type {Element} */ field) =>
    [field, ...labelsOf(field)].some(isVisible) || matches(field, "[type=file]");
  const fields = queryInScope(findScope(target), selector).filter(isUsable);
  const forms = Map.groupBy(fields.slice(offset, offset + limit), (field) => Reflect.get(field, "form") ?? null);
  const fieldEntry = (/** @type {Element} */ field) => ({
    ref: refOf(field),
    description: describe(field),
    name: attribute(field, "name")?.slice(0, 200).toWellFormed() ?? null,
    state: stateOf(field, roleOf(field)).trim(),
  });
  return {
    total: fields.length,
    forms: [...forms].map(([form, formFields]) => ({
      method: form && domProperty(/** @type {HTMLFormElement} */ (form), "method").toUpperCase(),
      action: form && truncate(domProperty(/** @type {HTMLFormElement} */ (form), "action"), 500),
      fields: formFields.map(fieldEntry),
    })),
  };
}

/**
 * Reads the document's title, language, meta tags, related links and JSON-LD.
 * @returns {Record<string, unknown>}
 */
export function readMetadata() {
  const collectPairs = (
    /** @type {string} */ selector,
    /** @type {(element: Element) => (string | null)[]} */ pairOf,
  ) => {
    const found = queryAll(document, selector).slice(0, 200).map(pairOf);
    return Object.fromEntries(found.map((texts) => texts.map((text) => truncate(text ?? "", 2000))));
  };
  const nameOf = (/** @type {Element} */ meta) => attribute(meta, "name") ?? attribute(meta, "property");
  // A CSRF token is as sensitive as a cookie, so it is left out.
  const notSecret = ":not([name*=csrf i], [name*=xsrf i], [name*=token i])";
  return {
    url: truncate(location.href, 2000),
    title: truncate(document.title, 2000),
    language: attribute(document.documentElement, "lang"),
    meta: collectPairs(`meta[content]:is([name], [property])${notSecret}`, (meta) => [
      nameOf(meta),
      attribute(meta, "content"),
    ]),
    links: collectPairs(
      "link[href]:is([rel=canonical], [rel=next], [rel=prev], [rel=alternate], [rel~=icon])",
      (link) => [
        ["rel", "hreflang", "type"].flatMap((name) => attribute(link, name) ?? []).join(" "),
        /** @type {HTMLLinkElement} */ (link).href,
      ],
    ),
    json_ld: queryAll(document, "script[type='application/ld+json']")
      .slice(0, 20)
      .map(({ textContent }) => textContent),
  };
}
