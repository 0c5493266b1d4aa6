// Reads and writes a site's local and session storage.

import { Fault } from "./dom.js";

/** @typedef {{area: "local" | "session", key?: string | null}} StorageRequest */

/** @param {StorageRequest["area"]} area */
function storageOf(area) {
  try {
    return area === "session" ? sessionStorage : localStorage;
  } catch {
    throw new Fault("This page has no storage. Call navigate to open a site first.");
  }
}

/**
 * @param {StorageRequest} request
 * @returns {[string, string | null][]}
 */
export function readStorage({ area, key }) {
  const storage = storageOf(area);
  const allKeys = Array.from({ length: storage.length }, (_, index) => storage.key(index) ?? "");
  const keys = typeof key === "string" ? allKeys.filter((name) => name === key) : allKeys.sort();
  return keys.map((name) => [name, storage.getItem(name)]);
}

/** @param {StorageRequest & {key: string, value: string}} request */
export function writeStorage({ area, key, value }) {
  const storage = storageOf(area);
  try {
    storage.setItem(key, value);
  } catch {
    throw new Fault("The site's storage is full, so nothing was stored.");
  }
}

/**
 * @param {StorageRequest} request
 * @returns {number} How many items went.
 */
export function clearStorage({ area, key }) {
  const storage = storageOf(area);
  const before = storage.length;
  if (typeof key === "string") storage.removeItem(key);
  else storage.clear();
  return before - storage.length;
}
