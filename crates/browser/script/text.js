// Writes what a page shows as plain text.

import { closest, isRendered, lineage, matches, real, shorten, squeeze, tagOf, within } from "./dom.js";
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
  withoutUnseen,
} from "./shown.js";
import { MAX_REPEATED_CHARS, TABLES, isTableRow, rowsOf, tableWithin, withTitleOnce } from "./tables.js";
import { findAll, framesByOwner } from "./targets.js";
import { SIGNS_OF_A_PART, partFinder } from "./virtual.js";

/** @import { EditorText } from "./editors.js" */
/** @import { OpenTable } from "./tables.js" */
/** @import { Target } from "./targets.js" */

/**
 * What a reading gathers beside its text.
 * @typedef {object} Reading
 * @property {string[]} [frames] If given, a `FRAME_MARK` stands in the text for each, and the server puts its text there.
 * @property {string[]} [icons] If given, the names of icons go here and not in the text.
 * @property {string[]} [buttons] The same, for icons that are buttons alone.
 * @property {(element: Element) => string} [noteAt] If given, a list that is drawn in part says so.
 * @property {Map<Element, EditorText>} [editors] Those that have been read already.
 * @property {boolean} [isPartial]
 */

export const FRAME_MARK = "\u0000";
/** Most elements are none of these, and one test tells so. */
const UNUSUAL_IN_TEXT = [
  MAYBE_ICON,
  MAYBE_FIELD,
  SIGNS_OF_A_PART,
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
    this.write(squeeze(text));
    if (/\s/.test(text.slice(-1))) this.separate();
  }

  toString() {
    return this.#pieces.join("");
  }
}

/**
 * @param {Element} element
 * @param {Reading} [reading]
 * @returns {string} An element that is hidden as a whole gives the text that is written in it.
 */
export function textOf(element, reading = {}) {
  const root = editorOf(element) ?? element;
  const style = getComputedStyle(root);
  if (!isRendered(root, style)) return fieldText(root) ?? withoutUnseen(writtenText(root)).trim();
  const writer = new TextWriter();
  writeElement(root, style, writer, reading, undefined);
  return writer.toString();
}

/**
 * @param {Node} node
 * @returns {string} As `textContent`, but what would be drawn as dots is masked.
 */
function writtenText(node) {
  if (node instanceof Text) return node.data;
  if (!(node instanceof Element)) return "";
  return isSecret(node) ? MASK : [...real(node, "childNodes")].map(writtenText).join("");
}

/**
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {TextWriter} writer
 * @param {Reading} reading
 * @param {OpenTable | undefined} table
 * @param {boolean} [isBesideOthers] Whether its parent lays its children out in a row.
 */
function writeElement(element, style, writer, reading, table, isBesideOthers = false) {
  const tag = tagOf(element);
  if (tag === "br") return writer.addLine();
  if (table && isTableRow(element)) return writeRows(table, writer, reading);
  const isUnusual = matches(element, UNUSUAL_IN_TEXT);
  const note = isUnusual && reading.noteAt?.(element);
  if (note) writer.writeLines(`(${note})`);
  const { display } = style;
  const setApart = (/** @type {"Left" | "Right"} */ side) => {
    if (display === "table-cell") writer.separate("\t");
    else if (isBesideOthers && tag !== "p") writer.separate();
    else if (!isInline(display)) writer.endLine(tag === "p" ? 2 : 1);
    else if (writer.isInWord && hasGap(style, side)) writer.separate();
  };
  setApart("Left");
  if (!isUnusual) writeChildren(element, style, writer, reading, table);
  else if (!writeLeaf(element, style, writer, reading)) {
    writeChildren(element, style, writer, reading, tableWithin(element, table));
  }
  setApart("Right");
}

/**
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {TextWriter} writer
 * @param {Reading} reading
 * @returns {boolean} Whether that was all of the element.
 */
