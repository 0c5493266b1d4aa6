// Keeps the digits of numbers that a JavaScript number cannot hold.

const { parse: plainParse, rawJSON } = /** @type {any} */ (JSON);
export const plainStringify = /** @type {any} */ (JSON).stringify;

/** From here on JavaScript writes a number with an exponent, which claims no digits. */
const FIRST_WITH_EXPONENT = 1e21;
/** A float that is rounded to fewer digits than this is a measure, and no id that has lost its end. */
const MAX_ROUND_DIGITS = 10;
/** Many programs write each float with this many digits, as in 0.10000000000000001. */
const FLOAT_DIGITS = 17;

/** @typedef {(this: any, key: string, value: any, context?: {source?: string}) => any} Visitor */

/** A decimal with too many digits. It can be stored, sent and printed, and arithmetic on it throws. */
class LongDecimal {
  #digits;

  /** @param {string} digits */
  constructor(digits) {
    this.#digits = digits;
  }

  toJSON() {
    return rawJSON(this.#digits);
  }

  toString() {
    return this.#digits;
  }

  valueOf() {
    throw new RangeError(`${this.#digits} has more digits than a number holds. To round it, use parseFloat.`);
  }
}

const significantDigits = (/** @type {string} */ text) => text.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");

/**
 * @param {number} value
 * @param {string} source The JSON from which `value` was read.
 */
function toExactNumber(value, source) {
  if (/^-?\d+$/.test(source)) return Number.isSafeInteger(value) ? value : BigInt(source);
  if (String(value) === source) return value;
  const digits = significantDigits(source);
  // An amount has few decimals, and each of them counts.
  const isSpelledOutFloat = /\.\d{9}/.test(source) && significantDigits(value.toPrecision(FLOAT_DIGITS)) === digits;
  const fitsInFloat = isSpelledOutFloat || significantDigits(String(value)) === digits;
  return fitsInFloat ? value : new LongDecimal(source);
}

/**
 * Acts as `JSON.parse`, but an integer past 2^53 becomes a BigInt.
 * @param {unknown} text
 * @param {Visitor} [reviver]
 */
export function parseExactly(text, reviver) {
  const json = `${text}`;
  if (!native.mayHoldLongNumber(json.toWellFormed())) return plainParse(json, reviver);
  /** @type {Visitor} */
  function revive(key, value, context) {
    const exact = typeof value === "number" && context?.source ? toExactNumber(value, context.source) : value;
    return typeof reviver === "function" ? reviver.call(this, key, exact, context) : exact;
  }
  return plainParse(json, revive);
}

/** @param {unknown} value */
function refuseRounded(value) {
  if (typeof value !== "number" || !Number.isInteger(value) || Number.isSafeInteger(value)) return;
  if (Math.abs(value) >= FIRST_WITH_EXPONENT || significantDigits(String(value)).length <= MAX_ROUND_DIGITS) return;
  throw new RangeError(
    `The number ${value} is past 2^53, so its last digits may be wrong. Use text, or a BigInt such as 9007199254740993n.`,
  );
}

/**
 * Acts as `JSON.stringify`, but throws for an integer that may have been rounded.
 * @param {unknown} value
 * @param {Visitor | (string | number)[] | null} [replacer]
 * @param {string | number} [space]
 * @returns {string}
 */
export function stringifyExactly(value, replacer, space) {
  /** @type {Visitor} */
  function check(key, part) {
    const replaced = typeof replacer === "function" ? replacer.call(this, key, part) : part;
    refuseRounded(replaced);
    return replaced;
  }
  if (typeof replacer === "function") return plainStringify(value, check, space);
  const json = plainStringify(value, replacer, space);
  // Only a replacer can tell a number from a BigInt, and it is slow.
  if (json !== undefined && native.mayHoldLongNumber(json)) plainStringify(value, check);
  return json;
}

export function installExactJson() {
  Object.defineProperty(BigInt.prototype, "toJSON", {
    configurable: true,
    writable: true,
    /** @this {bigint} */
    value() {
      return rawJSON(String(this));
    },
  });
  Object.assign(JSON, { parse: parseExactly, stringify: stringifyExactly });
}
