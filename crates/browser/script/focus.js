// Moves the focus, and says where a key that is pressed would go.

import { watchAppearances } from "./appearances.js";
import { uncoveredPointOn } from "./covers.js";
import { containsDeep, domProperty, focusedElement, matches } from "./dom.js";
import { codeEditorAround, editorInputFor, isEdited } from "./editing.js";
import { acceptsText, contentOf, isInert, keyEventTarget } from "./fields.js";
import { endSession } from "./key_guard.js";
import { notActionable } from "./pointer.js";
import { describe } from "./roles.js";
import { isSecret } from "./secrets.js";
import { findOne, framesByOwner } from "./targets.js";

/** @import { Point } from "./click_guard.js" */
/** @import { Target } from "./targets.js" */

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
  endSession();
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

/**
 * Counts the lines of the text area that has the focus.
 * @returns {number | null} Nothing, if the focus is elsewhere.
 */
export function countFocusedLines() {
  const field = focusedElement();
  return field instanceof HTMLTextAreaElement && !codeEditorAround(field) ? field.value.split("\n").length : null;
}
