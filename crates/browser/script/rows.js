// Tells when a list has reused a row's elements for another item, as virtual lists and rows keyed by index do.

import { attribute, cachedForNow, lineage, matches, real, squeeze, tagOf } from "./dom.js";

/**
 * A text or a field's value in a row, and the control that holds it.
 * @typedef {{text: string, control?: WeakRef<Element>}} Piece
 */

/**
 * What a row showed when refs were given to elements in it.
 * @typedef {{row: WeakRef<Element>, pieces: Piece[]}} RowMark
 */

/** @type {WeakMap<Element, RowMark>} */
const marksByRow = new WeakMap();
/**
 * The texts that the rows of each list have had.
 * @type {WeakMap<Node, Map<string, WeakRef<Element>>>}
 */
const rowsByText = new WeakMap();
const MAX_ROW_TEXTS = 20_000;
const MARKED_CHARS = 300;
const CONTROLS = "button, [role=button], input";
const UNTELLING = "select, textarea, [contenteditable], time, style, script, svg";
const TELLING_FIELDS = "input:not([type]), input:is([type=text], [type=email], [type=tel], [type=url], [type=number])";

/** @param {Element} element */
function isRow(element) {
  const shape = (/** @type {Element} */ one) =>
    `${attribute(one, "class")?.split(" ")[0]} ${real(one, "childElementCount")}`;
  const neighbours = () => [real(element, "previousElementSibling"), real(element, "nextElementSibling")];
  if (matches(element, "tr, li, article, [role=row], [role=listitem], [role=option], [role=treeitem]")) {
    return neighbours().some(Boolean);
  }
  const isOneOfAKind = !matches(element, "[class], [data-index], [style], :not(div, a, section, label)");
  if (isOneOfAKind || real(element, "childElementCount") === 0) return false;
  return neighbours().some((one) => one && tagOf(one) === tagOf(element) && shape(one) === shape(element));
}

/**
 * @param {Element} row
 * @param {number} room
 */
function readRow(row, room) {
  const walker = document.createTreeWalker(row, NodeFilter.SHOW_TEXT | NodeFilter.SHOW_ELEMENT);
  /** @type {Piece[]} */
  const pieces = [];
  for (let node; room > 0 && (node = walker.nextNode());) {
    const field = node instanceof HTMLInputElement && matches(node, TELLING_FIELDS) ? node : undefined;
    const text = node instanceof Text ? node.data : field?.value;
    if (!text?.trim()) continue;
    const holder = field ?? node.parentElement;
    const control = holder && Element.prototype.closest.call(holder, `${CONTROLS}, ${UNTELLING}`);
    if (control && !matches(control, CONTROLS)) continue;
    pieces.push({ text: squeeze(text.slice(0, MARKED_CHARS)), control: control ? new WeakRef(control) : undefined });
    room -= text.length;
  }
  return pieces;
}

const hasLetter = (/** @type {Piece} */ { text }) => /\p{L}/u.test(text);
const joinPieces = (/** @type {Piece[]} */ pieces) => pieces.map(({ text }) => text).join("\n");

/** A walk of the page asks about the same rows for each control in them. */
const currentMarks = cachedForNow(() => /** @type {Map<Element, RowMark | undefined>} */ (new Map()));

/**
 * @param {Element} element
 * @returns {RowMark | undefined}
 */
export function markRow(element) {
  const marks = currentMarks(document);
  for (const row of lineage(element).take(8)) {
    if (!marks.has(row)) {
      if (matches(row, "body, main, dialog, fieldset")) return undefined;
      marks.set(row, markOfRow(row));
    }
    const mark = marks.get(row);
    if (mark) return mark;
  }
  return undefined;
}

/**
 * @param {Element} row
 * @returns {RowMark | undefined} Undefined if it is no row.
 */
function markOfRow(row) {
  const list = isRow(row) && real(row, "parentNode");
  if (!list) return undefined;
  const pieces = readRow(row, MARKED_CHARS);
  const earlier = marksByRow.get(row);
  const text = joinPieces(pieces);
  if (earlier && joinPieces(earlier.pieces) === text) return earlier;
  // A cell or a group of buttons is repeated too, but the item is told by the text around it.
  if (pieces.every(({ control }) => control) && !matches(row, "tr, li")) return undefined;
  const mark = { row: new WeakRef(row), pieces };
  const known = rowsByText.get(list) ?? new Map();
  if (known.size >= MAX_ROW_TEXTS) known.clear();
  rowsByText.set(list, known.set(text, mark.row));
  marksByRow.set(row, mark);
  return mark;
}

/**
 * What typing into a field has changed in its row does not make that another item.
 * @param {RowMark | undefined} mark
 */
export function renewMark(mark) {
  const row = mark?.row.deref();
  if (mark && row) mark.pieces = readRow(row, MARKED_CHARS);
}

/**
 * A row is another item once it has lost any text that it had. After its first word, numbers may change, as counts
 * do, and so may the element's own label.
 * @param {RowMark | undefined} mark
 * @param {Element} element
 */
export function isRowReused(mark, element) {
  const row = mark?.row.deref();
  if (!mark || !row) return false;
  const text = joinPieces(readRow(row, MARKED_CHARS));
  if (text === joinPieces(mark.pieces)) return false;
  const present = new Set(readRow(row, 4 * MARKED_CHARS).map((piece) => piece.text));
  const firstWord = mark.pieces.findIndex(hasLetter);
  const isLost = (/** @type {Piece} */ piece, /** @type {number} */ at) => {
    const [isLead, isOwn] = [firstWord < 0 || at <= firstWord, piece.control?.deref() === element];
    const mayChange = isLead ? isOwn && matches(element, "input:focus") : isOwn || !hasLetter(piece);
    return !mayChange && !present.has(piece.text);
  };
  const formerOwner = rowsByText
    .get(real(row, "parentNode") ?? row)
    ?.get(text)
    ?.deref();
  return mark.pieces.some(isLost) || (formerOwner !== undefined && formerOwner !== row);
}
