// Finds the field that is to take text, and checks that it can.

import { uncoveredPointOn } from "./covers.js";
import {
  Fault,
  attribute,
  focusedElement,
  isDisabled,
  isVisible,
  labelsOf,
  matches,
  selfAndAncestors,
  shadowRootOf,
} from "./dom.js";
import { codeEditorAround, editorInputFor, isCodeEditorInput, isEdited, richEditorText } from "./editing.js";
import { notActionable } from "./pointer.js";
import { describe, valueOf } from "./roles.js";
import { findOne } from "./targets.js";

/** @import { Point } from "./click_guard.js" */
/** @import { Target } from "./targets.js" */

/**
 * @typedef {object} FieldRequest
 * @property {Target} target If it names nothing, the field is the one that has the focus.
 * @property {"replace" | "append" | "caret"} placement
 * @property {"plain" | "secret" | "code"} kind A `code` is a one-time code.
 * @property {boolean} hasLineBreak
 * @property {boolean} [mustScroll]
 */

export const NO_FOCUS = "does not take the focus, as happens behind a dialog";
const SECRET_INPUTS = "input[type=password i], input[autocomplete~=one-time-code i]";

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
export function acceptsText(element) {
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
export const contentOf = (field) =>
  field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement ? field.value : richEditorText(field);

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
export function usableField({ target, kind, hasLineBreak }) {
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
export const keyEventTarget = () => focusedElement() ?? document.documentElement;

/**
 * Tells whether the element is inert, by the attribute or because a modal dialog is open elsewhere.
 * @param {Element} element
 * @returns {boolean}
 */
export function isInert(element) {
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
 * Returns what the field holds now, for the server to compare later.
 * @param {Target} target
 * @returns {string}
 */
export function fieldState(target) {
  const element = controlOf(findOne(target));
  return `${matches(element, ":checked, [aria-checked=true]")} ${valueOf(element)}`;
}
