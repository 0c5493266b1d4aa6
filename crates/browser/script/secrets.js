// Knows a password field, even after "show password" has turned it into a text field.

import { attribute, focusedElement, matches, domProperty, queryAll } from "./dom.js";
import { shadowRoots } from "./shadows.js";

export const MASK = "[masked]";

/** @type {WeakSet<Node>} */
const secretFields = new WeakSet();

const typeObserver = new MutationObserver(recordFormerPasswords);
const TYPE_CHANGES = { subtree: true, attributeFilter: ["type"], attributeOldValue: true };
/** @type {Document | undefined} */
let observedDocument;
observeDocument();
addEventListener("pagereveal", observeDocument, true);
addEventListener("load", observeDocument, true);
// The watcher does not see into shadow roots, so a field in one is noted when it takes the focus.
addEventListener(
  "focusin",
  (event) => event.composedPath().some((node) => node instanceof HTMLInputElement && isSecret(node)),
  true,
);

/** The first page of a popup or a frame may take over the window of its blank one, and this script with it. */
function observeDocument() {
  if (observedDocument === document) return;
  observedDocument = document;
  typeObserver.observe(document, TYPE_CHANGES);
  // Chromium skips the capture phase, for the window's old listeners too, until the document has seen one added.
  addEventListener("focusin", () => {}, true);
}

/** @param {MutationRecord[]} changes */
function recordFormerPasswords(changes) {
  for (const { target, oldValue } of changes) {
    if (oldValue?.toLowerCase() === "password") secretFields.add(target);
  }
}

/** @param {Element} field One that takes a secret or a part of one, whatever it looks like. */
export function markSecret(field) {
  secretFields.add(field);
}

/** @param {Element} element */
export function isSecret(element) {
  const holdsSecret = isSecretField(element);
  if (holdsSecret && element instanceof HTMLInputElement) learnValues(element);
  return holdsSecret;
}

/**
 * For the operator's keys. It learns nothing, or each beginning of a password would be masked.
 * @returns {{kind: "secret", value: string} | {kind: "plain"} | null} Null if no field of this frame has the focus.
 */
export function focusedField() {
  const field = focusedElement();
  if (!field || !matches(field, "input, textarea, select, :read-write")) return null;
  if (!isSecretField(field)) return { kind: "plain" };
  return { kind: "secret", value: field instanceof HTMLInputElement && field.value.length <= 1000 ? field.value : "" };
}

/** @param {Element} element */
function isSecretField(element) {
  recordFormerPasswords(typeObserver.takeRecords());
  const looksSecret =
    (element instanceof HTMLInputElement && isPasswordInput(element)) ||
    /password|one-time-code/i.test(attribute(element, "autocomplete") ?? "") ||
    !["none", ""].includes(getComputedStyle(element).getPropertyValue("-webkit-text-security"));
  if (looksSecret) secretFields.add(element);
  return secretFields.has(element);
}

/**
 * "Show password" may put a new text field in its place, which keeps the name or the value.
 * @param {HTMLInputElement} input
 */
function isPasswordInput({ type, name, id, value }) {
  const hasPasswordName = [name, id].some((word) => /passw(or)?d\W*\d?$/i.test(word));
  return type === "password" || (/^(text|hidden)$/.test(type) && (hasPasswordName || knownSecrets.has(value)));
}

/** @type {Set<string>} */
const knownSecrets = new Set();
/** @type {string[]} */
const unreportedSecrets = [];

/** @param {HTMLInputElement} input */
function learnValues({ value, defaultValue }) {
  for (const secret of [value, defaultValue]) {
    if (secret.length < 4 || secret.length > 1000 || knownSecrets.has(secret) || knownSecrets.size > 256) continue;
    knownSecrets.add(secret);
    unreportedSecrets.push(secret);
  }
}

/** Whoever filled them, their values may turn up in a request or on the next page. */
export function learnSecrets() {
  observeDocument();
  for (const input of document.querySelectorAll("input[type=password]")) isSecret(input);
}

/** @returns {string[]} The values that the server has yet to mask. */
export const takeSecrets = () => unreportedSecrets.splice(0);

/**
 * @param {Element} element
 * @param {string} name
 */
export function maskedAttribute(element, name) {
  const value = attribute(element, name);
  return value && name.toLowerCase() === "value" && isSecret(element) ? MASK : value;
}

/** Has every field and text that holds a secret drawn as dots from now on. */
export function coverSecrets() {
  const containsSecret = (/** @type {string} */ text) => knownSecrets.values().some((secret) => text.includes(secret));
  for (const element of [document, ...shadowRoots(document)].flatMap((root) => queryAll(root, "*"))) {
    const isField = element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement;
    const ownText = () =>
      [...domProperty(element, "childNodes")].map((node) => (node instanceof Text ? node.data : "")).join("");
    if (
      element instanceof HTMLElement &&
      (isField ? isSecret(element) || containsSecret(element.value) : containsSecret(ownText()))
    ) {
      domProperty(element, "style").setProperty("-webkit-text-security", "disc", "important");
    }
  }
}
