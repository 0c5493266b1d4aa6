// Says what an element is to a person: its role, its name and its state.

import {
  attribute,
  collapseWhitespace,
  domProperty,
  flatChildrenOf,
  isDisabled,
  isRendered,
  labelsOf,
  matches,
  queryAll,
  tagOf,
  truncate,
} from "./dom.js";
import { CODE_EDITOR_NAME, editorOf, readEditor } from "./editors.js";
import { MASK, isSecret } from "./secrets.js";

/**
 * Inverts a table that lists, for each role, the tags or input types that have it.
 * @type {(pairs: Record<string, string>) => Map<string, string>}
 */
const rolesByName = (pairs) =>
  new Map(Object.entries(pairs).flatMap(([role, names]) => names.split(" ").map((name) => [name, role])));

const ROLES_BY_TAG = rolesByName({
  article: "article",
  button: "button summary",
  complementary: "aside",
  dialog: "dialog",
  form: "form",
  group: "fieldset",
  heading: "h1 h2 h3 h4 h5 h6",
  iframe: "iframe frame",
  img: "img",
  list: "ul ol menu",
  listitem: "li",
  main: "main",
  navigation: "nav",
  progressbar: "progress meter",
  row: "tr",
  table: "table",
  textbox: "textarea",
  canvas: "canvas",
  video: "video",
  audio: "audio",
});
const ROLES_BY_TYPE = rolesByName({
  button: "button submit reset image file",
  checkbox: "checkbox",
  radio: "radio",
  searchbox: "search",
  slider: "range",
  spinbutton: "number",
});
/** @type {(names: string) => Set<string>} */
const setOf = (names) => new Set(names.split(" "));
export const FIELD_ROLES = setOf("textbox searchbox combobox listbox slider spinbutton");
/** An element with one of these roles takes its name from its text. */
export const ROLES_NAMED_BY_TEXT = setOf(
  "button link heading checkbox radio switch tab option menuitem menuitemcheckbox menuitemradio treeitem " +
    "clickable draggable gridcell columnheader rowheader",
);
export const INTERACTIVE_ROLES = ROLES_NAMED_BY_TEXT.union(FIELD_ROLES)
  .union(setOf("canvas video audio"))
  .difference(setOf("heading"));
const IGNORED_ROLES = setOf("none presentation generic rowgroup cell gridcell columnheader rowheader paragraph");

const STATE_FLAGS = Object.entries({
  checked: "input:checked, [aria-checked=true]",
  mixed: "[type=checkbox]:indeterminate, [aria-checked=mixed]",
  selected: "[aria-selected=true]",
  pressed: "[aria-pressed=true]",
  expanded: "[aria-expanded=true], details[open] > summary",
  collapsed: "[aria-expanded=false]:not([role=combobox]), details:not([open]) > summary",
  ascending: "[aria-sort=ascending]",
  descending: "[aria-sort=descending]",
  required: ":required",
  invalid: "[aria-invalid=true], :user-invalid",
  readonly: "[readonly]",
});
/** Matches every element that can have a `labelOf`. */
const MAYBE_LABELLED =
  "input, select, textarea, [aria-labelledby], [aria-label], [alt], [placeholder], [data-placeholder]";
const MAX_VALUE_CHARS = 500;
const MAX_ADDRESS_CHARS = 200;
const MAX_OPTIONS = 25;
const MAX_OPTION_CHARS = 100;
/** Bounds the options of one list together. */
const MAX_OPTIONS_CHARS = 400;
const ANY_STATE_FLAG = STATE_FLAGS.map(([, selector]) => selector).join();

/**
 * Tells whether the element is the outermost editable element of a rich editor.
 * @param {Element} element
 * @returns {boolean}
 */
export function isEditingHost(element) {
  return matches(element, "[contenteditable]:read-write:not(:read-write > *)");
}

/**
 * Returns the element's role, which is empty for an element that only lays out others.
 * @param {Element} element
 * @returns {string}
 */
