// Writes what a page shows as plain text.

import {
  closest,
  isRendered,
  selfAndAncestors,
  matches,
  domProperty,
  truncate,
  collapseWhitespace,
  tagOf,
  queryAll,
} from "./dom.js";
import { EDITOR_ROOTS, editorOf, readEditor, readWholeEditor } from "./editors.js";
import { BOUNDARY, foldText, phraseMatcher } from "./matching.js";
import { inShownOrder, shownChildren } from "./order.js";
import { MASK, isSecret } from "./secrets.js";
import {
  MAYBE_FIELD,
  MAYBE_ICON,
  checkMark,
  fieldText,
  hasGap,
  iconName,
  isInline,
  isShown,
  shownText,
  stripInvisible,
} from "./shown.js";
import { MAX_REPEATED_CHARS, TABLES, isTableRow, rowsOf, tableForChildren, collapseTitleRow } from "./tables.js";
import { findAll, framesByOwner } from "./targets.js";
import { PARTIAL_LIST_SIGNS, newPartialListFinder } from "./virtual.js";

/** @import { EditorText } from "./editors.js" */
/** @import { CurrentTable } from "./tables.js" */
/** @import { Target } from "./targets.js" */

/**
 * What a reading gathers beside its text.
 * @typedef {object} TextContext
 * @property {string[]} [frames] If given, a `FRAME_MARK` stands in the text for each, and the server puts its text there.
 * @property {string[]} [icons] If given, the names of icons go here and not in the text.
 * @property {string[]} [buttons] The same, for icons that are buttons alone.
 * @property {(element: Element) => string} [partialNoteAt] If given, a list that is drawn in part says so.
 * @property {Map<Element, EditorText>} [editors] Those that have been read already.
 * @property {boolean} [isPartial]
 */

export const FRAME_MARK = "\u0000";
/** Most elements are none of these, and one test tells so. */
const SPECIAL_ELEMENTS = [
  MAYBE_ICON,
  MAYBE_FIELD,
  PARTIAL_LIST_SIGNS,
  EDITOR_ROOTS,
  TABLES,
  "table, iframe, frame, video, audio",
].join();

/** Joins pieces of text, with the widest break that was asked for between each two. */
class TextWriter {
  /** @type {string[]} */
  #pieces = [];
  #breaks = 0;
  #separator = "";

  /** Whether the next piece would touch the last one. */
  get isInWord() {
    return this.#pieces.length > 0 && this.#breaks === 0 && !this.#separator;
  }

