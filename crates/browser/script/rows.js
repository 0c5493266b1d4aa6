// Tells when a list has reused a row's elements for another item, as virtual lists and rows keyed by index do.

import { attribute, collapseWhitespace, domProperty, matches, memoizeForTask, selfAndAncestors, tagOf } from "./dom.js";

/**
 * Holds one text or field value of a row, and the control that contains it.
 * @typedef {{text: string, control?: WeakRef<Element>}} RowText
 */

/**
 * Records what a row showed when refs were given to elements in it.
 * @typedef {{row: WeakRef<Element>, texts: RowText[]}} RowFingerprint
 */

/** @type {WeakMap<Element, RowFingerprint>} */
const fingerprintsByRow = new WeakMap();
/**
 * Maps each list to the texts that its rows have had, and each text to its row.
 * @type {WeakMap<Node, Map<string, WeakRef<Element>>>}
 */
const rowsByText = new WeakMap();
const MAX_ROW_TEXTS = 20_000;
const MAX_FINGERPRINT_CHARS = 300;
const CONTROLS = "button, [role=button], input";
const IGNORED_ELEMENTS = "select, textarea, [contenteditable], time, style, script, svg";
const IDENTIFYING_FIELDS =
  "input:not([type]), input:is([type=text], [type=email], [type=tel], [type=url], [type=number])";

/**
 * Tells whether the element is one of several rows, by its role or by its likeness to a sibling.
 * @param {Element} element
 * @returns {boolean}
 */
function isRow(element) {
  const shapeOf = (/** @type {Element} */ sibling) =>
    `${attribute(sibling, "class")?.split(" ")[0]} ${domProperty(sibling, "childElementCount")}`;
  const neighbours = () => [domProperty(element, "previousElementSibling"), domProperty(element, "nextElementSibling")];
  if (matches(element, "tr, li, article, [role=row], [role=listitem], [role=option], [role=treeitem]")) {
    return neighbours().some(Boolean);
  }
  const isOneOfAKind = !matches(element, "[class], [data-index], [style], :not(div, a, section, label)");
  if (isOneOfAKind || domProperty(element, "childElementCount") === 0) return false;
  return neighbours().some(
    (sibling) => sibling && tagOf(sibling) === tagOf(element) && shapeOf(sibling) === shapeOf(element),
  );
}

/**
 * Reads the texts and field values that identify a row.
 * @param {Element} row
 * @param {number} remainingChars Reading stops after this many characters.
 * @returns {RowText[]}
 */
function readRowTexts(row, remainingChars) {
  const walker = document.createTreeWalker(row, NodeFilter.SHOW_TEXT | NodeFilter.SHOW_ELEMENT);
  /** @type {RowText[]} */
  const texts = [];
  for (let node; remainingChars > 0 && (node = walker.nextNode());) {
    const field = node instanceof HTMLInputElement && matches(node, IDENTIFYING_FIELDS) ? node : undefined;
    const text = node instanceof Text ? node.data : field?.value;
    if (!text?.trim()) continue;
    const textOwner = field ?? node.parentElement;
    const control = textOwner && Element.prototype.closest.call(textOwner, `${CONTROLS}, ${IGNORED_ELEMENTS}`);
    if (control && !matches(control, CONTROLS)) continue;
    texts.push({
      text: collapseWhitespace(text.slice(0, MAX_FINGERPRINT_CHARS)),
      control: control ? new WeakRef(control) : undefined,
    });
    remainingChars -= text.length;
  }
  return texts;
}

const hasLetter = (/** @type {RowText} */ { text }) => /\p{L}/u.test(text);
const joinTexts = (/** @type {RowText[]} */ texts) => texts.map(({ text }) => text).join("\n");

/** A walk of the page asks about the same rows for each control in them. */
const fingerprintCache = memoizeForTask(() => /** @type {Map<Element, RowFingerprint | undefined>} */ (new Map()));

/**
 * Returns the fingerprint of the nearest row around the element, if it lies in one.
 * @param {Element} element
 * @returns {RowFingerprint | undefined}
 */
export function fingerprintEnclosingRow(element) {
  const fingerprints = fingerprintCache(document);
  for (const row of selfAndAncestors(element).take(8)) {
    if (!fingerprints.has(row)) {
      if (matches(row, "body, main, dialog, fieldset")) return undefined;
      fingerprints.set(row, fingerprintRow(row));
    }
    const fingerprint = fingerprints.get(row);
    if (fingerprint) return fingerprint;
  }
  return undefined;
}

/**
 * Records what a row shows now. It returns undefined for an element that is not a row.
 * @param {Element} row
 * @returns {RowFingerprint | undefined}
 */
function fingerprintRow(row) {
  const list = isRow(row) && domProperty(row, "parentNode");
  if (!list) return undefined;
  const texts = readRowTexts(row, MAX_FINGERPRINT_CHARS);
  const previous = fingerprintsByRow.get(row);
  const text = joinTexts(texts);
  if (previous && joinTexts(previous.texts) === text) return previous;
  // A cell or a group of buttons is repeated too, but the item is identified by the text around it.
  if (texts.every(({ control }) => control) && !matches(row, "tr, li")) return undefined;
  const fingerprint = { row: new WeakRef(row), texts };
  const known = rowsByText.get(list) ?? new Map();
  if (known.size >= MAX_ROW_TEXTS) known.clear();
  known.set(text, fingerprint.row);
  rowsByText.set(list, known);
  fingerprintsByRow.set(row, fingerprint);
  return fingerprint;
}

/**
 * Reads a row again after typing, because what typing has changed does not make the row another item.
 * @param {RowFingerprint | undefined} fingerprint
 */
export function refreshFingerprint(fingerprint) {
  const row = fingerprint?.row.deref();
  if (fingerprint && row) fingerprint.texts = readRowTexts(row, MAX_FINGERPRINT_CHARS);
}

/**
 * Tells whether a row now shows another item, which it does once it has lost any text that it had. Numbers after its
 * first word may change, as counts do, and so may the element's own label.
 * @param {RowFingerprint | undefined} fingerprint
 * @param {Element} element
 * @returns {boolean}
 */
export function isRowReused(fingerprint, element) {
  const row = fingerprint?.row.deref();
  if (!fingerprint || !row) return false;
  const text = joinTexts(readRowTexts(row, MAX_FINGERPRINT_CHARS));
  if (text === joinTexts(fingerprint.texts)) return false;
  const currentTexts = new Set(readRowTexts(row, 4 * MAX_FINGERPRINT_CHARS).map((rowText) => rowText.text));
  const firstWord = fingerprint.texts.findIndex(hasLetter);
  const isLost = (/** @type {RowText} */ rowText, /** @type {number} */ index) => {
    const isLeading = firstWord < 0 || index <= firstWord;
    const isOwnLabel = rowText.control?.deref() === element;
    const mayChange = isLeading ? isOwnLabel && matches(element, "input:focus") : isOwnLabel || !hasLetter(rowText);
    return !mayChange && !currentTexts.has(rowText.text);
  };
  const listRows = rowsByText.get(domProperty(row, "parentNode") ?? row);
  const formerOwner = listRows?.get(text)?.deref();
  return fingerprint.texts.some(isLost) || (formerOwner !== undefined && formerOwner !== row);
}
