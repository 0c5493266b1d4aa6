// Shows a tab live and, during a takeover, passes on the operator's mouse and keys.

import { delayActionsUntil, post } from "./actions.js";
import { fetchMain, refresh } from "./live.js";
import { tell } from "./notices.js";
import { withTicket } from "./session.js";

/** @typedef {{ kind: string, step?: string, [more: string]: unknown }} Input */

const BUTTONS = ["left", "middle", "right"];
const MAX_COPY_TRIES = 8;
const MAX_SHOWN_CHARS = 200;
const IS_MAC = navigator.userAgent.includes("Mac");

/** @type {{ address: string, events: EventSource } | undefined} */
let stream;
/** Of the page, in its own pixels. */
let size = { width: 1, height: 1 };
/** @type {Input[]} */
const unsent = [];
/** @type {Promise<void> | undefined} */
let sending;

const screen = () => document.getElementById("screen");
const picture = () => /** @type {HTMLImageElement} */ (document.getElementById("picture"));

function tuneIn() {
  const address = document.hidden ? undefined : screen()?.dataset.stream;
  if (stream?.address === address && stream?.events.readyState !== EventSource.CLOSED) return;
  stream?.events.close();
  stream = address ? { address, events: new EventSource(withTicket(address)) } : undefined;
  stream?.events.addEventListener("message", ({ data }) => {
    const { jpeg, ...sides } = JSON.parse(data);
    size = sides;
    picture().src = `data:image/jpeg;base64,${jpeg}`;
  });
}

/**
 * One request at a time keeps the keys in order.
 * @param {Input} input
 */
async function send(input) {
  if (input.step === "move" && unsent.at(-1)?.step === "move") unsent.pop();
  unsent.push(input);
  sending ??= sendAll().finally(() => (sending = undefined));
  delayActionsUntil(sending);
  await sending;
}

async function sendAll() {
  while (unsent.length) {
    const [address, inputs] = [screen()?.dataset.input, unsent.splice(0)];
    const isIdle = inputs.every(({ step }) => step === "move");
    if (address) await post(address, inputs).catch(({ message }) => isIdle || tell(message, true));
  }
}

/** The page runs on Linux, where Control does what Command does on a Mac.
 * @param {MouseEvent | KeyboardEvent} event
 */
const modifiersOf = ({ altKey, ctrlKey, metaKey, shiftKey }) =>
  (altKey ? 1 : 0) | (ctrlKey || (IS_MAC && metaKey) ? 2 : 0) | (metaKey && !IS_MAC ? 4 : 0) | (shiftKey ? 8 : 0);

/** @param {MouseEvent} event */
function pointOf({ clientX, clientY }) {
  const { left, top, width, height } = picture().getBoundingClientRect();
  return { x: ((clientX - left) * size.width) / width, y: ((clientY - top) * size.height) / height };
}

/** @type {(event: Event, id: string) => boolean} */
const isDriving = ({ target }, id) => target instanceof Element && target.id === id && !!screen()?.dataset.input;

let isDragging = false;

/** @type {(step: string) => (event: MouseEvent) => void} */
const mouse = (step) => (event) => {
  // A button that is let go outside the picture must not stay down in the page.
  if (!isDriving(event, "picture") && !(isDragging && screen())) return;
  event.preventDefault();
  if (step !== "move") isDragging = event.buttons !== 0;
  if (step === "down") document.getElementById("keys")?.focus({ preventScroll: true });
  const button = step === "move" ? (event.buttons & 1 ? "left" : "none") : (BUTTONS[event.button] ?? "none");
  const [buttons, clicks, modifiers] = [event.buttons, Math.min(event.detail, 3), modifiersOf(event)];
  void send({ kind: "mouse", step, ...pointOf(event), button, buttons, clicks, modifiers });
};

/** @param {WheelEvent} event */
function wheel(event) {
  if (!isDriving(event, "picture")) return;
  event.preventDefault();
  void send({ kind: "wheel", ...pointOf(event), right: event.deltaX, down: event.deltaY });
}

/** @type {PointerEvent | undefined} */
let finger;

/**
 * A finger scrolls the page. A tap arrives as a click of the mouse.
 * @param {PointerEvent} event
 */
function swipe(event) {
  if (event.pointerType !== "touch" || !isDriving(event, "picture")) return;
  if (finger && event.type === "pointermove") {
    const [from, to] = [pointOf(finger), pointOf(event)];
    void send({ kind: "wheel", ...to, right: from.x - to.x, down: from.y - to.y });
  }
  finger = event;
}

/** @param {KeyboardEvent} event */
function key(event) {
  if (!isDriving(event, "keys")) return;
  const { key, code, keyCode: number } = event;
  const is_down = event.type === "keydown";
  const modifiers =
    event.getModifierState("AltGraph") || (IS_MAC && event.altKey && key.length === 1) ? 0 : modifiersOf(event);
  const isPaste = (modifiers & 2 && key.toLowerCase() === "v") || (modifiers & 8 && key === "Insert");
  // These arrive as text.
  if (isPaste || event.isComposing || number === 229 || key === "Dead") return;
  event.preventDefault();
  if (is_down && modifiers === 2 && key.toLowerCase() === "c") void copySelection();
  if (key === "F6") return document.getElementById("hand-back")?.focus();
  const typed = key === "Enter" ? "\r" : [...key].length === 1 ? key : "";
  void send({ kind: "key", is_down, key, code, number, text: is_down && !(modifiers & 7) ? typed : "", modifiers });
}

