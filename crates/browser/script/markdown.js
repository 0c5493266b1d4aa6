// Writes what a page shows as plain HTML, which the server turns into Markdown.

import { attribute, matches, tagOf, truncate } from "./dom.js";
import { EDITOR_ROOTS, editorOf } from "./editors.js";
import { escapeHtml, htmlElement } from "./markup.js";
import { shownChildren } from "./order.js";
import { checkMark, fieldText, hasGap, iconName, isInline, isShown, shownText } from "./shown.js";
import { headerText } from "./table_data.js";
import {
  MAX_REPEATED_CHARS,
  collapseTitleRow,
  countHeaderRows,
  isTableRow,
  layOutTable,
  tableForChildren,
} from "./tables.js";
import { findScope, framesByOwner } from "./targets.js";
import { FRAME_MARK, cellText, newPageTextContext, repeatedText, textOf } from "./text.js";

/** @import { Target } from "./targets.js" */
/** @import { CurrentTable } from "./tables.js" */
/** @import { TextContext } from "./text.js" */

/**
 * @typedef {object} MarkdownScope
 * @property {TextContext} textContext
 * @property {number} depth
 * @property {boolean} isOneLine Whether it is in a link, a heading or a cell, where Markdown has no blocks.
 * @property {CurrentTable} [table]
 */

const INLINE_TAGS = /^(a|b|code|del|em|i|s|strong)$/;
const BLOCK_TAGS = /^(blockquote|br|dd|dl|dt|h[1-6]|hr|li|ol|p|ul)$/;
/** Limits the nesting of the HTML, because the server's converter is recursive. */
const MAX_MARKDOWN_DEPTH = 60;

/**
 * Returns only the path for a URL on the tab's own site, and null for a scheme that is not worth a link.
 * @param {string} url
 * @returns {string | null}
 */
function shortenUrl(url) {
  if (!/^(https?|mailto|tel):/.test(url)) return null;
  const path = url.slice(location.origin.length);
  return window === top && url.startsWith(location.origin) && /^\/(?!\/)/.test(path) ? path : url;
}

/**
 * Writes an element as HTML that has only the tags that Markdown can express.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {MarkdownScope} scope
 * @returns {string}
 */
function plainHtmlOf(element, style, scope) {
  if (scope.table && isTableRow(element)) return plainHtmlOfTable(scope.table, scope);
  const note = scope.textContext.partialNoteAt?.(element);
  const sourceTag = tagOf(element);
  const isBlock = !isInline(style.display) || sourceTag === "br";
  const isMeaningful = INLINE_TAGS.test(sourceTag) || (!scope.isOneLine && BLOCK_TAGS.test(sourceTag));
  const tag = isMeaningful && scope.depth < MAX_MARKDOWN_DEPTH ? sourceTag : "";
  const leaf = style.visibility === "visible" ? plainHtmlOfLeaf(element, scope) : undefined;
  const content =
    leaf ?? plainHtmlOfChildren(element, style, { ...scope, depth: scope.depth + (tag || isBlock ? 1 : 0) });
  const attributes = [
    ["href", element instanceof HTMLAnchorElement ? shortenUrl(element.href) : null],
    ["start", attribute(element, "start")],
  ];
  const wrapped =
    tag && (leaf === undefined || tag === "a" || isBlock) ? wrapWithSpacesOutside(tag, attributes, content) : content;
  const html = (note ? `<div>(${note})</div>` : "") + wrapped;
  if (!isBlock) return (hasGap(style, "Left") ? " " : "") + html + (hasGap(style, "Right") ? " " : "");
  if (BLOCK_TAGS.test(tag)) return html;
  if (scope.isOneLine) return ` ${html} `;
  return scope.depth < MAX_MARKDOWN_DEPTH ? `<div>${html}</div>` : `${html}<br>`;
}

/**
 * Wraps content in a tag, and moves the spaces at its ends outside, where Markdown's emphasis needs them.
 * @type {typeof htmlElement}
 */
function wrapWithSpacesOutside(tag, attributes, content) {
  const spaceFor = (/** @type {string} */ end) => (/\s/.test(end) ? " " : "");
  return spaceFor(content.slice(0, 1)) + htmlElement(tag, attributes, content.trim()) + spaceFor(content.slice(-1));
}

/**
 * Writes a frame, a code block, a field or a picture. It returns undefined for an element that is read by its children.
 * @param {Element} element
 * @param {MarkdownScope} scope
 * @returns {string | undefined}
 */
