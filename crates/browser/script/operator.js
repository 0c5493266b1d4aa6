// Gives the operator, during a takeover, what the picture of the page cannot: a list's options and the selected text.

import { focusedElement, isDisabled, matches, truncate } from "./dom.js";

const MAX_OPTIONS = 2000;
const MAX_LABEL_LENGTH = 200;
const MAX_SELECTION_LENGTH = 100_000;

/** @returns {HTMLSelectElement | undefined} */
function focusedList() {
  const element = focusedElement();
  return element instanceof HTMLSelectElement && !element.multiple ? element : undefined;
}

/** @returns {string} */
function selectedText() {
  const element = focusedElement();
  if (element && matches(element, "input[type=password]")) return "";
  return String(getSelection() ?? "").slice(0, MAX_SELECTION_LENGTH);
}

/**
 * Returns null unless the operator's keys go to this very frame.
 * @returns {{options: {label: string, isSelected: boolean, isDisabled: boolean}[], selection: string} | null}
 */
export function describeFocus() {
  const element = focusedElement();
  if (!document.hasFocus() || (element && matches(element, "iframe, frame"))) return null;
  const options = [...(focusedList()?.options ?? [])].slice(0, MAX_OPTIONS).map((option) => ({
    label: truncate(option.label, MAX_LABEL_LENGTH).toWellFormed(),
    isSelected: option.selected,
    isDisabled: isDisabled(option),
  }));
  return { options, selection: selectedText().toWellFormed() };
}

/** @param {number} index */
export function chooseInFocusedList(index) {
  const list = document.hasFocus() ? focusedList() : undefined;
  if (!list?.options[index] || isDisabled(list.options[index])) return;
  // This closes the list's own popup, which the picture does not show.
  list.blur();
  list.focus();
  list.selectedIndex = index;
  list.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  list.dispatchEvent(new Event("change", { bubbles: true }));
}