function writeLeaf(element, style, writer, reading) {
  if (style.visibility !== "visible") return false;
  if (matches(element, "iframe, frame, video, audio")) {
    const frame = framesByOwner.get(element);
    if (frame && reading.frames?.push(frame)) writer.writeLines(FRAME_MARK);
    return true;
  }
  if (matches(element, EDITOR_ROOTS)) {
    const { text, partial } = reading.editors?.get(element) ?? readEditor(element);
    reading.isPartial ||= Boolean(partial);
    writer.writeLines(partial ? `(${partial})\n${withoutUnseen(text)}` : text.replaceAll(FRAME_MARK, ""));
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
  const aside = icon && (reading.icons ?? (closest(element, "button, [role=button]") && reading.buttons));
  if (aside) aside.push(icon);
  else writer.writeApart(icon);
  return Boolean(icon);
}

/**
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @param {TextWriter} writer
 * @param {Reading} reading
 * @param {OpenTable | undefined} table
 */
function writeChildren(element, style, writer, reading, table) {
  // For a search, the end of a line may or may not be a space, which is also true of the gap between two such children.
  const isRow = !reading.icons && style.display.endsWith("flex") && style.flexDirection.startsWith("row");
  for (const child of shownChildren(element, style)) {
    if (child instanceof Element) {
      if (isShown(child)) writeElement(child, getComputedStyle(child), writer, reading, table, isRow);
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
 * @param {OpenTable} table
 * @param {TextWriter} writer
 * @param {Reading} reading
 */
function writeRows(table, writer, reading) {
  if (table.isWritten) return;
  table.isWritten = true;
  for (const { cells, repeats } of rowsOf(table.element).map(withTitleOnce)) {
    const texts = cells.map((cell, at) => (repeats[at] ? repeatedText(cell) : cellText(cell, reading)));
    writer.writeLines(texts.join("\t"));
  }
}

/**
 * @param {Element | undefined} cell
 * @param {Reading} [reading]
 * @returns {string} The name of a button that shows only an icon is no part of a cell's value, unless that is all.
 */
export function cellValue(cell, reading = {}) {
  /** @type {string[]} */
  const buttons = [];
  const own = { ...reading, buttons };
  const text = cell ? textOf(cell, own) : "";
  reading.isPartial ||= own.isPartial;
  return text || buttons.join(" ");
}

/**
 * @param {Element | undefined} cell
 * @param {Reading} [reading]
 * @returns {string} Its value on one line, with no tab. The indentation of code is kept.
 */
export function cellText(cell, reading) {
  const lines = cellValue(cell, reading).split("\n");
  const words = lines.length > 1 ? lines.map((line) => line.trim()).filter(Boolean) : lines;
  return words.join(" ").trimEnd().replaceAll("\t", "    ");
}

/** @type {(cell: Element | undefined) => string} */
export const repeatedText = (cell) => shorten(cellText(cell), MAX_REPEATED_CHARS);

/** @returns {Reading & {frames: string[]}} For a reader of the whole page or of a large part of it. */
export function wholeReading() {
  const partAt = partFinder();
  /** @type {Reading & {frames: string[]}} */
  const reading = { frames: [], isPartial: false };
  reading.noteAt = (element) => {
    const note = partAt(element)?.note ?? "";
    reading.isPartial ||= Boolean(note);
    return note;
  };
  return reading;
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
  const all = new Set(isScoped ? shownMatches(findAll(target)) : [document.body ?? document.documentElement]);
  // An element inside another match would only repeat its text.
  const isInner = (/** @type {Element} */ element) =>
    lineage(element)
      .drop(1)
      .some((outer) => all.has(outer));
  const outermost = [...all].filter((element) => !isInner(element));
  const reading = wholeReading();
  const editors = isScoped ? outermost.flatMap((element) => editorOf(element) ?? within(element, EDITOR_ROOTS)) : [];
  if (editors.length === 1) reading.editors = new Map([[editors[0], await readWholeEditor(editors[0])]]);
  const text = outermost.map((element) => textOf(element, reading)).join("\n");
  return { text, frames: reading.frames, isPartial: reading.isPartial };
}

/** @param {{text: string}} request */
export function showsText({ text }) {
  /** @type {string[]} */
  const icons = [];
  const lines = textOf(document.body ?? document.documentElement, { icons }).split(/[\n\t]+/);
  return phraseMatcher(text).test([...lines, ...icons].map(foldText).join(BOUNDARY));
}
