// Says what a person sees of one node. Every reader of the page's text is built on this, order.js and tables.js.

import {
  attribute,
  boxOf,
  closest,
  collapseWhitespace,
  domProperty,
  isRendered,
  matches,
  queryAll,
  selfAndAncestors,
  tagOf,
} from "./dom.js";
import { labelOf, valueOf } from "./roles.js";
import { MASK, isSecret } from "./secrets.js";

/** Matches a soft hyphen, the spaces that have no width, and the control characters that the readers use as marks. */
// oxlint-disable-next-line no-control-regex
const INVISIBLE_CHARACTERS = /[\u0000-\u0008\u00ad\u200b\u2060\ufeff]/g;
const MAX_ICON_PIXELS = 64;
const ICON_CLASS = /^(fa|bi|mdi|glyphicon|octicon|icon|lucide)-(?!(solid|regular|light|fw|lg|sm|xs|\dx)$)[\w-]{1,40}$/;
const TEXT_CONTROLS = "a, button, label, summary, [role=button], [role=link], [role=tab], [role^=menuitem]";
/** Matches every element that can be an icon. */
export const MAYBE_ICON = "img, svg, [role=img], [aria-label], [title], :empty";
/** Matches every element that can have a `fieldText` or a `checkMark`. */
export const MAYBE_FIELD = "input, select, textarea, progress, meter, label, [aria-checked], [autocomplete]";

/** @type {(text: string) => string} */
export const stripInvisible = (text) => text.replace(INVISIBLE_CHARACTERS, "");

/** @type {(element: Element) => boolean} */
export const hasText = (element) => /\S/.test(domProperty(element, "textContent"));

/**
 * Tells whether the element or anything inside it is to be read.
 * @param {Element} element
 * @returns {boolean}
 */
export function isShown(element) {
  const hasBox = Element.prototype.checkVisibility.call(element);
  if (!hasBox && getComputedStyle(element).display !== "contents") return false;
  if (attribute(element, "aria-hidden") !== "true") return true;
  return !isDecoration(element) && !(hasBox && isOutOfSight(element, getComputedStyle(element)));
}

/**
 * Tells whether an `aria-hidden` element adds nothing to the words beside it. Otherwise it is read, since a person sees
 * it.
 * @param {Element} element
 * @returns {boolean}
 */
function isDecoration(element) {
  const text = domProperty(element, "textContent").trim();
  if (!text) return false;
  const lettersAndDigits = (/** @type {string} */ words) => words.replace(/[^\p{L}\p{N}]/gu, "").toLowerCase();
  const repeatsText = (/** @type {Element | null} */ sibling) =>
    sibling &&
    isForScreenReaders(sibling) &&
    lettersAndDigits(domProperty(sibling, "textContent")).includes(lettersAndDigits(text));
  if ([domProperty(element, "previousElementSibling"), domProperty(element, "nextElementSibling")].some(repeatsText)) {
    return true;
  }
  // An icon is a symbol, or a word that an icon font draws as a picture.
  const isIcon =
    !lettersAndDigits(text) || (/^\w+$/.test(text) && matches(element, "i, [class*=icon i], [class*=symbols]"));
  const control = isIcon && closest(element, TEXT_CONTROLS);
  return Boolean(control && (attribute(control, "aria-label") || domProperty(control, "textContent").trim() !== text));
}

/**
 * Tells whether the element has text that only a screen reader presents.
 * @param {Element} element
 * @returns {boolean}
 */
function isForScreenReaders(element) {
  const { width, height } = boxOf(element);
  const style = getComputedStyle(element);
  const isClipped = (width <= 2 && height <= 2) || style.clip !== "auto" || style.opacity === "0";
  return isClipped && style.position === "absolute" && isRendered(element, style) && hasText(element);
}

/**
 * Tells whether the element is drawn where nobody sees it, like a carousel's other slides or a shut drawer.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @returns {boolean}
 */
function isOutOfSight(element, style) {
  const box = boxOf(element);
  const isTiny = (box.width <= 2 || box.height <= 2) && style.overflow !== "visible";
  if (isTiny || style.opacity === "0" || box.right < -scrollX) return true;
  if (style.position === "fixed") return box.left >= innerWidth || box.top >= innerHeight || box.right <= 0;
  const clips = (/** @type {Element} */ ancestor) => {
    if (!/hidden|clip/.test(getComputedStyle(ancestor).overflowX)) return false;
    const { left, right } = boxOf(ancestor);
    return box.width > 0 && (box.right <= left + 1 || box.left >= right - 1);
  };
  return selfAndAncestors(element).drop(1).take(4).some(clips);
}

/**
 * Returns a node's text as it is drawn, except that white space is left as written.
 * @param {Text} node
 * @param {CSSStyleDeclaration} style The style of the element in which it is drawn.
 * @returns {string}
 */
