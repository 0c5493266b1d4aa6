// Exchanges lines of JSON with the server. protocol.rs defines the messages.

import { parseExactly, stringifyExactly } from "./numbers.js";

/**
 * Converts or refuses the values that JSON would write as `{}`.
 * @param {string} _
 * @param {any} value
 */
export function jsonReplacer(_, value) {
  if (value instanceof Promise) {
    throw new TypeError("A promise was given where a value is needed. Put await before it.");
  }
  if (value instanceof Set) return [...value];
  if (value instanceof Map) return Object.fromEntries(value);
  return value instanceof Error || value?.constructor?.name === "URLSearchParams" ? String(value) : value;
}

/** @param {unknown} message */
export function sendMessage(message) {
  const plain = stringifyExactly(message);
  // A replacer is slow, so it is used only if it could make a difference.
  const line = plain.includes("{}") ? stringifyExactly(message, jsonReplacer) : plain;
  // A string may hold half a character, as when a text is cut through an emoji. The server's strings may not.
  const replaceSurrogate = (/** @type {string} */ escape) => (escape.length === 2 ? escape : "\ufffd");
  native.send(line.includes("\\ud") ? line.replace(/\\\\|\\ud[89a-f]../g, replaceSurrogate) : line);
}

/**
 * @param {number} [timeoutMs]
 * @returns {any} The next message, or nothing if none comes in time.
 */
export function receiveMessage(timeoutMs) {
  const line = native.receive(timeoutMs);
  return line && parseExactly(line);
}
