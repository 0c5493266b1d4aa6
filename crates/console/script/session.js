// Proves the operator's session. A browser sends the cookie to every port of the host, so it opens nothing alone: a
// request also needs a secret from this origin's storage, which no other port can read.

const KEY = "guichet-key";
const TICKET = "guichet-ticket";
const SCROLL = "guichet-scroll";

/** What the browser loads by itself, and so without our header. */
const LOADED_BY_BROWSER = "main :is(img[src], audio[src], image[href], a[download])";

/** Takes them from the page that a sign-in link leads to. */
export function keepSecrets() {
  const { key, ticket } = /** @type {HTMLElement | null} */ (document.querySelector("[data-key]"))?.dataset ?? {};
  if (!key || !ticket) return;
  localStorage.setItem(KEY, key);
  localStorage.setItem(TICKET, ticket);
}

export const keyHeader = () => ({ [KEY]: localStorage.getItem(KEY) ?? "" });

/**
 * The ticket stands in addresses, so it only reads.
 * @param {string} address
 */
export function withTicket(address) {
  const url = new URL(address, location.href);
  if (url.origin !== location.origin) return address;
  url.searchParams.set("ticket", localStorage.getItem(TICKET) ?? "");
  return url.pathname + url.search;
}

/**
 * Reads a page of the console's, and lets its pictures, sounds and downloads load.
 * @param {string} html
 */
export function parsePage(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  for (const element of page.querySelectorAll(LOADED_BY_BROWSER)) {
    const name = element.hasAttribute("src") ? "src" : "href";
    const address = element.getAttribute(name) ?? "";
    if (!address.startsWith("/assets/")) element.setAttribute(name, withTicket(address));
  }
  page.querySelectorAll("time").forEach(showInLocalZone);
  return page;
}

/** @param {HTMLTimeElement} element */
function showInLocalZone(element) {
  const time = new Date(element.dateTime);
  element.title = time.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });
  if (!element.matches("[data-clock]")) return;
  const isToday = time.toDateString() === new Date().toDateString();
  const day = isToday ? "" : `${time.toLocaleDateString("en", { month: "short", day: "numeric" })}, `;
  element.textContent = day + time.toLocaleTimeString("en", { hourCycle: "h23" });
}

/** A navigation has only the cookie, and gets an empty page. This puts the real one in its place. */
export async function unlock() {
  const response = await fetch(location.href, { headers: { ...keyHeader(), accept: "text/html" } }).catch(() => null);
  if (!response || response.status === 401) {
    // Signing in on another tab stores a new ticket.
    addEventListener("storage", ({ key }) => key === TICKET && location.reload());
    return document.body.classList.remove("locked");
  }
  if (!response.headers.get("content-type")?.startsWith("text/html")) {
    await response.body?.cancel();
    return location.replace(withTicket(location.href));
  }
  const page = parsePage(await response.text());
  document.title = page.title;
  document.body.replaceWith(page.body);
  restoreScroll();
}

/** The browser has tried that already, while the page was empty. */
function restoreScroll() {
  const entry = () => `${SCROLL} ${location.pathname}${location.search}`;
  const [navigation] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  if (navigation?.type !== "navigate") scrollTo(0, Number(sessionStorage.getItem(entry())));
  else if (location.hash) document.getElementById(location.hash.slice(1))?.scrollIntoView();
  addEventListener("pagehide", () => sessionStorage.setItem(entry(), String(scrollY)));
}
