// Readies a field for the keyboard, and enters the text that keys cannot.

import { watchAppearances } from "./appearances.js";
import { uncoveredPointOn } from "./covers.js";
import { Fault, containsDeep, focusedElement, matches, selfAndAncestors } from "./dom.js";
import { isCodeEditorInput, isEdited, sendClipboardEvent, textAroundSelection } from "./editing.js";
import { NO_FOCUS, contentOf, usableField } from "./fields.js";
import { KEY_GUARD_TIMEOUT_MS, currentSession, listenForKeys, startSession } from "./key_guard.js";
import { notActionable } from "./pointer.js";
import { listensForKeys } from "./probes.js";
import { nextFrame } from "./rest.js";
import { describe, isEditingHost } from "./roles.js";
import { isSecret, markSecret } from "./secrets.js";
import { prepareRowRefresh } from "./targets.js";

/** @import { FieldRequest } from "./fields.js" */
/** @import { TypingSession } from "./key_guard.js" */

/** Gives an example value for each input type whose keys depend on the locale. These inputs are set, not typed in. */
const VALUE_EXAMPLES = new Map([
  ["date", "2026-12-31"],
  ["time", "23:59"],
  ["datetime-local", "2026-12-31T23:59"],
  ["month", "2026-12"],
  ["week", "2026-W53"],
  ["color", "#ff8800"],
  ["range", "50"],
]);

/**
 * Focuses a field, arms the key guard, and puts the selection where the text is to go. In a code editor, only keys can
 * move the selection, so that is left to the server.
 * @param {FieldRequest} request
 * @returns {Promise<{description: string, isSecret: boolean, isEmpty: boolean, hearsKeys: boolean, kind: string}>}
 */
export async function readyField(request) {
  const field = usableField(request);
  uncoveredPointOn(field);
  const isCodeEditor = isCodeEditorInput(field);
  const isRich = isEdited(field) && !isCodeEditor;
  const host = /** @type {HTMLElement} */ (isRich ? (selfAndAncestors(field).find(isEditingHost) ?? field) : field);
  watchAppearances(field);
  host.focus();
  // Some fields are read-only until they have the focus, to keep autofill away.
  if (matches(field, "[readonly]")) throw notActionable("is read-only", field);
  if (!containsDeep(host, focusedElement())) throw notActionable(NO_FOCUS, field);
  if (!isCodeEditor) await placeSelection(field, request.placement);
  listenForKeys();
  const surroundingText = surroundingTextOf(field, host, request.placement);
  if (request.kind !== "plain") markSecret(host);
  startSession({
    fields: [host],
    host,
    surroundingText,
    original: contentOf(host),
    kind: request.kind,
    deadline: performance.now() + KEY_GUARD_TIMEOUT_MS,
    refreshRow: prepareRowRefresh(field),
  });
  return {
    description: describe(field),
    isSecret: isSecret(field),
    isEmpty: contentOf(field) === "",
    hearsKeys: isRich || listensForKeys(field),
    kind: isCodeEditor ? "code" : isRich ? richKind(host) : inputKind(field),
  };
}

/**
 * Tells Draft.js from other rich editors. Draft.js does not notice a paragraph that Chromium makes, and would save less
 * than it shows.
 * @param {HTMLElement} host
 * @returns {"draft" | "rich"}
 */
function richKind(host) {
  return matches(host, ".public-DraftEditor-content") ? "draft" : "rich";
}

/**
 * Tells the server how to enter text in an input or a textarea.
 * @param {HTMLElement} field
 * @returns {"value" | "password" | "plain"}
 */
function inputKind(field) {
  if (field instanceof HTMLInputElement && VALUE_EXAMPLES.has(field.type)) return "value";
  return matches(field, "input[type=password i]:not([maxlength='1'])") ? "password" : "plain";
}

/**
 * Selects the field's text, or moves the caret to its end, as the placement requires.
 * @param {HTMLElement} field
 * @param {FieldRequest["placement"]} placement
 * @returns {Promise<void>}
 */
async function placeSelection(field, placement) {
  if (placement === "caret") return;
  if (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) {
    if (placement === "replace") field.select();
    else getSelection()?.modify("move", "forward", "documentboundary");
    return;
  }
  // A rich editor answers the focus by putting its own selection back, and hears of a new one in a later task.
  await nextFrame();
  getSelection()?.selectAllChildren(field);
  if (placement === "append") getSelection()?.modify("move", "forward", "character");
  await nextFrame();
}

/**
 * Returns the text that will stay on each side of the new text, if that is known.
 * @param {HTMLElement} field
 * @param {HTMLElement} host
 * @param {FieldRequest["placement"]} placement
 * @returns {TypingSession["surroundingText"]}
 */
function surroundingTextOf(field, host, placement) {
  if ((placement === "replace" && field === host) || inputKind(field) === "value") return { before: "", after: "" };
  if (isCodeEditorInput(field)) return undefined;
  if (placement === "append" && field === host) return { before: contentOf(field), after: "" };
  return textAroundSelection(host);
}

/**
 * Pastes a text, and tells whether the editor took it. A code editor indents what is typed, and takes what is pasted as
 * it is.
 * @param {{text: string}} request
 * @returns {Promise<boolean>}
 */
export async function paste({ text }) {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text/plain", text);
  const session = currentSession();
  const isTaken = !!session && sendClipboardEvent(session.fields[0], "paste", clipboardData);
  await nextFrame();
  return isTaken;
}

/**
 * Sets the value of an input that is not typed in, such as a date, after trying the value on a copy.
 * @param {{text: string}} request
 */
export function setValue({ text }) {
  const field = currentSession()?.fields[0];
  if (!(field instanceof HTMLInputElement)) return;
  const testField = /** @type {HTMLInputElement} */ (field.cloneNode());
  testField.value = text;
  if (testField.value.toLowerCase() !== text.toLowerCase()) {
    throw new Fault(
      `The field does not take that value. Write it like ${VALUE_EXAMPLES.get(field.type)}, within its limits.`,
    );
  }
  field.value = text;
  field.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  field.dispatchEvent(new Event("change", { bubbles: true }));
}
