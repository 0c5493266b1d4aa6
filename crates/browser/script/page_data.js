// Gathers what a page holds as data: its links, forms and metadata.

import { attribute, holds, isVisible, labelsOf, matches, real, shorten, squeeze, within } from "./dom.js";
import { describe, labelOf, roleOf, stateOf, wordsIn } from "./roles.js";
import { shadowRoots } from "./shadows.js";
import { findScope, refOf } from "./targets.js";

/** @import { Target } from "./targets.js" */
/** @typedef {{offset: number, limit: number}} Paging */

/**
 * @param {Element} scope
 * @param {string} selector
 * @returns {Element[]} The matches that are drawn at or inside it, in shadow roots too.
 */
export function gather(scope, selector) {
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
