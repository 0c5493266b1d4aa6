// Tells by its first rows whether a list is still the same one.

/** @import { DrawnRow, RowValues } from "./scanning.js" */

/** @typedef {Map<number, RowValues>} ListStart The keys are the rows' indexes, or else their places. */

const MAX_COMPARED_ROWS = 10;

/**
 * Reads the first rows. It takes at most half of them, since the last may be a footer that moves along.
 * @param {DrawnRow[]} rows
 * @returns {ListStart}
 */
export function readListStart(rows) {
  const count = Math.min(MAX_COMPARED_ROWS, Math.ceil(rows.length / 2));
  return new Map(rows.slice(0, count).map(({ index, read }, place) => [index ?? place, read()]));
}

/**
 * Compares the values that both readings have. A grid may have drawn other columns for each, or filled a cell late.
 * @param {ListStart} before
 * @param {ListStart} after
 * @returns {boolean}
 */
export function startsAlike(before, after) {
  const shared = [...before].filter(([index]) => after.has(index));
  if (shared.length === 0) return before.size === 0;
  return shared.every(([index, values]) =>
    values.entries().every(([name, value]) => {
      const later = after.get(index)?.get(name);
      return !value || !later || later === value;
    }),
  );
}
