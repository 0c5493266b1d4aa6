// Writes what a page shows as plain text.

import {
  closest,
  collapseWhitespace,
  domProperty,
  isRendered,
  matches,
  queryAll,
  selfAndAncestors,
  tagOf,
  truncate,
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
import { MAX_REPEATED_CHARS, TABLES, collapseTitleRow, isTableRow, rowsOf, tableForChildren } from "./tables.js";
import { findAll, framesByOwner } from "./targets.js";
import { PARTIAL_LIST_SIGNS, newPartialListFinder } from "./virtual.js";

/** @import { EditorText } from "./editors.js" */
/** @import { CurrentTable } from "./tables.js" */
/** @import { Target } from "./targets.js" */

/**
 * Holds a reader's options, and what it gathers besides the text.
 * @typedef {object} TextContext
 * @property {string[]} [frames] If given, it collects the frames. Each leaves a `FRAME_MARK` for the server to fill.
 * @property {string[]} [icons] If given, the names of icons go here and not in the text.
 * @property {string[]} [buttons] If given, the names of icons in buttons go here and not in the text.
 * @property {(element: Element) => string} [partialNoteAt] If given, it supplies the note for a partly drawn list.
 * @property {Map<Element, EditorText>} [editors] The code editors that have been read already.
 * @property {boolean} [isPartial]
 */

export const FRAME_MARK = "\u0000";
/** Matches every element that needs more than the ordinary handling, so that one test rules out most elements. */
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

  /**
   * Tells whether the next piece would touch the last one.
   * @returns {boolean}
   */
  get isInWord() {
    return this.#pieces.length > 0 && this.#breaks === 0 && !this.#separator;
  }

  /**
   * Asks for a separator before the next piece. A tab wins over a space.
   * @param {string} [separator]
   */
  separate(separator = " ") {
    if (this.#separator !== "\t") this.#separator = separator;
  }

  /**
   * Asks for at least `count` line breaks before the next piece.
   * @param {number} [count]
   */
  endLine(count = 1) {
    this.#breaks = Math.max(this.#breaks, count);
  }

  /** Asks for one more line break, as a `br` does. */
  addLine() {
    this.#breaks++;
  }

  /**
   * Writes a piece, after the break or separator that was asked for.
   * @param {string} text
   */
  write(text) {
    if (!text) return;
    if (this.#pieces.length > 0) this.#pieces.push("\n".repeat(this.#breaks) || this.#separator);
    this.#pieces.push(text);
    this.#breaks = 0;
    this.#separator = "";
  }

  /**
   * Writes a piece with a separator on each side.
   * @param {string} text
   */
  writeApart(text) {
    if (!text) return;
    this.separate();
    this.write(text);
    this.separate();
  }

  /**
   * Writes a piece on lines of its own.
   * @param {string} text
   */
  writeLines(text) {
    this.endLine();
    this.write(text);
    this.endLine();
  }

  /**
   * Writes a piece whose white space collapses as it does in HTML.
   * @param {string} text
   */
  writeFlowing(text) {
    if (/^\s/.test(text)) this.separate();
    this.write(collapseWhitespace(text));
    if (/\s/.test(text.slice(-1))) this.separate();
  }

  /** @returns {string} */
  toString() {
    return this.#pieces.join("");
  }
}

/**
 * Returns the text that an element shows. An element that is hidden as a whole gives the text that is written in it.
 * @param {Element} element
 * @param {TextContext} [context]
 * @returns {string}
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
 * Reads like `textContent`, but masks what would be drawn as dots.
 * @param {Node} node
 * @returns {string}
 */
function maskedTextContent(node) {
  if (node instanceof Text) return node.data;
  if (!(node instanceof Element)) return "";
  return isSecret(node) ? MASK : [...domProperty(node, "childNodes")].map(maskedTextContent).join("");
}

/**
 * Writes an element, with the breaks that its layout puts on each side.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {TextWriter} writer
 * @param {TextContext} context
 * @param {CurrentTable | undefined} table
 * @param {boolean} [isBesideOthers] Whether its parent lays its children out in a row.
 * @returns {void}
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
 * Writes a frame, a code editor, a field, a check mark or an icon.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {TextWriter} writer
 * @param {TextContext} context
 * @returns {boolean} Whether the element is finished, so that its children are skipped.
 */
function writeLeaf(element, style, writer, context) {
  if (style.visibility !== "visible") return false;
  if (matches(element, "iframe, frame, video, audio")) {
    const frame = framesByOwner.get(element);
    if (frame && context.frames) {
      context.frames.push(frame);
      writer.writeLines(FRAME_MARK);
    }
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
 * Writes the children of an element in the order in which they are shown.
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
 * Writes all the rows of a table when the reader meets the first, with tabs between the columns.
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
 * Returns a cell's text. The names of buttons that show only an icon are left out, unless the cell has nothing else.
 * @param {Element | undefined} cell
 * @param {TextContext} [context]
 * @returns {string}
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
 * Returns a cell's value on one line, without tabs. The indentation of code is kept.
 * @param {Element | undefined} cell
 * @param {TextContext} [context]
 * @returns {string}
 */
export function cellText(cell, context) {
  const lines = cellValue(cell, context).split("\n");
  const words = lines.length > 1 ? lines.map((line) => line.trim()).filter(Boolean) : lines;
  return words.join(" ").trimEnd().replaceAll("\t", "    ");
}

/**
 * Returns the shortened text that a spanning cell has in its later rows and columns.
 * @type {(cell: Element | undefined) => string}
 */
export const repeatedText = (cell) => truncate(cellText(cell), MAX_REPEATED_CHARS);

/**
 * Makes the context for reading the whole page or a large part of it.
 * @returns {TextContext & {frames: string[]}}
 */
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
 * Returns the elements that are rendered, in the order shown. If none is rendered, it returns all of them.
 * @param {Element[]} elements
 * @returns {Element[]}
 */
export function shownMatches(elements) {
  const drawn = elements.filter((element) => isRendered(element, getComputedStyle(element)));
  return drawn.length > 0 ? inShownOrder(drawn) : elements;
}

/**
 * Reads the text of the target's matches, or of the whole page.
 * @param {Target} target
 * @returns {Promise<{text: string, frames: string[], isPartial: boolean | undefined}>}
 */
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

/**
 * Tells whether the page shows a phrase, in its text or as the name of an icon.
 * @param {{text: string}} request
 * @returns {boolean}
 */
export function showsText({ text }) {
  /** @type {string[]} */
  const icons = [];
  const lines = textOf(document.body ?? document.documentElement, { icons }).split(/[\n\t]+/);
  return phraseMatcher(text).test([...lines, ...icons].map(foldText).join(BOUNDARY));
}