/**
 * What was pasted, composed, or typed on a phone.
 * @param {Event} event
 */
function text(event) {
  if (!isDriving(event, "keys") || (event instanceof InputEvent && event.isComposing)) return;
  const keys = /** @type {HTMLTextAreaElement} */ (event.target);
  if (keys.value) void send({ kind: "text", text: keys.value });
  keys.value = "";
}

/**
 * Returns what the page's own "Copy" button has copied.
 * @returns {Promise<string | undefined>}
 */
async function readPageClipboard() {
  const address = screen()?.dataset.clipboard;
  if (!address) return undefined;
  const reply = await post(address, {}).catch(() => ({}));
  return "text" in reply ? String(reply.text) : undefined;
}

/** A busy page may not say at once what is selected, so it is asked a few times. */
async function copySelection() {
  await sending;
  let text;
  for (let tries = 0; !text && tries < MAX_COPY_TRIES; tries++)
    text = (await fetchMain())?.querySelector("#copy")?.getAttribute("data-selection");
  const isSelection = Boolean(text);
  text ||= await readPageClipboard();
  if (!text) return tell("Select some text in the page first.", true);
  try {
    await navigator.clipboard.writeText(text);
    // Any page of any conversation may have written to Chromium's clipboard, so the operator sees what it held.
    tell(isSelection ? "Copied." : `Copied what a page last put in the clipboard: ${text.slice(0, MAX_SHOWN_CHARS)}`);
  } catch {
    tell(`Your browser refused the clipboard. Copy it from here: ${text}`, true);
  }
}

/**
 * @param {File} file
 * @returns {Promise<{name: string, base64: string}>}
 */
const readFile = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, base64: String(reader.result).replace(/^.*?base64,/, "") });
    reader.onerror = reject;
    reader.readAsDataURL(file);
  });

/**
 * Passes on what the operator has chosen in the place of the page's own list or file chooser.
 * @param {Event} event
 */
async function passChoice({ target }) {
  if (target instanceof HTMLSelectElement && target.matches("[data-options]"))
    await send({ kind: "choose", index: target.selectedIndex });
  else if (target instanceof HTMLInputElement && target.id === "files")
    await send({ kind: "files", files: await Promise.all(Array.from(target.files ?? [], readFile)) });
  else return;
  document.getElementById("keys")?.focus({ preventScroll: true });
}

const addressBar = () => /** @type {HTMLInputElement | null} */ (document.getElementById("url"));

/** @type {string | undefined} */
let drivenTab;

/** As in a browser, the keys go to the tab that has come to the front, or to its address bar if it is blank. */
function followTab() {
  const [before, bar] = [drivenTab, addressBar()];
  drivenTab = screen()?.dataset.input;
  if (!drivenTab || drivenTab === before || (bar === document.activeElement && bar?.closest("[data-edited]"))) return;
  (bar?.value ? document.getElementById("keys") : bar)?.focus({ preventScroll: true });
}

/**
 * Once it is left, the address bar shows where the tab is, and not what was typed.
 * @param {Event} event
 */
function abandonAddress(event) {
  const bar = addressBar();
  const isLeft = event instanceof KeyboardEvent ? event.key === "Escape" : bar !== document.activeElement;
  if (event.target !== bar || !isLeft || !bar?.form?.hasAttribute("data-edited")) return;
  bar.form.removeAttribute("data-edited");
  bar.form.reset();
  void refresh();
}

/** Once a conversation is shown, the address names it, so that another's new tab does not take its place. */
function pinConversation() {
  const shown = document.querySelector("#windows a[aria-current]");
  if (shown instanceof HTMLAnchorElement && !new URLSearchParams(location.search).has("conversation"))
    history.replaceState(null, "", shown.href);
}

export function watchScreen() {
  if (location.pathname !== "/browser") return;
  pinConversation();
  document.addEventListener("refreshed", pinConversation);
  tuneIn();
  followTab();
  document.addEventListener("refreshed", followTab);
  for (const type of ["focusout", "keydown"]) document.addEventListener(type, abandonAddress);
  for (const type of ["refreshed", "visibilitychange"]) document.addEventListener(type, tuneIn);
  document.addEventListener("mousedown", mouse("down"));
  document.addEventListener("mouseup", mouse("up"));
  document.addEventListener("mousemove", mouse("move"));
  document.addEventListener("wheel", wheel, { passive: false });
  document.addEventListener("pointerdown", swipe);
  document.addEventListener("pointermove", swipe);
  document.addEventListener("contextmenu", (event) => isDriving(event, "picture") && event.preventDefault());
  document.addEventListener("change", passChoice);
  document.addEventListener("click", (event) => isDriving(event, "copy") && copySelection());
  document.addEventListener("keydown", key);
  document.addEventListener("keyup", key);
  for (const type of ["input", "compositionend"]) document.addEventListener(type, text);
}
