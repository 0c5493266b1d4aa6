// Readies a field for the keyboard, and reads back what arrived in it.

import {
  Fault,
  focusedElement,
  holds,
  isDisabled,
  isVisible,
  lineage,
  listen,
  matches,
  real,
  shadowOf,
  squeeze,
  withhold,
} from "./dom.js";
import { notYet } from "./pointer.js";
import { rest } from "./rest.js";
import { describe, editedText, isEditingHost, quoted, valueOf } from "./roles.js";
import { isSecret } from "./secrets.js";
import { findOne, framesByOwner, keepRow } from "./targets.js";

/** @import { Target } from "./targets.js" */

/** The keys that fill these depend on the locale, so their value is set, in the format of HTML. */
const FORMATS = new Map([
  ["date", "2026-12-31"],
  ["time", "23:59"],
  ["datetime-local", "2026-12-31T23:59"],
  ["month", "2026-12"],
  ["week", "2026-W53"],
  ["color", "#ff8800"],
  ["range", "50"],
]);

/**
 * The text that is on its way. `fields` has several where the page moves on from box to box, as for a one-time code.
 * @type {{fields: HTMLElement[], host: Element, stray?: Element, until: number, renewRow: () => void} | undefined}
 */
let typing;

/** These keep their text elsewhere, show the field a part of it, and answer each key by indenting or closing it. */
const CODE_EDITORS = ":is(.monaco-editor, .CodeMirror, .ace_editor) textarea";

const KEY_EVENTS = "keydown keypress beforeinput keyup";
listen(KEY_EVENTS, mindFocus);

/**
 * A page can move the focus between two keys. A space would then press a button, or a password go in another field.
 * @param {Event} event
 */
function mindFocus(event) {
  if (!typing || !event.isTrusted || performance.now() > typing.until) return;
  const focused = focusedElement() ?? document.documentElement;
  if (event.type !== "keyup" && !typing.stray && !holds(typing.host, focused)) {
    const last = /** @type {HTMLElement} */ (typing.fields.at(-1));
    if (focused instanceof HTMLElement && takesOver(last, focused)) {
      if (!last.isConnected) typing.fields.pop();
      else if (focused instanceof HTMLInputElement) focused.select();
      typing.fields.push(focused);
      typing.host = focused;
    } else {
      typing.stray = focused;
    }
  }
  if (typing.stray) withhold(event);
}

/**
 * @param {HTMLElement} last
 * @param {HTMLElement} next
 */
function takesOver(last, next) {
  const kind = (/** @type {HTMLElement} */ one) => `${real(one, "localName")} ${Reflect.get(one, "type")}`;
  const isFull =
    last instanceof HTMLInputElement &&
    (last.value.length === last.maxLength || (last.value.length === 1 && last.className === next.className));
  return kind(last) === kind(next) && (isFull || !last.isConnected);
}

/**
 * @param {Element} element
 * @returns {Element} The field that a label or a component stands for, else the element itself.
 */
export function controlOf(element) {
  const inside = shadowOf(element)?.querySelectorAll("input, textarea, select");
  return (element instanceof HTMLLabelElement ? element.control : inside?.length === 1 ? inside[0] : null) ?? element;
}

/** @param {Element} element */
function fieldFor(element) {
  const control = controlOf(element);
  const isTextual =
    control instanceof HTMLTextAreaElement ||
    (control instanceof HTMLInputElement &&
      !/^(button|submit|reset|image|checkbox|radio|file|hidden)$/.test(control.type));
  if (isTextual || isEdited(control)) return /** @type {HTMLElement} */ (control);
  throw new Fault("The element does not take text, so nothing was typed.", { detail: describe(element) });
}

/** @type {(field: HTMLElement) => string} */
const contentOf = (field) =>
  field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement ? field.value : editedText(field);

/** @typedef {{target: Target, hasLineBreak: boolean, needsSecretField: boolean}} FieldRequest */

const NO_FOCUS = "does not take the focus, as happens behind a dialog";

/**
 * @param {FieldRequest} request
 * @returns {HTMLElement} The field, unless it plainly cannot take the text.
 */
function usableField({ target, hasLineBreak, needsSecretField }) {
  const field = fieldFor(findOne(target));
  if (needsSecretField && !matches(field, "input[type=password i], input[autocomplete~=one-time-code i]")) {
    throw new Fault("A secret goes only into a password or one-time-code field.", { detail: describe(field) });
  }
  if (!isVisible(field)) throw notYet("is not visible", field);
  if (isDisabled(field)) throw notYet("is disabled", field);
  if (hasLineBreak && field instanceof HTMLInputElement) {
    throw new Fault("The field holds one line, and the text has several. To press Enter after the text, set submit.");
  }
  return field;
}

/** @param {Element} element */
function isInert(element) {
  const outer = [...lineage(element)];
  const dialog = outer.findIndex((ancestor) => matches(ancestor, "dialog:modal"));
  // A modal dialog is not inert for what lies around it, and makes everything else so.
  if (dialog < 0 && document.querySelector("dialog:modal")) return true;
  return outer.slice(0, dialog < 0 ? undefined : dialog + 1).some((ancestor) => matches(ancestor, "[inert]"));
}

/**
 * Fails where `readyField` would, as far as that can be told without moving the focus.
 * @param {FieldRequest} request
 */
export function checkField(request) {
  const field = usableField(request);
  if (isInert(field)) throw notYet(NO_FOCUS, field);
  if (matches(field, "[readonly]:focus")) throw notYet("is read-only", field);
}

/**
 * The same for `focusTarget`.
 * @param {Target} target
 */
