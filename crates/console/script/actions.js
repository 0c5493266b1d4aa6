// Sends the operator's forms and buttons, and does what the answer says.

import { refresh } from "./live.js";
import { showDialog, tell, tellOnTheNextPage } from "./notices.js";
import { keyHeader } from "./session.js";

/** @typedef {{ said: string | null, go: string | null, shown: string | null }} Done */

const TYPING_MS = 250;

let earlierInput = Promise.resolve();

/**
 * Keeps the forms and buttons from overtaking the keys and clicks that are still on their way to a tab.
 * @param {Promise<void>} sent
 */
export function delayActionsUntil(sent) {
  earlierInput = sent;
}

/**
 * Throws the server's words if it refuses.
 * @param {string} address
 * @param {object} fields A file is sent as it is.
 * @returns {Promise<Done>}
 */
export async function post(address, fields) {
  const headers = { ...keyHeader(), "content-type": "application/json" };
  const body = fields instanceof File ? fields : JSON.stringify(fields);
  const response = await fetch(address, { method: "POST", headers, body }).catch(() => {
    throw new Error("Guichet does not answer.");
  });
  if (response.status === 401) throw new Error("Your session has ended. Run `guichet console` for a new link.");
  if (!response.ok) throw Object.assign(new Error(await response.text()), { cause: response.status });
  return response.json();
}

/**
 * @param {HTMLElement} source The form or the button.
 * @param {string} address
 * @param {object} fields
 */
async function act(source, address, fields) {
  const question = source.dataset.confirm;
  if (source.ariaBusy || (question && !confirm(question))) return;
  source.ariaBusy = "true";
  const forget = () => {
    source.removeAttribute("data-edited");
    if (source instanceof HTMLFormElement) source.reset();
  };
  try {
    await earlierInput;
    const { said, go, shown } = await post(address, fields);
    if (go) {
      if (said) tellOnTheNextPage(said);
      return location.assign(go);
    }
    if (shown) showDialog([...new DOMParser().parseFromString(shown, "text/html").body.childNodes]);
    await refresh(forget);
    if (said) tell(said);
  } catch (error) {
    const { message, cause } = /** @type {Error} */ (error);
    // The form shows what is no longer so.
    await refresh(cause === 409 ? forget : undefined);
    tell(message, true);
  } finally {
    source.ariaBusy = null;
  }
}

/**
 * A name that ends in [] makes a list.
 * @param {FormData} data
 */
function fieldsOf(data) {
  const field = (/** @type {string} */ name) =>
    name.endsWith("[]") ? [name.slice(0, -2), data.getAll(name)] : [name, data.get(name)];
  return Object.fromEntries([...new Set(data.keys())].map(field));
}

/** @param {SubmitEvent} event */
function submitted(event) {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (!form.matches("[data-post], [data-filters]")) return;
  event.preventDefault();
  if (form.dataset.post) void act(form, form.dataset.post, fieldsOf(new FormData(form, event.submitter)));
  else filter(form);
}

/** @param {HTMLFormElement} form */
function filter(form) {
  const given = [...new FormData(form)].filter(([, value]) => value).map(([name, value]) => [name, String(value)]);
  if (given.some(([name]) => name === "before")) given.push(["zone", Intl.DateTimeFormat().resolvedOptions().timeZone]);
  history.replaceState(null, "", `${location.pathname}?${new URLSearchParams(given)}`);
  void refresh();
}

/** @param {MouseEvent} event */
function clicked(event) {
  const target = /** @type {Element} */ (event.target);
  const button = target.closest("button");
  // The second click of a double click would land on whatever has taken the button's place.
  if (event.detail > 1 && button?.matches(":not(.icon)")) event.preventDefault();
  else if (target.closest("[data-closes], dialog.enlarged")) target.closest("dialog")?.close();
  else if (button?.dataset.post)
    void act(button, button.dataset.post, button.name ? { [button.name]: button.value } : {});
  else if (button?.matches("[data-enlarges]")) enlarge(button);
  else if (button?.matches("[data-copy]")) void copy(button);
}

/** @param {HTMLElement} button */
function enlarge(button) {
  const heading = Object.assign(document.createElement("h2"), { id: "dialog-title", className: "unseen" });
  heading.textContent = "The picture, enlarged";
  showDialog([heading, button.cloneNode(true)], "enlarged");
}

/** @param {HTMLElement} button */
async function copy(button) {
  const text = /** @type {Element} */ (button.previousElementSibling);
  getSelection()?.selectAllChildren(text);
  await navigator.clipboard.writeText(text.textContent);
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

let typing = 0;

/** @param {Event} event */
async function edited(event) {
  const field = /** @type {HTMLInputElement} */ (event.target);
  const { form } = field;
  form?.toggleAttribute("data-edited", true);
  if (field.matches("[data-goes]")) location.assign(field.value);
  if (form && field.name === "all") for (const box of boxesOf(form, "tools[]")) box.checked = field.checked;
  if (form && field.name === "tools[]") for (const box of boxesOf(form, "all")) box.checked = false;
  if (form?.matches("[data-filters]")) {
    clearTimeout(typing);
    typing = setTimeout(() => filter(form), field.matches("select, [type=checkbox]") ? 0 : TYPING_MS);
  }
  if (field.dataset.upload) await upload(field, field.dataset.upload);
}

/**
 * One notice says what became of each file.
 * @param {HTMLInputElement} field
 * @param {string} address
 */
async function upload(field, address) {
  const outcomes = [];
  let hasFailed = false;
  const question = field.dataset.confirm;
  for (const file of question && !confirm(question) ? [] : Array.from(field.files ?? [])) {
    const url = new URL(address, location.href);
    url.searchParams.set("name", file.name);
    try {
      outcomes.push((await post(url.href, file)).said);
    } catch (error) {
      outcomes.push(`${file.name} was refused: ${/** @type {Error} */ (error).message}`);
      hasFailed = true;
    }
  }
  field.value = "";
  await refresh();
  if (outcomes.length) tell(outcomes.join(" "), hasFailed);
}

/** @type {(form: HTMLFormElement, name: string) => HTMLInputElement[]} */
const boxesOf = (form, name) => [...form.querySelectorAll("input")].filter((box) => box.name === name);

/** @param {KeyboardEvent} event */
function pressed(event) {
  const search = document.querySelector("input[type=search]");
  const isTyping = /** @type {Element} */ (event.target).matches("input, textarea, select");
  if (event.key !== "/" || isTyping || !(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
}

export function listenForActions() {
  document.addEventListener("submit", submitted);
  document.addEventListener("click", clicked);
  document.addEventListener("input", edited);
  document.addEventListener("keydown", pressed);
}
