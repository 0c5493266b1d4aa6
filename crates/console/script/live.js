// Keeps the page up to date, with the count of requests in its title and a notification for each.

import { morph } from "./morph.js";
import { keyHeader, parsePage, withTicket } from "./session.js";

/** @typedef {{ id: string, agent: string, tool: string, site: string | null }} Request */

/** How long the buttons of a request or a row are off after it has moved, so that a click lands on no other's. */
const SETTLE_MS = 600;

let title = "";
const main = () => /** @type {HTMLElement} */ (document.getElementById("main"));
let [asked, isDue, isFetching] = [0, false, false];
let latestRefresh = Promise.resolve();

/** Returns the main part of the page as the server would make it now. */
export async function fetchMain() {
  const response = await fetch(location.href, { headers: keyHeader() }).catch(() => null);
  if (response?.status === 401) location.reload();
  return response?.ok ? parsePage(await response.text()).getElementById("main") : null;
}

/**
 * Fetches the page again. Of several at once, the last is shown, and the others end when it does.
 * @param {() => void} [beforeShowing]
 * @returns {Promise<void>}
 */
export function refresh(beforeShowing) {
  latestRefresh = fetchAndShow(beforeShowing);
  return latestRefresh;
}

/** @type {(beforeShowing?: () => void) => Promise<void>} */
async function fetchAndShow(beforeShowing) {
  const turn = ++asked;
  const fresh = await fetchMain();
  beforeShowing?.();
  if (turn !== asked) return latestRefresh;
  if (!fresh) return;
  const [before, hadFocus] = [placesOfAnswers(), main().contains(document.activeElement)];
  morph(main(), fresh);
  if (hadFocus && !main().contains(document.activeElement)) main().focus({ preventScroll: true });
  for (const [answers, top] of placesOfAnswers())
    if (before.has(answers) ? before.get(answers) !== top : before.size > 0) settle(answers);
  document.dispatchEvent(new Event("refreshed"));
}

const placesOfAnswers = () =>
  new Map(
    [...document.querySelectorAll(".choices, .rows .actions")].map((answers) => [
      answers,
      Math.round(answers.getBoundingClientRect().top),
    ]),
  );

/** @type {WeakMap<Element, number>} */
const settling = new WeakMap();

/** @param {Element} answers */
function settle(answers) {
  answers.toggleAttribute("data-settling", true);
  clearTimeout(settling.get(answers));
  settling.set(
    answers,
    setTimeout(() => answers.removeAttribute("data-settling"), SETTLE_MS),
  );
}

/** A page that is slow to make is asked for less often. */
async function catchUp() {
  isDue = true;
  if (isFetching) return;
  isFetching = true;
  while (isDue && !document.hidden && main().matches("[data-live]")) {
    isDue = false;
    const began = performance.now();
    await refresh().catch(() => {});
    await new Promise((resolve) => setTimeout(resolve, 4 * (performance.now() - began)));
  }
  isFetching = false;
}

/** @param {Request[] | null} waiting Null while the server does not answer. */
function hear(waiting) {
  document.getElementById("offline")?.toggleAttribute("hidden", waiting !== null);
  if (waiting) {
    document.title = waiting.length ? `(${waiting.length}) ${title}` : title;
    const count = /** @type {HTMLElement} */ (document.getElementById("waiting"));
    Object.assign(count, { textContent: waiting.length, hidden: !waiting.length });
  }
  void catchUp();
}

/** @type {Map<string, Notification | null> | undefined} */
let notified;

/** @param {Request[]} waiting */
function notify(waiting) {
  // Those that waited before this page came have been told of.
  notified ??= new Map(waiting.map(({ id }) => [id, null]));
  for (const [id, notification] of notified)
    if (!waiting.some((request) => request.id === id)) {
      notification?.close();
      notified.delete(id);
    }
  for (const { id, agent, tool, site } of waiting.filter(({ id }) => !notified?.has(id))) {
    notified.set(id, null);
    if (window.Notification?.permission !== "granted") continue;
    const notification = new Notification(`${agent} wants to call ${tool}`, { body: site ?? "", tag: id });
    notification.addEventListener("click", () => {
      window.focus();
      if (location.pathname !== "/approvals") location.assign("/approvals");
    });
    notified.set(id, notification);
  }
}

/** A browser gives a host six connections, so one tab listens and passes the news on. */
function listenForAll() {
  const others = new BroadcastChannel("guichet");
  others.addEventListener("message", ({ data }) => hear(data));
  const passOn = (/** @type {Request[] | null} */ waiting) => {
    others.postMessage(waiting);
    hear(waiting);
  };
  const listen = () => {
    const events = new EventSource(withTicket("/events"));
    events.addEventListener("message", ({ data }) => {
      passOn(JSON.parse(data));
      notify(JSON.parse(data));
    });
    events.addEventListener("error", () => {
      passOn(null);
      if (events.readyState !== EventSource.CLOSED) return;
      void refresh();
      setTimeout(listen, 2000);
    });
    return new Promise(() => {});
  };
  void (navigator.locks ? navigator.locks.request("guichet", listen) : listen());
}

function offerNotifications() {
  const button = document.getElementById("notify");
  const offer = () => button?.toggleAttribute("hidden", window.Notification?.permission !== "default");
  button?.addEventListener("click", () => void Notification.requestPermission().then(offer));
  offer();
}

/** Any site can open the link to a request, and could time that so that a click meant for it lands on an answer. */
function guardLinkedAnswers() {
  if (!new URLSearchParams(location.search).has("request")) return;
  const settleAll = () => document.querySelectorAll(".choices, .rows .actions").forEach(settle);
  settleAll();
  addEventListener("focus", settleAll);
}

export function follow() {
  title = document.title;
  const waiting = Number(document.getElementById("waiting")?.textContent);
  if (waiting) document.title = `(${waiting}) ${title}`;
  listenForAll();
  offerNotifications();
  guardLinkedAnswers();
  document.addEventListener("visibilitychange", catchUp);
  // Tabs and tasks change without a call.
  setInterval(() => document.querySelector("#window, progress") && catchUp(), 700);
}