export function shownText({ data }, style) {
  if (!/\S/.test(data)) return data;
  if (style.visibility !== "visible" || style.contentVisibility === "hidden") return "";
  if (style.getPropertyValue("-webkit-text-security") !== "none") return MASK;
  const text = stripInvisible(data);
  switch (style.textTransform) {
    case "uppercase":
      return text.toUpperCase();
    case "lowercase":
      return text.toLowerCase();
    case "capitalize":
      return text.replace(/(?<![\p{L}\p{N}'’])\p{Ll}/gu, (letter) => letter.toUpperCase());
    default:
      return text;
  }
}

/** @type {(display: string) => boolean} */
export const isInline = (display) => /^(inline|contents|ruby|math)/.test(display);

/**
 * Tells whether a gap separates an inline element from the word on one side, though no space is written there.
 * @param {CSSStyleDeclaration} style
 * @param {"Left" | "Right"} side
 * @returns {boolean}
 */
export function hasGap(style, side) {
  // A highlight in the middle of a word has a little padding.
  return parseFloat(style[`margin${side}`]) >= 3 || parseFloat(style[`padding${side}`]) >= 5;
}

/**
 * Returns the name of a picture or an icon, and an empty string for anything else.
 * @param {Element} element
 * @returns {string}
 */
export function iconName(element) {
  if (!matches(element, MAYBE_ICON) || matches(element, "input, select, textarea, iframe, frame, br")) return "";
  const title = () => attribute(element, "title") ?? queryAll(element, ":scope > title")[0]?.textContent ?? "";
  const name = stripInvisible(labelOf(element) || collapseWhitespace(title()));
  if (matches(element, ":is(img, svg, [role=img]):not(:has(text, a))") && name) return name;
  const { width, height } = boxOf(element);
  if (height > MAX_ICON_PIXELS || width === 0) return "";
  const words = matches(element, TEXT_CONTROLS) ? /[\p{L}\p{N}]/u : /\S/;
  if (
    words.test(domProperty(element, "textContent")) ||
    queryAll(element, "input, select, textarea, [alt]").length > 0
  ) {
    return "";
  }
  if (domProperty(element, "shadowRoot")?.textContent.trim()) return "";
  return generatedText(element) || (width <= 2 * MAX_ICON_PIXELS ? name : "") || iconNameFromClass(element);
}

/**
 * Returns the text that a style sheet writes in the element. The characters of an icon font do not count.
 * @param {Element} element
 * @returns {string}
 */
function generatedText(element) {
  const parts = ["::before", "::after"].map((part) => getComputedStyle(element, part).content.match(/^"([^"\\]*)"$/));
  const text = collapseWhitespace(parts.map((part) => part?.[1] ?? "").join(" "));
  return /[\p{L}\p{N}\p{S}]/u.test(text) ? text : "";
}

/**
 * Names an icon by its class, if it is alone in a cell. That cell would otherwise be read as empty.
 * @param {Element} element
 * @returns {string}
 */
function iconNameFromClass(element) {
  const name = [...domProperty(element, "classList")].findLast((name) => ICON_CLASS.test(name));
  const cell = name && closest(element, `td, [role$=cell], ${TEXT_CONTROLS}`);
  return cell && !matches(cell, TEXT_CONTROLS) && !hasText(cell) ? `[icon=${name}]` : "";
}

/**
 * Returns the text that a field shows, or undefined for an element that is not a field.
 * @param {Element} element
 * @returns {string | undefined}
 */
export function fieldText(element) {
  if (element instanceof HTMLProgressElement || element instanceof HTMLMeterElement) {
    return `${element.value}/${element.max}`;
  }
  if (element instanceof HTMLInputElement) {
    if (element.type === "file") return [...(element.files ?? [])].map(({ name }) => name).join(", ");
    if (/^(button|submit|reset)$/.test(element.type)) return element.value || element.type;
    if (element.type === "image") return labelOf(element);
  }
  if (element instanceof HTMLSelectElement && (element.multiple || element.size > 1)) {
    return [...element.options].map(({ selected, label }) => `${selected ? "[x]" : "[ ]"} ${label}`).join("\n");
  }
  const tag = tagOf(element);
  if (tag === "input" || tag === "select" || tag === "textarea") return stripInvisible(valueOf(element) ?? "");
  return attribute(element, "autocomplete") !== null && isSecret(element) ? MASK : undefined;
}

/**
 * Returns `[x]`, `[ ]` or `[-]` for a checkbox, a radio button or the label that draws one, and otherwise nothing.
 * @param {Element} element
 * @returns {string}
 */
export function checkMark(element) {
  const labelled = element instanceof HTMLLabelElement ? element.control : null;
  const box = labelled && !labelled.checkVisibility({ visibilityProperty: true }) ? labelled : element;
  if (box instanceof HTMLInputElement) {
    if (box.type !== "checkbox" && box.type !== "radio") return "";
    if (box.type === "checkbox" && box.indeterminate) return "[-]";
    return box.checked ? "[x]" : "[ ]";
  }
  const state = attribute(element, "aria-checked");
  if (state === null || queryAll(element, "input").some((inner) => inner.checkVisibility())) return "";
  if (state === "mixed") return "[-]";
  return state === "true" ? "[x]" : "[ ]";
}