export function roleOf(element) {
  const explicitRole = attribute(element, "role")
    ?.toLowerCase()
    .match(/[a-z]{1,20}/)?.[0];
  const tag = tagOf(element);
  if (explicitRole && !IGNORED_ROLES.has(explicitRole) && tag !== "iframe") return explicitRole;
  if (element instanceof HTMLInputElement) return ROLES_BY_TYPE.get(element.type) ?? "textbox";
  if (element instanceof HTMLSelectElement) return element.multiple ? "listbox" : "combobox";
  if (tag === "a" && attribute(element, "href") !== null) return "link";
  if (attribute(element, "contenteditable") !== null && isEditingHost(element)) return "textbox";
  const role = ROLES_BY_TAG.get(tag) ?? "";
  return explicitRole && !INTERACTIVE_ROLES.has(role) && role !== "iframe" ? "" : role;
}

/**
 * Returns the text that is drawn in a node, as far as a name needs it.
 * @param {Node} node
 * @param {boolean} [evenIfHidden]
 * @returns {string}
 */
export function nameTextOf(node, evenIfHidden = false) {
  if (node instanceof Text) return node.data;
  const excludedElements = "input, select, textarea, script, style, [contenteditable]:read-write";
  if (!(node instanceof Element) || matches(node, excludedElements) || isSecret(node)) return "";
  const style = getComputedStyle(node);
  if (!evenIfHidden && !isRendered(node, style)) return "";
  let words = attribute(node, "aria-label") ?? attribute(node, "alt") ?? "";
  for (const child of words ? [] : flatChildrenOf(node)) {
    if (words.length < 400) words += nameTextOf(child, evenIfHidden);
  }
  return style.display === "inline" ? words : ` ${words.trim()} `;
}

/**
 * Returns the name that an element gets from outside its own text, such as from a label or a placeholder.
 * @param {Element} element
 * @returns {string}
 */
export function labelOf(element) {
  if (!matches(element, MAYBE_LABELLED)) return "";
  const root = /** @type {Document | ShadowRoot} */ (domProperty(element, "getRootNode").call(element));
  const labelIds = attribute(element, "aria-labelledby")?.split(/\s+/) ?? [];
  const labels = matches(element, "input, select, textarea") ? labelsOf(element) : [];
  const isButton = element instanceof HTMLInputElement && /^(button|submit|reset)$/.test(element.type);
  const candidates = [
    labelIds.map((id) => nameTextOf(root.getElementById(id) ?? new Text(), true)).join(" "),
    attribute(element, "aria-label"),
    labels.map((label) => nameTextOf(label, true)).join(" "),
    isButton ? element.value || element.type : attribute(element, "alt"),
    attribute(element, "placeholder") ?? (isEditingHost(element) ? attribute(element, "data-placeholder") : ""),
  ];
  return candidates.map((candidate) => collapseWhitespace(candidate ?? "")).find(Boolean) ?? "";
}

/** @type {(text: string, maxLength?: number) => string} */
export const quote = (text, maxLength = 200) => JSON.stringify(truncate(text, maxLength));

/**
 * Returns what a field holds. A password is always masked.
 * @param {Element} element
 * @returns {string | undefined}
 */
export function valueOf(element) {
  const editor = editorOf(element);
  if (editor) return readEditor(editor).text;
  if (element instanceof HTMLSelectElement) return [...element.selectedOptions].map(({ label }) => label).join(", ");
  const isField = element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement;
  if (isField && /^(button|submit|reset|image|checkbox|radio)$/.test(element.type)) return undefined;
  let value;
  if (isField) value = element.value;
  else if (isEditingHost(element)) value = editedText(element);
  return value && isSecret(element) ? MASK : value;
}

/** @type {(host: Element) => string} */
export const editedText = (host) => domProperty(/** @type {HTMLElement} */ (host), "innerText").replace(/\n+$/, "");

/** @type {string | undefined} */
let cachedOrigin;

/**
 * Returns what follows the name and the ref on the element's line.
 * @param {Element} element
 * @param {string} role
 * @returns {string}
 */
export function stateOf(element, role) {
  if (role === "heading") return ` [level=${Number(attribute(element, "aria-level") ?? tagOf(element)[1]) || 2}]`;
  if (role === "row") return attribute(element, "aria-selected") === "true" ? " [selected]" : "";
  if (!INTERACTIVE_ROLES.has(role)) return "";
  const flags = matches(element, ANY_STATE_FLAG)
    ? STATE_FLAGS.filter(([, selector]) => matches(element, selector))
    : [];
  let state = flags.map(([flag]) => ` [${flag}]`).join("") + (isDisabled(element) ? " [disabled]" : "");
  if (element instanceof HTMLInputElement && (role === "textbox" ? element.type !== "text" : element.type === "file")) {
    state += ` [type=${element.type}]`;
  }
  if (FIELD_ROLES.has(role) || element instanceof HTMLInputElement) state += formatValue(element);
  if (element instanceof HTMLSelectElement) state += formatOptions(element);
  if (element instanceof HTMLAnchorElement) state += formatAddress(element.href);
  return state;
}

