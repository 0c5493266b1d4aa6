// Readies a field for the keyboard, and reads back what arrived in it.

import { watchAppearances } from "./appearances.js";
import { uncoveredPointOn } from "./covers.js";
import {
  Fault,
  addCaptureListeners,
  attribute,
  cancelEvent,
  containsDeep,
  domProperty,
  focusedElement,
  isDisabled,
  isVisible,
  labelsOf,
  matches,
  selfAndAncestors,
  shadowRootOf,
} from "./dom.js";
import {
  codeEditorAround,
  editorInputFor,
  isCodeEditorInput,
  isEdited,
  normalizeEditorText,
  richEditorText,
  sendClipboardEvent,
  textAroundSelection,
} from "./editing.js";
import { notActionable } from "./pointer.js";
import { nextFrame, rest } from "./rest.js";
import { describe, isEditingHost, quote, valueOf } from "./roles.js";
import { isSecret, markSecret } from "./secrets.js";
import { findOne, framesByOwner, prepareRowRefresh } from "./targets.js";

/** @import { Point } from "./click_guard.js" */
/** @import { Target } from "./targets.js" */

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
 * Describes the typing that is under way, from `readyField` to `readBack`.
 * @typedef {object} TypingSession
 * @property {HTMLElement[]} fields The fields typed in. A one-time code may have a box for each digit.
 * @property {Element} host The element that must have the focus.
 * @property {{before: string, after: string}} [surroundingText] The text on each side of the new text, if known.
 * @property {string} original The text that the field held before.
 * @property {FieldRequest["kind"]} kind
 * @property {Element} [strayFocus] The element to which the focus strayed. Once it is set, every key is cancelled.
 * @property {number} deadline
 * @property {() => void} refreshRow
 */

/** @type {TypingSession | undefined} */
let session;

const KEY_GUARD_TIMEOUT_MS = 15_000;
const KEY_EVENTS = "keydown keypress beforeinput keyup";
addCaptureListeners(KEY_EVENTS, guardKeyEvent);

/**
 * Cancels keys once the focus has left the field. A page can move the focus between two keys. A space would then press
 * a button, or a password go in another field.
 * @param {Event} event
 */
function guardKeyEvent(event) {
  if (!session || !event.isTrusted || performance.now() > session.deadline) return;
  const focused = focusedElement() ?? document.documentElement;
  if (event.type !== "keyup" && !session.strayFocus && !containsDeep(session.host, focused)) {
    const last = /** @type {HTMLElement} */ (session.fields.at(-1));
    if (focused instanceof HTMLElement && continuesField(last, focused)) {
      if (!last.isConnected) session.fields.pop();
      else if (focused instanceof HTMLInputElement) focused.select();
      if (session.kind !== "plain") markSecret(focused);
      session.fields.push(focused);
      session.host = focused;
    } else {
      session.strayFocus = focused;
    }
  }
  if (session.strayFocus) cancelEvent(event);
}

/**
 * Tells whether `next` takes over from `last`, because `last` is full or the page has replaced it.
 * @param {HTMLElement} last
 * @param {HTMLElement} next
 * @returns {boolean}
 */
function continuesField(last, next) {
  const kindOf = (/** @type {HTMLElement} */ field) =>
    `${domProperty(field, "localName")} ${Reflect.get(field, "type")}`;
  const isFull =
    last instanceof HTMLInputElement &&
    (last.value.length === last.maxLength || (last.value.length === 1 && last.className === next.className));
  return kindOf(last) === kindOf(next) && (isFull || !last.isConnected);
}

/**
 * Returns the field that a label or a component stands for, or else the element itself.
 * @param {Element} element
 * @returns {Element}
 */
export function controlOf(element) {
  const innerFields = shadowRootOf(element)?.querySelectorAll("input, textarea, select");
  if (element instanceof HTMLLabelElement) return element.control ?? element;
  return innerFields?.length === 1 ? innerFields[0] : element;
}

/**
 * Tells whether the element is a text field or an editor.
 * @param {Element} element
 * @returns {boolean}
 */
function acceptsText(element) {
  if (element instanceof HTMLInputElement) {
    return !/^(button|submit|reset|image|checkbox|radio|file|hidden)$/.test(element.type);
  }
  return element instanceof HTMLTextAreaElement || isEdited(element) || isCodeEditorInput(element);
}

/**
 * Returns the element that takes the keys for `element`, and throws if there is none.
 * @param {Element} element
 * @returns {HTMLElement}
 */
function textFieldFor(element) {
  const control = controlOf(element);
  const field = acceptsText(control) && !matches(control, ".ime-text-area") ? control : editorInputFor(control);
  if (field instanceof HTMLElement) return field;
  throw new Fault("The element does not take text, so nothing was typed.", { detail: describe(element) });
}

/** @type {(field: HTMLElement) => string} */
const contentOf = (field) =>
  field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement ? field.value : richEditorText(field);