export function checkFocusable(target) {
  const element = findOne(target);
  if (holds(element, focusedElement())) return;
  const isUndrawn = !Element.prototype.checkVisibility.call(element, { visibilityProperty: true });
  if (isUndrawn || matches(element, ":disabled") || isInert(element)) throw notYet("does not take the focus", element);
}

/**
 * Focuses a field and selects what it holds, so that the keys replace it.
 * @param {FieldRequest} request
 */
export function readyField(request) {
  const field = usableField(request);
  const host = /** @type {HTMLElement} */ (
    matches(field, "input, textarea") ? field : (lineage(field).find(isEditingHost) ?? field)
  );
  host.focus();
  // Some fields are read-only until they have the focus, to keep autofill away.
  if (matches(field, "[readonly]")) throw notYet("is read-only", field);
  if (!holds(host, focusedElement())) throw notYet(NO_FOCUS, field);
  if (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) field.select();
  else getSelection()?.selectAllChildren(field);
  const takesKeys = !(field instanceof HTMLInputElement && FORMATS.has(field.type));
  listen(KEY_EVENTS, mindFocus);
  typing = { fields: [field], host, until: performance.now() + 15_000, renewRow: keepRow(field) };
  return {
    description: describe(field),
    isSecret: isSecret(field),
    isEmpty: contentOf(field) === "",
    takesKeys,
    isCodeEditor: matches(field, CODE_EDITORS),
    isPassword: matches(field, "input[type=password i]:not([maxlength='1'])"),
  };
}

/**
 * A code editor indents what is typed, and takes what is pasted as it is. The system's clipboard is not involved.
 * @param {{text: string}} request
 * @returns {boolean} Whether the editor took it.
 */
export function paste({ text }) {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text/plain", text);
  const event = new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true, composed: true });
  return typing?.fields[0].dispatchEvent(event) === false;
}

/** @param {{text: string}} request */
export function setValue({ text }) {
  const field = typing?.fields[0];
  if (!(field instanceof HTMLInputElement)) return;
  const trial = /** @type {HTMLInputElement} */ (field.cloneNode());
  trial.value = text;
  if (trial.value.toLowerCase() !== text.toLowerCase()) {
    throw new Fault(`The field does not take that value. Write it like ${FORMATS.get(field.type)}, within its limits.`);
  }
  field.value = text;
  field.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  field.dispatchEvent(new Event("change", { bubbles: true }));
}

/**
 * @param {{text: string}} request
 * @returns {Promise<{outcome: "same" | "formatted" | "different" | "unknown", shown?: string, focus?: string, rest: object}>}
 *   `shown` is absent for a password. `focus` is where the focus went, if it left.
 */
export async function readBack({ text }) {
  const { fields = [], stray = undefined, renewRow = undefined } = typing ?? {};
  typing = undefined;
  // A framework may take the text back, or put a new field in the place of the one that was typed in.
  const rested = await rest();
  renewRow?.();
  const focused = focusedElement() ?? document.documentElement;
  const present = fields.map((field) => (field.isConnected ? field : /** @type {HTMLElement} */ (focused)));
  const hasFocus =
    !stray && present.some((field) => holds(field, focused) || (isEditingHost(focused) && holds(focused, field)));
  const focus = hasFocus ? undefined : describe(stray ?? focused);
  const [content, typed] = [present.map(contentOf).join(""), text.replace(/\r\n?/g, "\n")];
  if (present.some(isSecret)) return { outcome: content === typed ? "same" : "different", focus, rest: rested };
  // A mask adds spaces, brackets and dashes. Anything that it takes away or puts in otherwise is a difference.
  const bare = (/** @type {string} */ spelled) => spelled.toLowerCase().replace(/(?!^)-|[\s()/]/g, "");
  const isSame = content === typed || (present.some(isEdited) && squeeze(content) === squeeze(typed));
  const isPart = present.some((field) => matches(field, CODE_EDITORS)) && typed.includes(content.trim());
  return {
    outcome: isSame ? "same" : bare(content) === bare(typed) ? "formatted" : isPart ? "unknown" : "different",
    shown: quoted(content, 500),
    focus,
    rest: rested,
  };
}

/** @type {(element: Element | null) => boolean} */
const isEdited = (element) => element instanceof HTMLElement && real(element, "isContentEditable");

/** @returns {{frame?: string, description: string, isHarmless: boolean}} Where a key would go. */
export function keyTarget() {
  typing = undefined;
  const element = focusedElement() ?? document.documentElement;
  // The field may lie in a closed shadow root or an unknown frame, where it cannot be told from a password.
  const isKnown = matches(
    element,
    "html, body, input, textarea, select, button, a, [contenteditable], [tabindex]:not(iframe)",
  );
  return {
    frame: framesByOwner.get(element),
    description: describe(element),
    isHarmless: isKnown && !isSecret(element),
  };
}

/**
 * @param {Target} target
 * @returns {string} What the field holds now, to be compared later.
 */
export function fieldState(target) {
  const element = controlOf(findOne(target));
  return `${matches(element, ":checked, [aria-checked=true]")} ${valueOf(element)}`;
}

/** @param {Target} target */
export function focusTarget(target) {
  const element = findOne(target);
  if (element instanceof HTMLElement) real(element, "focus").call(element);
  if (!holds(element, focusedElement())) throw notYet("does not take the focus", element);
}

/** A field tells the page of its change only as it loses the focus. It gets that back, for an Enter that may follow. */
export function commitField() {
  const field = focusedElement();
  if (!(field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement)) return;
  field.blur();
  if (focusedElement() === document.body) field.focus();
}
