// Says what an element is to a person: its role, its name and its state.

import {
  attribute,
  childrenOf,
  isDisabled,
  isRendered,
  labelsOf,
  matches,
  real,
  shorten,
  squeeze,
  tagOf,
  within,
} from "./dom.js";
import { editorOf, readEditor } from "./editors.js";
import { MASK, isSecret } from "./secrets.js";

/** @type {(pairs: Record<string, string>) => Map<string, string>} */
const table = (pairs) =>
  new Map(Object.entries(pairs).flatMap(([role, names]) => names.split(" ").map((name) => [name, role])));

const ROLES_BY_TAG = table({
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
const ROLES_BY_TYPE = table({
  button: "button submit reset image file",
  checkbox: "checkbox",
  radio: "radio",
  searchbox: "search",
  slider: "range",
  spinbutton: "number",
});
/** @type {(names: string) => Set<string>} */
const setOf = (names) => new Set(names.split(" "));
export const FIELDS = setOf("textbox searchbox combobox listbox slider spinbutton");
/** Their text is their name. */
export const NAMED_BY_TEXT = setOf(
  "button link heading checkbox radio switch tab option menuitem menuitemcheckbox menuitemradio treeitem clickable draggable " +
    "gridcell columnheader rowheader",
);
export const INTERACTIVE = NAMED_BY_TEXT.union(FIELDS).union(setOf("canvas video audio")).difference(setOf("heading"));
const UNREMARKABLE = setOf("none presentation generic rowgroup cell gridcell columnheader rowheader paragraph");

const FLAGS = Object.entries({
  checked: "input:checked, [aria-checked=true]",
  mixed: "[type=checkbox]:indeterminate, [aria-checked=mixed]",
  selected: "[aria-selected=true]",
  pressed: "[aria-pressed=true]",
  expanded: "[aria-expanded=true], details[open] > summary",
  collapsed: "[aria-expanded=false], details:not([open]) > summary",
  ascending: "[aria-sort=ascending]",
  descending: "[aria-sort=descending]",
  required: ":required",
  invalid: "[aria-invalid=true], :user-invalid",
  readonly: "[readonly]",
});
const MAX_VALUE_CHARS = 500;
const ANY_FLAG = FLAGS.map(([, selector]) => selector).join();

/** @param {Element} element */
export function isEditingHost(element) {
  return matches(element, "[contenteditable]:read-write:not(:read-write > *)");
}

/**
 * @param {Element} element
 * @returns {string} Empty for an element that only lays out others.
 */
export function roleOf(element) {
  const given = attribute(element, "role")
    ?.toLowerCase()
    .match(/[a-z]{1,20}/)?.[0];
  const tag = tagOf(element);
  if (given && !UNREMARKABLE.has(given) && tag !== "iframe") return given;
  if (element instanceof HTMLInputElement) return ROLES_BY_TYPE.get(element.type) ?? "textbox";
  if (element instanceof HTMLSelectElement) return element.multiple ? "listbox" : "combobox";
  if (tag === "a" && attribute(element, "href") !== null) return "link";
  if (attribute(element, "contenteditable") !== null && isEditingHost(element)) return "textbox";
  const role = ROLES_BY_TAG.get(tag) ?? "";
  return given && !INTERACTIVE.has(role) && role !== "iframe" ? "" : role;
}

/**
 * The text that is drawn in a node, as far as a name needs it.
 * @param {Node} node
 * @param {boolean} [evenIfHidden]
 * @returns {string}
 */
export function wordsIn(node, evenIfHidden = false) {
  if (node instanceof Text) return node.data;
  const unnaming = "input, select, textarea, script, style, [contenteditable]:read-write";
  if (!(node instanceof Element) || matches(node, unnaming) || isSecret(node)) return "";
  const style = getComputedStyle(node);
  if (!evenIfHidden && !isRendered(node, style)) return "";
  let words = attribute(node, "aria-label") ?? attribute(node, "alt") ?? "";
  for (const child of words ? [] : childrenOf(node)) {
    if (words.length < 400) words += wordsIn(child, evenIfHidden);
  }
  return style.display === "inline" ? words : ` ${words.trim()} `;
}

/**
 * The name that an element is given from outside its own text.
 * @param {Element} element
 */
export function labelOf(element) {
  if (
    !matches(
      element,
      "input, select, textarea, [aria-labelledby], [aria-label], [alt], [placeholder], [data-placeholder]",
    )
  )
    return "";
  const root = /** @type {Document | ShadowRoot} */ (real(element, "getRootNode").call(element));
  const labelling = attribute(element, "aria-labelledby")?.split(/\s+/) ?? [];
  const labels = matches(element, "input, select, textarea") ? labelsOf(element) : [];
  const isButton = element instanceof HTMLInputElement && /^(button|submit|reset)$/.test(element.type);
  const candidates = [
    labelling.map((id) => wordsIn(root.getElementById(id) ?? new Text(), true)).join(" "),
    attribute(element, "aria-label"),
    labels.map((label) => wordsIn(label, true)).join(" "),
    isButton ? element.value || element.type : attribute(element, "alt"),
    attribute(element, "placeholder") ?? (isEditingHost(element) ? attribute(element, "data-placeholder") : ""),
  ];
  return candidates.map((candidate) => squeeze(candidate ?? "")).find(Boolean) ?? "";
}

/** @type {(text: string, most?: number) => string} */
export const quoted = (text, most = 200) => JSON.stringify(shorten(text, most));

/**
 * @param {Element} element
 * @returns {string | undefined} What a field holds. A password is never given.
 */
export function valueOf(element) {
  const editor = editorOf(element);
  if (editor) return readEditor(editor).text;
  if (element instanceof HTMLSelectElement) return [...element.selectedOptions].map(({ label }) => label).join(", ");
  const isField = element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement;
  if (isField && /^(button|submit|reset|image|checkbox|radio)$/.test(element.type)) return undefined;
  const value = isField ? element.value : isEditingHost(element) ? editedText(element) : undefined;
  return value && isSecret(element) ? MASK : value;
}

/** @type {(host: Element) => string} */
export const editedText = (host) => real(/** @type {HTMLElement} */ (host), "innerText").replace(/\n+$/, "");

/** @type {string | undefined} */
let ownOrigin;

/**
 * @param {Element} element
 * @param {string} role
 * @returns {string} What follows the name and the ref on the element's line.
 */
export function stateOf(element, role) {
  if (role === "heading") return ` [level=${Number(attribute(element, "aria-level") ?? tagOf(element)[1]) || 2}]`;
  if (role === "row") return attribute(element, "aria-selected") === "true" ? " [selected]" : "";
  if (!INTERACTIVE.has(role)) return "";
  const flags = matches(element, ANY_FLAG) ? FLAGS.filter(([, selector]) => matches(element, selector)) : [];
  let state = flags.map(([flag]) => ` [${flag}]`).join("") + (isDisabled(element) ? " [disabled]" : "");
  if (element instanceof HTMLInputElement && (role === "textbox" ? element.type !== "text" : element.type === "file")) {
    state += ` [type=${element.type}]`;
  }
  if (FIELDS.has(role) || element instanceof HTMLInputElement) state += shownValue(element);
  if (element instanceof HTMLSelectElement) {
    const options = [...element.options].slice(0, 25).map(({ label }) => quoted(label, 50));
    state += ` options=${options.join(",")}${element.length > 25 ? ` and ${element.length - 25} more` : ""}`;
  }
  const href = element instanceof HTMLAnchorElement ? element.href : "";
  if (/^https?:/.test(href)) {
    ownOrigin ??= location.origin;
    state += ` -> ${shorten(href.startsWith(`${ownOrigin}/`) ? href.slice(ownOrigin.length) : href, 200)}`;
  }
  return state;
}

/**
 * @param {Element} field
 * @returns {string} Its value, with a note if that is only a part.
 */
function shownValue(field) {
  const editor = editorOf(field);
  const { text, partial } = editor ? readEditor(editor) : { text: valueOf(field), partial: "" };
  const value = text ?? attribute(field, "aria-valuetext") ?? attribute(field, "aria-valuenow");
  if (!value) return "";
  const cut = value.length > MAX_VALUE_CHARS ? `the first ${MAX_VALUE_CHARS} of ${value.length} characters` : "";
  const note = partial || cut;
  return ` value=${quoted(value, MAX_VALUE_CHARS)}${note && ` (${note}: get_text with its ref has all)`}`;
}

/**
 * @param {Element} element
 * @returns {string} Such as `button "Save"`, or `div#banner "We use cookies"`.
 */
export function describe(element) {
  const id = attribute(element, "id")?.match(/^[\w-]{1,40}$/)?.[0];
  const kind = roleOf(element) || shorten(tagOf(element), 40) + (id ? `#${id}` : "");
  const name =
    labelOf(element) || squeeze(wordsIn(element)) || attribute(element, "title") || attribute(element, "name");
  return name ? `${kind} ${quoted(name, 100)}` : kind.includes("#") ? kind : kind + clueTo(element);
}

/**
 * @param {Element} element
 * @returns {string} What the page's author called an element that has no name, or its icon.
 */
export function clueTo(element) {
  const icon = isEditingHost(element) ? undefined : within(element, "[class*=icon], [class*=fa-], [class*=bi-]")[0];
  const classes = (/** @type {Element} */ one) => attribute(one, "class")?.trim().split(/\s+/) ?? [];
  const clues = Object.entries({
    id: attribute(element, "id"),
    icon: icon && classes(icon).findLast((name) => /icon.|^(fa|bi)-/.test(name)),
    class: classes(element).at(-1),
  });
  const [kind, clue] = clues.find(([, clue]) => /^[\w-]{1,50}$/.test(clue ?? "")) ?? [];
  return kind ? ` [${kind}=${clue}]` : "";
}