/**
 * @typedef {object} FieldRequest
 * @property {Target} target If it names nothing, the field is the one that has the focus.
 * @property {"replace" | "append" | "caret"} placement
 * @property {"plain" | "secret" | "code"} kind A `code` is a one-time code.
 * @property {boolean} hasLineBreak
 * @property {boolean} [mustScroll]
 */

const NO_FOCUS = "does not take the focus, as happens behind a dialog";
const SECRET_INPUTS = "input[type=password i], input[autocomplete~=one-time-code i]";

/**
 * Guesses whether a field is for a one-time code, since few sites mark it with `autocomplete`.
 * @param {Element} field
 * @returns {boolean}
 */
function looksLikeCodeInput(field) {
  if (!(field instanceof HTMLInputElement) || field.type === "search") return false;
  const labels = labelsOf(field).map((label) => label.textContent);
  const words = [field.name, field.id, field.placeholder, attribute(field, "aria-label"), ...labels].join(" ");
  const isShort = field.maxLength > 0 && field.maxLength <= 8;
  return isShort || field.inputMode === "numeric" || /otp|code|token|[2m]fa|factor|\bpin\b/i.test(words);
}

/**
 * Returns the field that a request names, and throws if it plainly cannot take the text.
 * @param {FieldRequest} request
 * @returns {HTMLElement}
 */
function usableField({ target, kind, hasLineBreak }) {
  const field = textFieldFor(target.ref || target.selector ? findOne(target) : keyEventTarget());
  if (kind !== "plain" && !matches(field, SECRET_INPUTS) && !(kind === "code" && looksLikeCodeInput(field))) {
    throw new Fault("A secret goes only into a password or one-time-code field.", { detail: describe(field) });
  }
  if (!isVisible(codeEditorAround(field) ?? field)) throw notActionable("is not visible", field);
  if (isDisabled(field)) throw notActionable("is disabled", field);
  if (hasLineBreak && field instanceof HTMLInputElement) {
    throw new Fault("The field holds one line, and the text has several. To press Enter after the text, set submit.");
  }
  if (isInert(field)) throw notActionable(NO_FOCUS, field);
  return field;
}

/** @type {() => Element} */
const keyEventTarget = () => focusedElement() ?? document.documentElement;

/**
 * Tells whether the element is inert, by the attribute or because a modal dialog is open elsewhere.
 * @param {Element} element
 * @returns {boolean}
 */
function isInert(element) {
  const ancestors = [...selfAndAncestors(element)];
  const dialogIndex = ancestors.findIndex((ancestor) => matches(ancestor, "dialog:modal"));
  // A modal dialog escapes the `inert` of its ancestors, and makes everything outside it inert.
  if (dialogIndex < 0 && document.querySelector("dialog:modal")) return true;
  const relevantAncestors = ancestors.slice(0, dialogIndex < 0 ? undefined : dialogIndex + 1);
  return relevantAncestors.some((ancestor) => matches(ancestor, "[inert]"));
}

/**
 * Throws what `readyField` would throw, as far as that can be told without moving the focus.
 * @param {FieldRequest} request
 * @returns {Point | null} A point at which the field is not covered.
 */
export function checkField(request) {
  const field = usableField(request);
  if (matches(field, "[readonly]:focus")) throw notActionable("is read-only", field);
  return uncoveredPointOn(field, request.mustScroll);
}

/**
 * Throws what `focusTarget` would throw, as far as that can be told without moving the focus.
 * @param {Target} target
 */
export function checkFocusable(target) {
  const element = findOne(target);
  if (containsDeep(element, focusedElement())) return;
  const isUndrawn = !Element.prototype.checkVisibility.call(element, { visibilityProperty: true });
  if (isUndrawn || matches(element, ":disabled") || isInert(element)) {
    throw notActionable("does not take the focus", element);
  }
}

/**
 * Throws if the target, or else the element that has the focus, is covered.
 * @param {Target & {mustScroll: boolean}} target
 * @returns {Point | null} A point at which it is not covered.
 */
export function checkKeyTarget(target) {
  const element = target.ref || target.selector ? findOne(target) : keyEventTarget();
  return matches(element, "html, body") && !isEdited(element) ? null : uncoveredPointOn(element, target.mustScroll);
}

/**
 * Focuses a field, arms the key guard, and puts the selection where the text is to go. In a code editor, only keys can
 * move the selection, so that is left to the server.
 * @param {FieldRequest} request
 * @returns {Promise<{description: string, isSecret: boolean, isEmpty: boolean, kind: string}>}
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
  addCaptureListeners(KEY_EVENTS, guardKeyEvent);
  const surroundingText = surroundingTextOf(field, host, request.placement);
  if (request.kind !== "plain") markSecret(host);
  session = {
    fields: [host],
    host,
    surroundingText,
    original: contentOf(host),
    kind: request.kind,
    deadline: performance.now() + KEY_GUARD_TIMEOUT_MS,
    refreshRow: prepareRowRefresh(field),
  };
  return {
    description: describe(field),
    isSecret: isSecret(field),
    isEmpty: contentOf(field) === "",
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
  const isTaken = !!session && sendClipboardEvent(session.fields[0], "paste", clipboardData);
  await nextFrame();
  return isTaken;
}

/**
 * Sets the value of an input that is not typed in, such as a date, after trying the value on a copy.
 * @param {{text: string}} request
 */