function plainHtmlOfLeaf(element, { textContext, isOneLine }) {
  if (matches(element, "iframe, frame, video, audio")) {
    const frame = framesByOwner.get(element);
    if (!frame || isOneLine || !textContext.frames) return "";
    textContext.frames.push(frame);
    return FRAME_MARK;
  }
  if (matches(element, `pre, ${EDITOR_ROOTS}`) && !isOneLine) {
    const language = element.querySelector("code")?.className.match(/\blanguage-[\w+-]+/)?.[0];
    return `<pre>${htmlElement("code", [["class", language]], escapeHtml(textOf(element, textContext)))}</pre>`;
  }
  const mark = checkMark(element);
  const value = matches(element, EDITOR_ROOTS) ? textOf(element, textContext) : fieldText(element);
  if (value !== undefined) return ` ${checkMarkHtml(mark)}${escapeHtml(value)} `;
  const icon = mark ? "" : iconName(element);
  const source = element instanceof HTMLImageElement ? shortenUrl(element.currentSrc || element.src) : null;
  if (source) {
    const attributes = Object.entries({ src: source, alt: truncate(icon, 300) });
    return htmlElement("img", attributes, "");
  }
  return icon ? ` ${escapeHtml(icon)} ` : undefined;
}

/**
 * Writes a check mark as an element of our own, since the converter would escape the mark's brackets.
 * @param {string} mark
 * @returns {string}
 */
function checkMarkHtml(mark) {
  const state = { "[x]": "checked", "[-]": "mixed", "[ ]": "unchecked" }[mark];
  return state ? `<check-mark>${state}</check-mark> ` : "";
}

/**
 * Writes the children of an element in the order in which they are shown.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {MarkdownScope} parentScope
 * @returns {string}
 */
function plainHtmlOfChildren(element, style, parentScope) {
  const scope = {
    ...parentScope,
    isOneLine: parentScope.isOneLine || matches(element, "a[href], h1, h2, h3, h4, h5, h6"),
  };
  scope.table = scope.isOneLine ? undefined : tableForChildren(element, parentScope.table);
  const parts = shownChildren(element, style).map((child) => {
    if (child instanceof Text) {
      const text = escapeHtml(shownText(child, style)).replaceAll("\u00a0", " ");
      return style.whiteSpaceCollapse === "collapse" || scope.isOneLine ? text : text.replaceAll("\n", "<br>");
    }
    return child instanceof Element && isShown(child) ? plainHtmlOf(child, getComputedStyle(child), scope) : "";
  });
  return checkMarkHtml(checkMark(element)) + parts.join("");
}

/**
 * Writes a whole table, once. Markdown has one row of headers, and no spans.
 * @param {CurrentTable} table
 * @param {MarkdownScope} parentScope
 * @returns {string}
 */
function plainHtmlOfTable(table, parentScope) {
  if (table.isWritten) return "";
  table.isWritten = true;
  const { rows, columns } = layOutTable(table.element);
  const headerRows = rows.splice(0, countHeaderRows(rows));
  const scope = { ...parentScope, isOneLine: true, table: undefined };
  const header = columns.map((_, column) => escapeHtml(headerText(headerRows, column)));
  const body = rows.map(collapseTitleRow).map(({ cells, repeats }) => {
    return columns.map((_, column) => {
      const cell = cells[column];
      if (!cell) return "";
      if (repeats[column] && cellText(cell).length > MAX_REPEATED_CHARS) return escapeHtml(repeatedText(cell));
      return plainHtmlOf(cell, getComputedStyle(cell), scope);
    });
  });
  const lines = [header, ...body].map((row) => `<tr>${row.map((cell) => `<td>${cell}</td>`).join("")}</tr>`);
  return columns.length > 0 ? `<table>${lines.join("")}</table>` : "";
}

/**
 * Writes the target, or the whole page, as plain HTML.
 * @param {Target} target
 * @returns {{text: string, frames: string[], isPartial: boolean | undefined}}
 */
export function readPlainHtml(target) {
  const scopeElement = findScope(target);
  const root = editorOf(scopeElement) ?? scopeElement;
  const textContext = newPageTextContext();
  const style = getComputedStyle(root);
  const text = isShown(root) ? plainHtmlOf(root, style, { textContext, depth: 0, isOneLine: false }) : "";
  return { text, frames: textContext.frames, isPartial: textContext.isPartial };
}
