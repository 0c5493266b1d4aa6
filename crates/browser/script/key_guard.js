// Makes sure that typed keys reach either the field that was readied or nothing.

import { addCaptureListeners, cancelEvent, containsDeep, domProperty, focusedElement } from "./dom.js";
import { markSecret } from "./secrets.js";

/** @import { FieldRequest } from "./fields.js" */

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

export const KEY_GUARD_TIMEOUT_MS = 15_000;
const KEY_EVENTS = "keydown keypress beforeinput keyup";
listenForKeys();

/** Adds the guard's listeners, or adds them again if `document.open()` has removed them. */
export function listenForKeys() {
  addCaptureListeners(KEY_EVENTS, guardKeyEvent);
}

/**
 * Arms the guard.
 * @param {TypingSession} newSession
 */
export function startSession(newSession) {
  session = newSession;
}

/**
 * Returns the typing that is under way, if there is any.
 * @returns {TypingSession | undefined}
 */
export function currentSession() {
  return session;
}

/** Disarms the guard. */
export function endSession() {
  session = undefined;
}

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