export function setValue({ text }) {
  const field = session?.fields[0];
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

/** @typedef {"same" | "formatted" | "different" | "unknown"} TypingOutcome */

/**
 * Disarms the key guard, and compares what the field holds with what was typed. The result has no `shown` for a
 * password. Its `focus` says where the focus went, if it left the field.
 * @param {{text: string, placement: FieldRequest["placement"]}} request
 * @returns {Promise<{outcome: TypingOutcome, shown?: string, focus?: string, rest: object}>}
 */
export async function readBack({ text, placement }) {
  const {
    fields = [],
    surroundingText = undefined,
    strayFocus = undefined,
    refreshRow = undefined,
    original = "",
    kind = "plain",
  } = session ?? {};
  session = undefined;
  // A framework may take the text back, or put a new field in the place of the one that was typed in.
  const restOutcome = await rest();
  refreshRow?.();
  const focused = keyEventTarget();
  const currentFields = fields.map((field) => (field.isConnected ? field : /** @type {HTMLElement} */ (focused)));
  const hasFocus = !strayFocus && currentFields.some((field) => containsDeep(field, focused));
  const focus = hasFocus ? undefined : describe(strayFocus ?? focused);
  const typed = text.replace(/\r\n?/g, "\n");
  if (currentFields.some(isCodeEditorInput)) {
    return { ...compareEditorCode(currentFields[0], typed, placement), focus, rest: restOutcome };
  }
  const content = currentFields.map(contentOf).join("");
  // Where the caret's place is not known, the field may have held that text already.
  const isUntouched = !surroundingText && typed !== "" && content === original;
  const outcome = isUntouched
    ? "different"
    : compareText(content, typed, surroundingText, currentFields.some(isEdited));
  if (currentFields.some(isSecret)) {
    const isAccepted = outcome === "same" || (outcome === "formatted" && kind === "code");
    return { outcome: isAccepted ? "same" : "different", focus, rest: restOutcome };
  }
  return { outcome, shown: quote(content, 500), focus, rest: restOutcome };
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

/**
 * @typedef {object} KeyTarget
 * @property {string} [frame] The frame that has the focus, if the element is a frame.
 * @property {string} description
 * @property {boolean} isHarmless Whether the element is known not to hold a secret.
 * @property {"field" | "surface" | "other"} kind A `surface`, such as a grid's cell, may take keys but is no field.
 * @property {boolean} isEmpty
 */

/**
 * Disarms the key guard, and describes where a key would go.
 * @returns {KeyTarget}
 */
export function keyTarget() {
  session = undefined;
  const element = keyEventTarget();
  watchAppearances(element);
  // The field may lie in a closed shadow root or an unknown frame, where it cannot be told from a password.
  const isKnown = matches(
    element,
    "html, body, input, textarea, select, button, a, [contenteditable], [tabindex]:not(iframe)",
  );
  // A space would press these.
  const isPressed = matches(element, "html, body, input, select, button, a, summary, [role=button], [aria-checked]");
  const isField = acceptsText(element);
  return {
    frame: framesByOwner.get(element),
    description: describe(element),
    isHarmless: isKnown && !isSecret(element),
    kind: isField ? "field" : isKnown && !isPressed ? "surface" : "other",
    isEmpty: isField && contentOf(/** @type {HTMLElement} */ (element)) === "",
  };
}

/**
 * Returns what the field holds now, for the server to compare later.
 * @param {Target} target
 * @returns {string}
 */
export function fieldState(target) {
  const element = controlOf(findOne(target));
  return `${matches(element, ":checked, [aria-checked=true]")} ${valueOf(element)}`;
}

/**
 * Gives the focus to the target, and throws if the target does not take it.
 * @param {Target} target
 */
export function focusTarget(target) {
  const found = findOne(target);
  const element = (codeEditorAround(found) && !acceptsText(found) && editorInputFor(found)) || found;
  watchAppearances(element);
  if (element instanceof HTMLElement) domProperty(element, "focus").call(element);
  if (!containsDeep(element, focusedElement())) throw notActionable("does not take the focus", element);
}

/** Blurs the focused field, because only then does it report its change. It gets the focus back for a later Enter. */
export function commitField() {
  const field = focusedElement();
  if (!(field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement)) return;
  field.blur();
  if (focusedElement() === document.body) field.focus();
}
