// Looks for a phrase as a reader would, who sees neither hidden characters nor where one element ends.

/** Stands between two pieces of text, which may or may not have a space between them. */
export const BOUNDARY = "\u0001";

/**
 * Gives one spelling to all texts that read the same.
 * @param {string} text
 * @returns {string}
 */
export function foldText(text) {
  return text
    .replace(/\p{Default_Ignorable_Code_Point}/gu, "")
    .normalize("NFKC")
    .toUpperCase()
    .toLowerCase()
    .replaceAll("ς", "σ")
    .replace(/[‘’ʼ]/g, "'")
    .replace(/[“”]/g, '"')
    .replace(/[‐‑‒–—−]/g, "-")
    .replace(/\s+/g, " ")
    .trim();
}

/**
 * Makes a pattern that finds the phrase in folded pieces of text that are joined with `BOUNDARY`.
 * @param {string} phrase
 * @returns {RegExp}
 */
export function phraseMatcher(phrase) {
  const escapeCodePoint = (/** @type {string} */ character) => `\\u{${character.codePointAt(0)?.toString(16)}}`;
  // A boundary may not fall inside a run of digits, or two neighbouring numbers would match as one.
  const wordPattern = (/** @type {string} */ word) =>
    (word.match(/\d+|./gu) ?? []).map((run) => [...run].map(escapeCodePoint).join("")).join(`${BOUNDARY}*`);
  const words = foldText(phrase).split(" ").map(wordPattern);
  return new RegExp(words.join(`[ ${BOUNDARY}]+`), "gu");
}
