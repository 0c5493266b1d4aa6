// Finds the element that takes the keys of a rich editor or a code editor, and reads its text line by line.

import { domProperty, flatChildrenOf, isRendered, matches, queryAll, selfAndAncestors, tagOf } from "./dom.js";
import { EDITOR_FIELDS, EDITOR_ROOTS } from "./editors.js";

/** Marks where the selection begins or ends in a text. Unicode reserves this noncharacter for such uses. */
const SELECTION_MARK = "\uFDD0";

/** @type {(element: Element | null) => boolean} */
export const isEdited = (element) => element instanceof HTMLElement && domProperty(element, "isContentEditable");

/** @type {(element: Element) => Element | undefined} */
export const codeEditorAround = (element) =>
  selfAndAncestors(element).find((ancestor) => matches(ancestor, EDITOR_ROOTS));

/** @type {(element: Element) => boolean} */
export const isCodeEditorInput = (element) => matches(element, EDITOR_FIELDS) && !!codeEditorAround(element);

/**
 * Returns the element that takes the keys for the editor around `element`, or for the only editor inside it.
 * @param {Element} element
 * @returns {Element | undefined}
 */
export function editorInputFor(element) {
  if (isCodeEditorInput(element)) return element;
  const codeEditor = codeEditorAround(element);
  const candidates = codeEditor ? [codeEditor] : queryAll(element, `${EDITOR_ROOTS}, [contenteditable]:read-write`);
  const editors = candidates.filter(
    (editor) => !candidates.some((other) => other !== editor && other.contains(editor)),
  );
  if (editors.length !== 1) return undefined;
  return isEdited(editors[0]) ? editors[0] : queryAll(editors[0], EDITOR_FIELDS)[0];
}

/**
 * Reads a rich editor, with a line for each paragraph and each line break. `innerText` will not do, because it counts
 * the line breaks around a paragraph differently from those around other blocks.
 * @param {Element} host
 * @param {AbstractRange} [range] Each of its ends gets a mark.
 * @returns {string}
 */
export function richEditorText(host, range) {
  /** @type {string[]} */
  const lines = [];
  let line = "";
  const endBlock = () => {
    // A mark between two blocks belongs to the line that follows.
    if (line.replaceAll(SELECTION_MARK, "").replace(/[ \t]/g, "") === "") return;
    endLine();
  };
  const endLine = () => {
    lines.push(line);
    line = "";
  };
  /** @type {(node: Node, offset: number) => string} */
  const marksAt = (node, offset) =>
    (range?.startContainer === node && range.startOffset === offset ? SELECTION_MARK : "") +
    (range?.endContainer === node && range.endOffset === offset ? SELECTION_MARK : "");

  /** @type {(node: Text, keepsBreaks: boolean) => void} */
  const readTextNode = (node, keepsBreaks) => {
    let text = node.data;
    if (range?.endContainer === node) text = insertMarkAt(text, range.endOffset);
    if (range?.startContainer === node) text = insertMarkAt(text, range.startOffset);
    const [firstLine, ...laterLines] = keepsBreaks ? text.split("\n") : [text.replaceAll("\n", " ")];
    line += firstLine;
    for (const laterLine of laterLines) {
      endLine();
      line = laterLine;
    }
  };
  /** @param {Element} element */
  const readElement = (element) => {
    const style = getComputedStyle(element);
    if (tagOf(element) === "br") return endLine();
    if (!isRendered(element, style) || matches(element, "[data-slate-placeholder]")) return;
    const isBlock = !/^(inline|contents|ruby)/.test(style.display);
    if (isBlock) endBlock();
    const children = flatChildrenOf(element);
    children.forEach((child, offset) => {
      line += marksAt(element, offset);
      if (child instanceof Element) readElement(child);
      else if (child instanceof Text) readTextNode(child, style.whiteSpaceCollapse !== "collapse");
    });
    line += marksAt(element, children.length);
    if (isBlock) endBlock();
  };
  readElement(host);
  // A mark after the last block belongs to that block.
  return lines.join("\n") + (line.replaceAll(SELECTION_MARK, "").trim() ? `\n${line}` : line.trim());
}

/** @type {(text: string, offset: number) => string} */
const insertMarkAt = (text, offset) => text.slice(0, offset) + SELECTION_MARK + text.slice(offset);

/**
 * Returns the text on each side of the selection, if that is known.
 * @param {HTMLElement} host The input, textarea or rich editor that has the focus.
 * @returns {{before: string, after: string} | undefined}
 */
export function textAroundSelection(host) {
  if (host instanceof HTMLInputElement || host instanceof HTMLTextAreaElement) {
    const { value, selectionStart, selectionEnd } = host;
    if (selectionStart === null || selectionEnd === null) return undefined;
    return { before: value.slice(0, selectionStart), after: value.slice(selectionEnd) };
  }
  const root = host.getRootNode();
  const [range] = getSelection()?.getComposedRanges({ shadowRoots: root instanceof ShadowRoot ? [root] : [] }) ?? [];
  const parts = richEditorText(host, range).split(SELECTION_MARK);
  return parts.length === 3 ? { before: parts[0], after: parts[2] } : undefined;
}

/**
 * Prepares an editor's text for comparison. An editor keeps spaces as it likes, and pads an empty line with characters
 * that have no width.
 * @param {string} text
 * @returns {string}
 */
export function normalizeEditorText(text) {
  const lines = text.replace(/[\u200b\u2060\ufeff]/g, "").split("\n");
  return lines
    .map((line) => line.replace(/\s+/g, " ").trim())
    .join("\n")
    .trimEnd();
}

/**
 * Sends a synthetic clipboard event, and tells whether the editor handled it. The system's clipboard is not involved.
 * @param {Element} field
 * @param {"copy" | "paste"} type
 * @param {DataTransfer} clipboardData
 * @returns {boolean}
 */
export function sendClipboardEvent(field, type, clipboardData) {
  const event = new ClipboardEvent(type, { clipboardData, bubbles: true, cancelable: true, composed: true });
  return !field.dispatchEvent(event);
}
