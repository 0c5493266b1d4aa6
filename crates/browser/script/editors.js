// Reads a code editor, which keeps its text in a model, draws a part of it, and shows its field a few lines at most.

import { boxOf, closest, matches, queryAll } from "./dom.js";
import { modelTextOf } from "./probes.js";
import { nextFrame } from "./rest.js";

/** Matches the root element of Monaco, CodeMirror 5 and 6, and Ace. */
export const EDITOR_ROOTS = ".monaco-editor:has(textarea, .native-edit-context), .CodeMirror, .cm-editor, .ace_editor";
/**
 * Matches the field that takes an editor's keys, which comes before those of its dialogs. Monaco has a second field for
 * input methods, which is left out.
 */
export const EDITOR_FIELDS =
  ".native-edit-context, .cm-content, .CodeMirror-code[contenteditable], textarea:not(.ime-text-area)";
export const CODE_EDITOR_NAME = "Code editor";
const EDITOR_LINES = ".view-lines > .view-line, .CodeMirror-line, .cm-line, .ace_line";
/** Matches an editor's search box, suggestions and the like, which are read like any other part of the page. */
export const EDITOR_WIDGETS = `.overlayWidgets, .contentWidgets, .overflowingContentWidgets, .CodeMirror-dialog,
  .cm-panels, .cm-tooltip, .ace_search`;
const EDITOR_SCROLL_TIMEOUT_MS = 7000;
/** Monaco moves by 50 pixels for a notch of the wheel, which is 120 units. */
const WHEEL_UNITS_PER_PIXEL = 120 / 50;

/**
 * @typedef {object} EditorText
 * @property {string} text
 * @property {string} partial Says what was left out. It is empty if the text is whole.
 */

/** @type {(editor: Element) => Element} */
export const fieldOfEditor = (editor) => queryAll(editor, EDITOR_FIELDS)[0] ?? editor;

/**
 * Returns the editor whose root or field the element is.
 * @param {Element} element
 * @returns {Element | null}
 */
export function editorOf(element) {
  if (matches(element, EDITOR_ROOTS)) return element;
  const editor = matches(element, EDITOR_FIELDS) ? closest(element, EDITOR_ROOTS) : null;
  return editor && fieldOfEditor(editor) === element ? editor : null;
}

/**
 * Returns the lines that are in the DOM, from top to bottom. `top` is measured from the start of the text, and `bottom`
 * from the top of the window.
 * @param {Element} editor
 * @returns {{top: number, bottom: number, text: string}[]}
 */
function drawnLines(editor) {
  const lines = queryAll(editor, EDITOR_LINES).map((line) => {
    const { top, bottom } = boxOf(line);
    const origin = boxOf(line.parentElement ?? line).top;
    return { top: Math.round(top - origin), bottom, text: line.textContent.replaceAll("\u00a0", " ") };
  });
  return lines.sort((a, b) => a.top - b.top);
}

/**
 * Tells whether the last line of the text is drawn.
 * @param {Element} editor
 * @returns {boolean}
 */
function showsLastLine(editor) {
  const end = drawnLines(editor).at(-1)?.bottom ?? 0;
  const layer = queryAll(editor, EDITOR_LINES)[0]?.parentElement ?? editor;
  return end < boxOf(editor).bottom - 1 || end >= boxOf(layer).bottom - 1;
}

/**
 * Reads an editor's model or, if that is out of reach, the lines that are drawn.
 * @param {Element} editor
 * @returns {EditorText}
 */
export function readEditor(editor) {
  const modelText = modelTextOf(editor);
  if (modelText !== undefined) return { text: modelText, partial: "" };
  const lines = drawnLines(editor);
  const isWhole = (lines[0]?.top ?? 0) < 16 && showsLastLine(editor);
  const partial = isWhole ? "" : `only ${lines.length} lines of the editor are drawn`;
  return { text: lines.map(({ text }) => text).join("\n"), partial };
}

/**
 * Reads like `readEditor`, but scrolls through a Monaco whose model is out of reach, as it is in a page's own bundle.
 * @param {Element} editor
 * @returns {Promise<EditorText>}
 */
export async function readWholeEditor(editor) {
  const drawn = readEditor(editor);
  const layer = queryAll(editor, ".view-lines")[0];
  if (!drawn.partial || !layer) return drawn;
  const scrollPosition = () => Math.round(boxOf(editor).top - boxOf(layer).top);
  const turnWheel = async (/** @type {number} */ pixels) => {
    const eventInit = { bubbles: true, cancelable: true, deltaY: pixels, wheelDeltaY: -pixels * WHEEL_UNITS_PER_PIXEL };
    layer.dispatchEvent(new WheelEvent("wheel", eventInit));
    await nextFrame();
  };
  const start = scrollPosition();
  const deadline = performance.now() + EDITOR_SCROLL_TIMEOUT_MS;
  /** @type {Map<number, string>} */
  const linesByTop = new Map();
  await turnWheel(-start);
  let isWhole = scrollPosition() <= 0;
  for (;;) {
    recordDrawnLines(editor, linesByTop);
    if (showsLastLine(editor)) break;
    const before = scrollPosition();
    await turnWheel(boxOf(editor).height * 0.9);
    if (scrollPosition() === before) break;
    if (performance.now() > deadline) {
      isWhole = false;
      break;
    }
  }
  await turnWheel(start - scrollPosition());
  const lines = [...linesByTop].sort(([a], [b]) => a - b).map(([, line]) => line);
  const partial = isWhole ? "" : `only ${lines.length} lines of the editor were reached`;
  return { text: lines.join("").replace(/^\n/, ""), partial };
}

/**
 * Adds the drawn lines to `linesByTop`. A line that has no number in the margin continues the line above.
 * @param {Element} editor
 * @param {Map<number, string>} linesByTop
 */
function recordDrawnLines(editor, linesByTop) {
  const numbers = queryAll(editor, ".margin-view-overlays .line-numbers").filter((number) => number.textContent);
  const starts = new Set(numbers.map((number) => Math.round(boxOf(number.parentElement ?? number).bottom)));
  for (const { top, bottom, text } of drawnLines(editor)) {
    const isWrapped = starts.size > 0 && !starts.has(Math.round(bottom));
    linesByTop.set(top, isWrapped ? text.trimStart() : `\n${text}`);
  }
}
