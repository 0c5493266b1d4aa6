// Writes the page as HTML, as it stands.

import { attribute, domProperty, shadowRootOf, tagOf } from "./dom.js";
import { MASK, isSecret, maskedAttribute } from "./secrets.js";
import { findScope } from "./targets.js";

/** @import { Target } from "./targets.js" */

const VOID_TAGS = /^(area|base|br|col|embed|hr|img|input|link|meta|source|track|wbr)$/;
const RAW_TAGS = /^(script|style|noscript|xmp|iframe|noembed|noframes)$/;

/** @type {(text: string) => string} */
export const escapeHtml = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/**
 * Writes one element. An attribute that has no value is left out.
 * @param {string} tag
 * @param {(string | null | undefined)[][]} attributes Pairs of a name and a value.
 * @param {string} content
 * @returns {string}
 */
export function htmlElement(tag, attributes, content) {
  const present = attributes.filter(([, value]) => typeof value === "string");
  const formatted = present.map(([name, value]) => ` ${name}="${escapeHtml(value ?? "").replaceAll('"', "&quot;")}"`);
  return `<${tag}${formatted.join("")}>${VOID_TAGS.test(tag) ? "" : `${content}</${tag}>`}`;
}

/**
 * Writes a node with its shadow roots, and masks the values of secret fields.
 * @param {Node} node
 * @returns {string}
 */
function htmlOf(node) {
  if (node instanceof Comment) return `<!--${node.data}-->`;
  if (node instanceof Text) {
    return node.parentElement && RAW_TAGS.test(tagOf(node.parentElement)) ? node.data : escapeHtml(node.data);
  }
  if (!(node instanceof Element)) return "";
  const childrenHtml = (/** @type {Node} */ parent) => [...domProperty(parent, "childNodes")].map(htmlOf).join("");
  const shadow = shadowRootOf(node);
  const isTextField = node instanceof HTMLTextAreaElement || attribute(node, "contenteditable") !== null;
  const shadowHtml = shadow ? htmlElement("template", [["shadowrootmode", shadow.mode]], childrenHtml(shadow)) : "";
  const isMasked = isTextField && isSecret(node);
  const lightHtml = isMasked ? MASK : childrenHtml(node instanceof HTMLTemplateElement ? node.content : node);
  const names = Element.prototype.getAttributeNames.call(node);
  const attributes = names.map((name) => [name, maskedAttribute(node, name)]);
  return htmlElement(tagOf(node), attributes, shadowHtml + lightHtml);
}

/** @type {(target: Target) => string} */
export const readHtml = (target) => htmlOf(findScope(target));
