// Recognizes a password field, even after "show password" has turned it into a text field.

import { attribute, domProperty, focusedElement, matches, queryAll } from "./dom.js";
import { shadowRoots } from "./shadows.js";

export const MASK = "[masked]";
const MIN_SECRET_LENGTH = 4;
const MAX_SECRET_LENGTH = 1000;
const MAX_KNOWN_SECRETS = 256;

/**
 * Holds every field that has ever been secret. A field never stops being so.
 * @type {WeakSet<Node>}
 */
const secretFields = new WeakSet();

const typeObserver = new MutationObserver(recordFormerPasswords);
const TYPE_CHANGES = { subtree: true, attributeFilter: ["type"], attributeOldValue: true };
/** @type {Document | undefined} */
let observedDocument;
observeDocument();
addEventListener("pagereveal", observeDocument, true);
addEventListener("load", observeDocument, true);
// The observer does not see into shadow roots, so a field in one is noted when it takes the focus.
addEventListener(
  "focusin",
  (event) => event.composedPath().some((node) => node instanceof HTMLInputElement && isSecret(node)),
  true,
);

/**
 * Observes the current document. The first page of a popup or a frame may take over the window of its blank one, and
 * this script with it.
 */
function observeDocument() {
  if (observedDocument === document) return;
  observedDocument = document;
  typeObserver.observe(document, TYPE_CHANGES);
  // Chromium skips the capture phase, for the window's old listeners too, until the document has seen one added.
  addEventListener("focusin", () => {}, true);
}

/**
 * Marks as secret each field whose type used to be `password`.
 * @param {MutationRecord[]} changes
 */
function recordFormerPasswords(changes) {
  for (const { target, oldValue } of changes) {
    if (oldValue?.toLowerCase() === "password") secretFields.add(target);
  }
}

/**
 * Marks a field as secret, whatever it looks like.
 * @param {Element} field A field that takes a secret or a part of one.
 */
export function markSecret(field) {
  secretFields.add(field);
}

/**
 * Tells whether the element holds a secret. If it is an input that does, its value is learned for masking.
 * @param {Element} element
 * @returns {boolean}
 */
export function isSecret(element) {
  const holdsSecret = isSecretField(element);
  if (holdsSecret && element instanceof HTMLInputElement) learnValues(element);
  return holdsSecret;
}

/**
 * Describes the field that the operator is typing in, or returns null if no field of this frame has the focus. It
 * learns no value, or else every prefix of a password would be masked.
 * @returns {{kind: "secret", value: string} | {kind: "plain"} | null}
 */
export function focusedField() {
  const field = focusedElement();
  if (!field || !matches(field, "input, textarea, select, :read-write")) return null;
  if (!isSecretField(field)) return { kind: "plain" };
  return {
    kind: "secret",
    value: field instanceof HTMLInputElement && field.value.length <= MAX_SECRET_LENGTH ? field.value : "",
  };
}

/**
 * Tells whether the element holds a secret, without learning its value.
 * @param {Element} element
 * @returns {boolean}
 */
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
 * Tells whether an input holds a password. "Show password" may swap in a text field with the same name or value.
 * @param {HTMLInputElement} input
 * @returns {boolean}
 */
function isPasswordInput({ type, name, id, value }) {
  const hasPasswordName = [name, id].some((word) => /passw(or)?d\W*\d?$/i.test(word));
  return type === "password" || (/^(text|hidden)$/.test(type) && (hasPasswordName || knownSecrets.has(value)));
}

/** @type {Set<string>} */
const knownSecrets = new Set();
/** @type {string[]} */
const unreportedSecrets = [];

/**
 * Remembers the values of a secret field, and queues the new ones for the server.
 * @param {HTMLInputElement} input
 */
function learnValues({ value, defaultValue }) {
  for (const secret of [value, defaultValue]) {
    if (secret.length < MIN_SECRET_LENGTH || secret.length > MAX_SECRET_LENGTH) continue;
    if (knownSecrets.has(secret) || knownSecrets.size > MAX_KNOWN_SECRETS) continue;
    knownSecrets.add(secret);
    unreportedSecrets.push(secret);
  }
}

/**
 * Learns the value of each password field. Whoever filled it, that value may turn up in a request or on the next page.
 */
export function learnSecrets() {
  observeDocument();
  for (const input of document.querySelectorAll("input[type=password]")) isSecret(input);
}

/**
 * Returns the values that the server has yet to mask.
 * @returns {string[]}
 */
export const takeSecrets = () => unreportedSecrets.splice(0);

/**
 * Reads an attribute, and masks the `value` of a secret field.
 * @param {Element} element
 * @param {string} name
 * @returns {string | null}
 */
export function maskedAttribute(element, name) {
  const value = attribute(element, name);
  return value && name.toLowerCase() === "value" && isSecret(element) ? MASK : value;
}

/** Makes Chromium draw every field and text that holds a secret as dots from now on. */
export function coverSecrets() {
  const containsSecret = (/** @type {string} */ text) => knownSecrets.values().some((secret) => text.includes(secret));
  for (const element of [document, ...shadowRoots(document)].flatMap((root) => queryAll(root, "*"))) {
    const isField = element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement;
    const ownText = () =>
      [...domProperty(element, "childNodes")].map((node) => (node instanceof Text ? node.data : "")).join("");
    if (!(element instanceof HTMLElement)) continue;
    const showsSecret = isField ? isSecret(element) || containsSecret(element.value) : containsSecret(ownText());
    if (showsSecret) domProperty(element, "style").setProperty("-webkit-text-security", "disc", "important");
  }
}