/**
 * Formats a list's first options, and counts the rest.
 * @param {HTMLSelectElement} list
 * @returns {string}
 */
function formatOptions(list) {
  const shown = [];
  let room = MAX_OPTIONS_CHARS;
  for (const { label } of list.options) {
    const option = quote(label, MAX_OPTION_CHARS);
    room -= option.length;
    if (room < 0 || shown.length === MAX_OPTIONS) break;
    shown.push(option);
  }
  if (shown.length === 0) return "";
  return ` options=${shown.join(",")}${list.length > shown.length ? ` and ${list.length - shown.length} more` : ""}`;
}

/**
 * Formats where a link leads, without the part that it shares with the page. A link to `#` leads nowhere.
 * @param {string} href
 * @returns {string}
 */
function formatAddress(href) {
  if (!/^https?:/.test(href)) return "";
  const hashIndex = href.indexOf("#");
  if (hashIndex >= 0 && href.slice(0, hashIndex) === location.href.split("#")[0]) {
    return hashIndex === href.length - 1 ? "" : ` -> ${truncate(href.slice(hashIndex), MAX_ADDRESS_CHARS)}`;
  }
  cachedOrigin ??= location.origin;
  const address = href.startsWith(`${cachedOrigin}/`) ? href.slice(cachedOrigin.length) : href;
  return ` -> ${truncate(address, MAX_ADDRESS_CHARS)}`;
}

/**
 * Formats a field's value, with a note if only a part of it is given.
 * @param {Element} field
 * @returns {string}
 */
function formatValue(field) {
  const editor = editorOf(field);
  const { text, partial } = editor ? readEditor(editor) : { text: valueOf(field), partial: "" };
  const value = text ?? attribute(field, "aria-valuetext") ?? attribute(field, "aria-valuenow");
  if (!value) return "";
  const truncationNote =
    value.length > MAX_VALUE_CHARS ? `the first ${MAX_VALUE_CHARS} of ${value.length} characters` : "";
  const note = partial || truncationNote;
  return ` value=${quote(value, MAX_VALUE_CHARS)}${note && ` (${note}: get_text with its ref has all)`}`;
}

/**
 * Describes an element in a few words, such as `button "Save"` or `div#banner "We use cookies"`.
 * @param {Element} element
 * @returns {string}
 */
export function describe(element) {
  const id = attribute(element, "id")?.match(/^[\w-]{1,40}$/)?.[0];
  const kind = roleOf(element) || truncate(tagOf(element), 40) + (id ? `#${id}` : "");
  const name =
    labelOf(element) ||
    (editorOf(element) && CODE_EDITOR_NAME) ||
    collapseWhitespace(nameTextOf(element)) ||
    attribute(element, "title") ||
    attribute(element, "name");
  if (name) return `${kind} ${quote(name, 100)}`;
  return kind.includes("#") ? kind : kind + identifierHintOf(element);
}

/**
 * Returns the id, icon class or class of an element that has no name, as a hint of what it is for.
 * @param {Element} element
 * @returns {string}
 */
export function identifierHintOf(element) {
  const icon = isEditingHost(element) ? undefined : queryAll(element, "[class*=icon], [class*=fa-], [class*=bi-]")[0];
  const classesOf = (/** @type {Element} */ styled) => attribute(styled, "class")?.trim().split(/\s+/) ?? [];
  const hints = Object.entries({
    id: attribute(element, "id"),
    icon: icon && classesOf(icon).findLast((name) => /icon.|^(fa|bi)-/.test(name)),
    class: classesOf(element).at(-1),
  });
  const [kind, hint] = hints.find(([, hint]) => /^[\w-]{1,50}$/.test(hint ?? "")) ?? [];
  return kind ? ` [${kind}=${hint}]` : "";
}
