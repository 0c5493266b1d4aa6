// Reads and writes a site's local and session storage.

import { Fault } from "./dom.js";

/** @typedef {{area: "local" | "session", key?: string | null}} StorageRequest */

/**
 * Returns one of the page's storage areas, or throws if the page has none.
 * @param {StorageRequest["area"]} area
 * @returns {Storage}
 */
function storageOf(area) {
  try {
    return area === "session" ? sessionStorage : localStorage;
  } catch {
    throw new Fault("This page has no storage. Call navigate to open a site first.");
  }
}

/**
 * Returns the item with that key or, without a key, all items in the order of their keys.
 * @param {StorageRequest} request
 * @returns {[string, string | null][]}
 */
export function readStorage({ area, key }) {
  const storage = storageOf(area);
  const allKeys = Array.from({ length: storage.length }, (_, index) => storage.key(index) ?? "");
  const keys = typeof key === "string" ? allKeys.filter((name) => name === key) : allKeys.sort();
  return keys.map((name) => [name, storage.getItem(name)]);
}

/**
 * Stores one item.
 * @param {StorageRequest & {key: string, value: string}} request
 */
export function writeStorage({ area, key, value }) {
  const storage = storageOf(area);
  try {
    storage.setItem(key, value);
  } catch {
    throw new Fault("The site's storage is full, so nothing was stored.");
  }
}

/**
 * Removes the item with that key or, without a key, all items.
 * @param {StorageRequest} request
 * @returns {number} How many items were removed.
 */
export function clearStorage({ area, key }) {
  const storage = storageOf(area);
  const before = storage.length;
  if (typeof key === "string") storage.removeItem(key);
  else storage.clear();
  return before - storage.length;
}
