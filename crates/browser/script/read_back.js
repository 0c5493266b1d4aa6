// Reads a field after typing, and checks that the text arrived.

import { containsDeep } from "./dom.js";
import { isCodeEditorInput, isEdited, normalizeEditorText, sendClipboardEvent } from "./editing.js";
import { contentOf, keyEventTarget } from "./fields.js";
import { currentSession, endSession } from "./key_guard.js";
import { rest } from "./rest.js";
import { describe, quote } from "./roles.js";
import { isSecret } from "./secrets.js";

/** @import { FieldRequest } from "./fields.js" */
/** @import { TypingSession } from "./key_guard.js" */
/** @import { Rest } from "./rest.js" */

/** @typedef {"same" | "formatted" | "different" | "unknown"} TypingOutcome */

/** @typedef {{text: string, placement: FieldRequest["placement"]}} TypedText */

/**
 * Says what a field holds after typing. It has no `shown` for a password. Its `focus` says where the focus went, if it
 * left the field.
 * @typedef {{outcome: TypingOutcome, shown?: string, focus?: string}} Comparison
 */

/**
 * Disarms the key guard, lets the page catch up, and compares what the field holds with what was typed.
 * @param {TypedText} request
 * @returns {Promise<Comparison & {rest: Rest}>}
 */
export async function readBack(request) {
  const session = currentSession();
  endSession();
  // A framework may take the text back, or put a new field in the place of the one that was typed in.
  const restOutcome = await rest();
  return { ...compareSession(session, request), rest: restOutcome };
}

/**
 * Compares what a session's fields hold with what was typed.
 * @param {TypingSession | undefined} session
 * @param {TypedText} request
 * @returns {Comparison}
 */
export function compareSession(session, { text, placement }) {
  const {
    fields = [],
    surroundingText = undefined,
    strayFocus = undefined,
    refreshRow = undefined,
    original = "",
    kind = "plain",
  } = session ?? {};
  refreshRow?.();
  const focused = keyEventTarget();
  const currentFields = fields.map((field) => (field.isConnected ? field : /** @type {HTMLElement} */ (focused)));
  const hasFocus = !strayFocus && currentFields.some((field) => containsDeep(field, focused));
  const focus = hasFocus ? undefined : describe(strayFocus ?? focused);
  const typed = text.replace(/\r\n?/g, "\n");
  if (currentFields.some(isCodeEditorInput)) {
    return { ...compareEditorCode(currentFields[0], typed, placement), focus };
  }
  const content = currentFields.map(contentOf).join("");
  // Where the caret's place is not known, the field may have held that text already.
  const isUntouched = !surroundingText && typed !== "" && content === original;
  const outcome = isUntouched
    ? "different"
    : compareText(content, typed, surroundingText, currentFields.some(isEdited));
  if (currentFields.some(isSecret)) {
    const isAccepted = outcome === "same" || (outcome === "formatted" && kind === "code");
    return { outcome: isAccepted ? "same" : "different", focus };
  }
  return { outcome, shown: quote(content, 500), focus };
}

/**
 * Compares a field's content with what was typed, first exactly and then without formatting.
 * @param {string} content
 * @param {string} typed
 * @param {TypingSession["surroundingText"]} surroundingText
 * @param {boolean} isRich
 * @returns {TypingOutcome}
 */
function compareText(content, typed, surroundingText, isRich) {
  const expected = surroundingText ? surroundingText.before + typed + surroundingText.after : typed;
  /** @type {(normalize: (text: string) => string) => boolean} */
  const matchesWhen = (normalize) =>
    surroundingText ? normalize(content) === normalize(expected) : normalize(content).includes(normalize(expected));
  if (matchesWhen(isRich ? normalizeEditorText : String)) return "same";
  // A mask adds spaces, brackets and dashes, and an editor may drop empty lines. Lines that run together differ.
  const stripFormatting = (/** @type {string} */ text) =>
    normalizeEditorText(text)
      .toLowerCase()
      .replace(/(?!^)-|[ ()/]/g, "")
      .replace(/\n+/g, "\n")
      .trim();
  return matchesWhen(stripFormatting) ? "formatted" : "different";
}

/**
 * Compares a code editor's content with what was typed. Unless the text went in at the caret, the server has selected
 * all of the content, so it can be copied.
 * @param {HTMLElement} field
 * @param {string} typed
 * @param {FieldRequest["placement"]} placement
 * @returns {{outcome: TypingOutcome, shown?: string}}
 */
function compareEditorCode(field, typed, placement) {
  if (placement === "caret") return { outcome: "unknown" };
  const clipboardData = new DataTransfer();
  sendClipboardEvent(field, "copy", clipboardData);
  const copied = clipboardData.getData("text/plain");
  const content = (copied || contentOf(field)).replace(/\r\n?/g, "\n");
  const shown = quote(content, 500);
  // With nothing to select, an editor copies its one empty line.
  const isCleared = typed === "" && content.trim() === "";
  if (isCleared || (placement === "append" ? content.endsWith(typed) : content === typed)) {
    return { outcome: "same", shown };
  }
  if (!copied && typed.includes(content.trim())) return { outcome: "unknown", shown };
  const surroundingText = placement === "append" ? undefined : { before: "", after: "" };
  const isDifferent = compareText(content, typed, surroundingText, false) === "different";
  return { outcome: isDifferent ? "different" : "formatted", shown };
}
