// Writes what a page shows as plain HTML, which the server turns into Markdown.

import { attribute, matches, shorten, tagOf } from "./dom.js";
import { EDITOR_ROOTS, editorOf } from "./editors.js";
import { escaped, tagged } from "./markup.js";
import { shownChildren } from "./order.js";
import { checkMark, fieldText, hasGap, iconName, isInline, isShown, shownText } from "./shown.js";
import { headerText } from "./table_data.js";
import { MAX_REPEATED_CHARS, countHeaderRows, isTableRow, layOut, tableWithin, withTitleOnce } from "./tables.js";
import { findScope, framesByOwner } from "./targets.js";
import { FRAME_MARK, cellText, repeatedText, textOf, wholeReading } from "./text.js";

/** @import { Target } from "./targets.js" */
/** @import { OpenTable } from "./tables.js" */
/** @import { Reading } from "./text.js" */

/**
 * @typedef {object} MarkdownScope
 * @property {Reading} reading
 * @property {number} depth
 * @property {boolean} isOneLine Whether it is in a link, a heading or a cell, where Markdown has no blocks.
 * @property {OpenTable} [table]
 */

const INLINE_TAGS = /^(a|b|code|del|em|i|s|strong)$/;
const BLOCK_TAGS = /^(blockquote|br|dd|dl|dt|h[1-6]|hr|li|ol|p|ul)$/;
/** The converter is recursive. */
const MAX_MARKDOWN_DEPTH = 60;

/**
 * @param {string} address
 * @returns {string | null} A path where the address is on the tab's own site.
 */
function shortAddress(address) {
  if (!/^(https?|mailto|tel):/.test(address)) return null;
  const path = address.slice(location.origin.length);
  return window === top && address.startsWith(location.origin) && /^\/(?!\/)/.test(path) ? path : address;
}

/**
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {MarkdownScope} scope
 * @returns {string}
 */
function plainHtmlOf(element, style, scope) {
  if (scope.table && isTableRow(element)) return plainRows(scope.table, scope);
  const note = scope.reading.noteAt?.(element);
  const own = tagOf(element);
  const isBlock = !isInline(style.display) || own === "br";
  const isMeaningful = INLINE_TAGS.test(own) || (!scope.isOneLine && BLOCK_TAGS.test(own));
  const tag = isMeaningful && scope.depth < MAX_MARKDOWN_DEPTH ? own : "";
  const leaf = style.visibility === "visible" ? plainLeaf(element, scope) : undefined;
  const content = leaf ?? plainChildren(element, style, { ...scope, depth: scope.depth + (tag || isBlock ? 1 : 0) });
  const attributes = [
    ["href", element instanceof HTMLAnchorElement ? shortAddress(element.href) : null],
    ["start", attribute(element, "start")],
  ];
  const marked =
    tag && (leaf === undefined || tag === "a" || isBlock) ? withSpacesOutside(tag, attributes, content) : content;
  const html = (note ? `<div>(${note})</div>` : "") + marked;
  if (!isBlock) return (hasGap(style, "Left") ? " " : "") + html + (hasGap(style, "Right") ? " " : "");
  if (BLOCK_TAGS.test(tag)) return html;
  if (scope.isOneLine) return ` ${html} `;
  return scope.depth < MAX_MARKDOWN_DEPTH ? `<div>${html}</div>` : `${html}<br>`;
}

/** @type {typeof tagged} */
function withSpacesOutside(tag, attributes, content) {
  const spaceFor = (/** @type {string} */ end) => (/\s/.test(end) ? " " : "");
  return spaceFor(content.slice(0, 1)) + tagged(tag, attributes, content.trim()) + spaceFor(content.slice(-1));
}

/**
 * @param {Element} element
 * @param {MarkdownScope} scope
 * @returns {string | undefined} Undefined for an element that is read by its children.
 */
function plainLeaf(element, { reading, isOneLine }) {
  if (matches(element, "iframe, frame, video, audio")) {
    const frame = framesByOwner.get(element);
    return frame && !isOneLine && reading.frames?.push(frame) ? FRAME_MARK : "";
  }
  if (matches(element, `pre, ${EDITOR_ROOTS}`) && !isOneLine) {
    const language = element.querySelector("code")?.className.match(/\blanguage-[\w+-]+/)?.[0];
    return `<pre>${tagged("code", [["class", language]], escaped(textOf(element, reading)))}</pre>`;
  }
  const mark = checkMark(element);
  const value = matches(element, EDITOR_ROOTS) ? textOf(element, reading) : fieldText(element);
  if (value !== undefined) return ` ${markOf(mark)}${escaped(value)} `;
  const icon = mark ? "" : iconName(element);
  const source = element instanceof HTMLImageElement ? shortAddress(element.currentSrc || element.src) : null;
  if (source) {
    const attributes = Object.entries({ src: source, alt: shorten(icon, 300) });
    return tagged("img", attributes, "");
  }
  return icon ? ` ${escaped(icon)} ` : undefined;
}

/**
 * @param {string} mark
 * @returns {string} An element of our own, since the converter would escape the mark's brackets.
 */
function markOf(mark) {
  const state = { "[x]": "checked", "[-]": "mixed", "[ ]": "unchecked" }[mark];
  return state ? `<check-mark>${state}</check-mark> ` : "";
}

/**
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {MarkdownScope} outer
 */
function plainChildren(element, style, outer) {
  const scope = { ...outer, isOneLine: outer.isOneLine || matches(element, "a[href], h1, h2, h3, h4, h5, h6") };
  scope.table = scope.isOneLine ? undefined : tableWithin(element, outer.table);
  const parts = shownChildren(element, style).map((child) => {
    if (child instanceof Text) {
      const text = escaped(shownText(child, style)).replaceAll("\u00a0", " ");
      return style.whiteSpaceCollapse === "collapse" || scope.isOneLine ? text : text.replaceAll("\n", "<br>");
    }
    return child instanceof Element && isShown(child) ? plainHtmlOf(child, getComputedStyle(child), scope) : "";
  });
  return markOf(checkMark(element)) + parts.join("");
}

/**
 * Markdown has one row of headers, and no spans.
 * @param {OpenTable} table
 * @param {MarkdownScope} outer
 */
function plainRows(table, outer) {
  if (table.isWritten) return "";
  table.isWritten = true;
  const { rows, columns } = layOut(table.element);
  const headerRows = rows.splice(0, countHeaderRows(rows));
  const scope = { ...outer, isOneLine: true, table: undefined };
  const header = columns.map((_, at) => escaped(headerText(headerRows, at)));
  const body = rows.map(withTitleOnce).map(({ cells, repeats }) => {
    return columns.map((_, at) => {
      const cell = cells[at];
      if (!cell) return "";
      if (repeats[at] && cellText(cell).length > MAX_REPEATED_CHARS) return escaped(repeatedText(cell));
      return plainHtmlOf(cell, getComputedStyle(cell), scope);
    });
  });
  const lines = [header, ...body].map((row) => `<tr>${row.map((cell) => `<td>${cell}</td>`).join("")}</tr>`);
  return columns.length > 0 ? `<table>${lines.join("")}</table>` : "";
}

/** @param {Target} target */
export function readPlainHtml(target) {
  const named = findScope(target);
  const root = editorOf(named) ?? named;
  const reading = wholeReading();
  const style = getComputedStyle(root);
  const text = isShown(root) ? plainHtmlOf(root, style, { reading, depth: 0, isOneLine: false }) : "";
  return { text, frames: reading.frames, isPartial: reading.isPartial };
}