  /** @param {string} separator */
  separate(separator = " ") {
    if (this.#separator !== "\t") this.#separator = separator;
  }

  /** @param {number} count */
  endLine(count = 1) {
    this.#breaks = Math.max(this.#breaks, count);
  }

  addLine() {
    this.#breaks++;
  }

  /** @param {string} text */
  write(text) {
    if (!text) return;
    if (this.#pieces.length > 0) this.#pieces.push("\n".repeat(this.#breaks) || this.#separator);
    this.#pieces.push(text);
    this.#breaks = 0;
    this.#separator = "";
  }

  /** @param {string} text */
  writeApart(text) {
    if (!text) return;
    this.separate();
    this.write(text);
    this.separate();
  }

  /** @param {string} text */
  writeLines(text) {
    this.endLine();
    this.write(text);
    this.endLine();
  }

  /** @param {string} text White space counts as it does in HTML. */
  writeFlowing(text) {
    if (/^\s/.test(text)) this.separate();
    this.write(collapseWhitespace(text));
    if (/\s/.test(text.slice(-1))) this.separate();
  }

  toString() {
    return this.#pieces.join("");
  }
}

/**
 * @param {Element} element
 * @param {TextContext} [context]
 * @returns {string} An element that is hidden as a whole gives the text that is written in it.
 */
export function textOf(element, context = {}) {
  const root = editorOf(element) ?? element;
  const style = getComputedStyle(root);
  if (!isRendered(root, style)) return fieldText(root) ?? stripInvisible(maskedTextContent(root)).trim();
  const writer = new TextWriter();
  writeElement(root, style, writer, context, undefined);
  return writer.toString();
}

/**
 * @param {Node} node
 * @returns {string} As `textContent`, but what would be drawn as dots is masked.
 */
function maskedTextContent(node) {
  if (node instanceof Text) return node.data;
  if (!(node instanceof Element)) return "";
  return isSecret(node) ? MASK : [...domProperty(node, "childNodes")].map(maskedTextContent).join("");
}

/**
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {TextWriter} writer
 * @param {TextContext} context
 * @param {CurrentTable | undefined} table
 * @param {boolean} [isBesideOthers] Whether its parent lays its children out in a row.
 */
function writeElement(element, style, writer, context, table, isBesideOthers = false) {
  const tag = tagOf(element);
  if (tag === "br") return writer.addLine();
  if (table && isTableRow(element)) return writeRows(table, writer, context);
  const isSpecial = matches(element, SPECIAL_ELEMENTS);
  const note = isSpecial && context.partialNoteAt?.(element);
  if (note) writer.writeLines(`(${note})`);
  const { display } = style;
  const separateSide = (/** @type {"Left" | "Right"} */ side) => {
    if (display === "table-cell") writer.separate("\t");
    else if (isBesideOthers && tag !== "p") writer.separate();
    else if (!isInline(display)) writer.endLine(tag === "p" ? 2 : 1);
    else if (writer.isInWord && hasGap(style, side)) writer.separate();
  };
  separateSide("Left");
  if (!isSpecial) writeChildren(element, style, writer, context, table);
  else if (!writeLeaf(element, style, writer, context)) {
    writeChildren(element, style, writer, context, tableForChildren(element, table));
  }
  separateSide("Right");
}

/**
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {TextWriter} writer
 * @param {TextContext} context
 * @returns {boolean} Whether that was all of the element.
 */
function writeLeaf(element, style, writer, context) {
  if (style.visibility !== "visible") return false;
  if (matches(element, "iframe, frame, video, audio")) {
    const frame = framesByOwner.get(element);
    if (frame && context.frames?.push(frame)) writer.writeLines(FRAME_MARK);
    return true;
  }
  if (matches(element, EDITOR_ROOTS)) {
    const { text, partial } = context.editors?.get(element) ?? readEditor(element);
    context.isPartial ||= Boolean(partial);
    writer.writeLines(partial ? `(${partial})\n${stripInvisible(text)}` : text.replaceAll(FRAME_MARK, ""));
    return true;
  }
  const mark = checkMark(element);
  writer.writeApart(mark);
  const value = fieldText(element);
  if (value !== undefined) {
    writer.writeApart(value);
    return true;
  }
  const icon = mark ? "" : iconName(element);
  const iconList = icon && (context.icons ?? (closest(element, "button, [role=button]") && context.buttons));
  if (iconList) iconList.push(icon);
  else writer.writeApart(icon);
  return Boolean(icon);
}

/**
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {TextWriter} writer
 * @param {TextContext} context
 * @param {CurrentTable | undefined} table
 */
function writeChildren(element, style, writer, context, table) {
  // For a search, the end of a line may or may not be a space, which is also true of the gap between two such children.
  const isRow = !context.icons && style.display.endsWith("flex") && style.flexDirection.startsWith("row");
  for (const child of shownChildren(element, style)) {
    if (child instanceof Element) {
      if (isShown(child)) writeElement(child, getComputedStyle(child), writer, context, table, isRow);
    } else if (child instanceof Text) {
      const text = shownText(child, style);
      const keepsSpaces = style.whiteSpaceCollapse !== "collapse";
      if (keepsSpaces) writer.write(text.replaceAll("\u00a0", " "));
      else writer.writeFlowing(text);
    }
  }
}

/**
 * All the rows are written where the first one is met, with a tab between each two columns.
 * @param {CurrentTable} table
 * @param {TextWriter} writer
 * @param {TextContext} context
 */
function writeRows(table, writer, context) {
  if (table.isWritten) return;
  table.isWritten = true;
  for (const { cells, repeats } of rowsOf(table.element).map(collapseTitleRow)) {
    const texts = cells.map((cell, column) => (repeats[column] ? repeatedText(cell) : cellText(cell, context)));
    writer.writeLines(texts.join("\t"));
  }
}

/**
 * @param {Element | undefined} cell
 * @param {TextContext} [context]
 * @returns {string} The name of a button that shows only an icon is no part of a cell's value, unless that is all.
 */
export function cellValue(cell, context = {}) {
  /** @type {string[]} */
  const buttons = [];
  const cellContext = { ...context, buttons };
  const text = cell ? textOf(cell, cellContext) : "";
  context.isPartial ||= cellContext.isPartial;
  return text || buttons.join(" ");
}

/**
 * @param {Element | undefined} cell
 * @param {TextContext} [context]
 * @returns {string} Its value on one line, with no tab. The indentation of code is kept.
 */
export function cellText(cell, context) {
  const lines = cellValue(cell, context).split("\n");
  const words = lines.length > 1 ? lines.map((line) => line.trim()).filter(Boolean) : lines;
  return words.join(" ").trimEnd().replaceAll("\t", "    ");
}

/** @type {(cell: Element | undefined) => string} */
export const repeatedText = (cell) => truncate(cellText(cell), MAX_REPEATED_CHARS);

/** @returns {TextContext & {frames: string[]}} For a reader of the whole page or of a large part of it. */
export function newPageTextContext() {
  const partialListAt = newPartialListFinder();
  /** @type {TextContext & {frames: string[]}} */
  const context = { frames: [], isPartial: false };
  context.partialNoteAt = (element) => {
    const note = partialListAt(element)?.note ?? "";
    context.isPartial ||= Boolean(note);
    return note;
  };
  return context;
}

/**
 * @param {Element[]} elements
 * @returns {Element[]} Those that are drawn, in the order shown. If none is, all of them.
 */
export function shownMatches(elements) {
  const drawn = elements.filter((element) => isRendered(element, getComputedStyle(element)));
  return drawn.length > 0 ? inShownOrder(drawn) : elements;
}

/** @param {Target} target */
export async function readText(target) {
  const isScoped = Boolean(target.ref || target.selector);
  const roots = new Set(isScoped ? shownMatches(findAll(target)) : [document.body ?? document.documentElement]);
  // An element inside another match would only repeat its text.
  const isNested = (/** @type {Element} */ element) =>
    selfAndAncestors(element)
      .drop(1)
      .some((ancestor) => roots.has(ancestor));
  const outermost = [...roots].filter((element) => !isNested(element));
  const context = newPageTextContext();
  const editors = isScoped ? outermost.flatMap((element) => editorOf(element) ?? queryAll(element, EDITOR_ROOTS)) : [];
  if (editors.length === 1) context.editors = new Map([[editors[0], await readWholeEditor(editors[0])]]);
  const text = outermost.map((element) => textOf(element, context)).join("\n");
  return { text, frames: context.frames, isPartial: context.isPartial };
}

/** @param {{text: string}} request */
export function showsText({ text }) {
  /** @type {string[]} */
  const icons = [];
  const lines = textOf(document.body ?? document.documentElement, { icons }).split(/[\n\t]+/);
  return phraseMatcher(text).test([...lines, ...icons].map(foldText).join(BOUNDARY));
}
