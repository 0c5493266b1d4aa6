// Operates the fields that take a choice: lists, checkboxes and files.

import { Fault, collapseWhitespace, isDisabled, matches, retryableFault } from "./dom.js";
import { controlOf } from "./fields.js";
import { notActionable } from "./pointer.js";
import { catchUp } from "./rest.js";
import { describe, quote } from "./roles.js";
import { findOne } from "./targets.js";

/** @import { Target } from "./targets.js" */

const CHECKABLE = "input:is([type=checkbox], [type=radio]), [aria-checked], [aria-pressed]";
const MAX_LISTED_OPTIONS = 50;

/**
 * Tells the server how the target is to be filled in.
 * @param {Target} target
 * @returns {"list" | "box" | "text"}
 */
export function fieldKind(target) {
  const control = controlOf(findOne(target));
  if (control instanceof HTMLSelectElement) return "list";
  return matches(control, CHECKABLE) ? "box" : "text";
}

/**
 * Finds an option by its exact label, then by its value, and then by its label in any case and spacing.
 * @param {HTMLSelectElement} list
 * @param {string} wanted
 * @returns {HTMLOptionElement}
 */
function findOption(list, wanted) {
  const options = [...list.options];
  const fold = (/** @type {string} */ text) => collapseWhitespace(text).toLowerCase();
  const option =
    options.find(({ label }) => label === wanted) ??
    options.find(({ value }) => value === wanted) ??
    options.find(({ label }) => fold(label) === fold(wanted));
  if (option && isDisabled(option)) throw notActionable("has that option disabled", list);
  if (option) return option;
  const partialMatches = options.filter(({ label }) => fold(label).includes(fold(wanted)));
  const labels = (partialMatches.length > 0 ? partialMatches : options)
    .slice(0, MAX_LISTED_OPTIONS)
    .map(({ label }) => quote(label, 80));
  throw retryableFault("The list has no such option, so nothing was chosen.", `It has ${labels.join(", ")}`);
}

/** @typedef {{target: Target, values: string[]}} ChoiceRequest */

/**
 * Finds the list and the options that a request names.
 * @param {ChoiceRequest} request
 * @returns {{list: HTMLSelectElement, chosen: Set<HTMLOptionElement>}}
 */
function findChoice({ target, values }) {
  const list = controlOf(findOne(target));
  if (!(list instanceof HTMLSelectElement)) {
    const message = "The element is not a <select>. Click it, then click the option that snapshot shows.";
    throw new Fault(message, { detail: describe(list) });
  }
  if (values.length !== 1 && !list.multiple) throw new Fault("The list takes one option.");
  return { list, chosen: new Set(values.map((value) => findOption(list, value))) };
}

/**
 * Throws what `choose` would throw before it changes anything.
 * @param {ChoiceRequest} request
 */
export function checkChoice(request) {
  findChoice(request);
}

/**
 * Selects the options, and checks that the page keeps them.
 * @param {ChoiceRequest} request
 * @returns {Promise<string>} The labels of the selected options.
 */
export async function choose(request) {
  const { list, chosen } = findChoice(request);
  const formatLabels = (/** @type {Iterable<HTMLOptionElement>} */ options) =>
    [...options].map(({ label }) => quote(label)).join(", ");
  const wanted = formatLabels([...list.options].filter((option) => chosen.has(option)));
  list.focus();
  for (const option of list.options) option.selected = chosen.has(option);
  list.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  list.dispatchEvent(new Event("change", { bubbles: true }));
  await catchUp();
  if (list.isConnected && formatLabels(list.selectedOptions) !== wanted) {
    throw new Fault("The page did not keep the choice.", {
      detail: `The list shows ${formatLabels(list.selectedOptions)}`,
    });
  }
  return wanted;
}

/**
 * Reads a checkbox, a radio button or a switch, once the page has caught up.
 * @param {Target} target
 * @returns {Promise<{isChecked: boolean, isRadio: boolean, description: string}>}
 */
export async function checkedState(target) {
  await catchUp();
  const control = controlOf(findOne(target));
  if (!matches(control, CHECKABLE)) {
    throw new Fault("The element is not a checkbox, a radio button or a switch.", { detail: describe(control) });
  }
  return {
    isChecked: matches(control, "input:checked, :not(input):is([aria-checked=true], [aria-pressed=true])"),
    isRadio: matches(control, "[type=radio], [role=radio]"),
    description: describe(control),
  };
}

/** @type {HTMLInputElement | undefined} */
let fileField;

/**
 * Remembers the target for `readiedFileField`, or returns null if it is not a file field. A file field is usually
 * hidden behind a button, so it need not be visible.
 * @param {Target} target
 * @returns {{description: string, takesSeveral: boolean} | null}
 */
export function readyFileField(target) {
  const control = controlOf(findOne(target));
  if (!(control instanceof HTMLInputElement && control.type === "file")) return null;
  if (isDisabled(control)) throw notActionable("is disabled", control);
  fileField = control;
  return { description: describe(control), takesSeveral: control.multiple };
}

/**
 * Returns the field that `readyFileField` found, so that the server can give it files.
 * @type {() => HTMLInputElement | undefined}
 */
export const readiedFileField = () => fileField;
