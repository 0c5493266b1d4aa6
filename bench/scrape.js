// Scrapes 200 pages into rows: Guichet with one script, and each peer call by call. docs/performance.md gives the method.

import assert from "node:assert";

import { chromiumVersion, isChosen, median, options, printTable, using } from "./measuring.js";
import { servePages } from "./pages.js";
import { PEERS, guichet } from "./servers.js";

/** @import { Driver } from "./servers.js" */

const [PAGES, PRODUCTS] = [200, 20];
const READ = `[...document.querySelectorAll("li")].map((it) => ({name: it.querySelector("h2").textContent, price: it.querySelector("p").textContent}))`;

/** @type {(driver: Driver, urls: string[]) => Promise<number>} */
async function callByCall(driver, urls) {
  let rows = 0;
  for (const url of urls) {
    await driver.navigate(url);
    rows += new Set((await driver.evaluate(READ)).match(/Product \d+/g)).size;
  }
  return rows;
}

/** @type {(tabs: number) => (driver: Driver, urls: string[]) => Promise<number>} */
const inOneScript =
  (tabs) =>
  async ({ call }, urls) => {
    const script = `await Promise.all(Array.from({length: ${tabs}}, async (_, place) => {
        const {tab} = place ? await g.tabs.open({background: true}) : {};
        for (let url; (url = args.urls.pop()); ) {
          await g.nav.navigateToUrl(url, {tab});
          const rows = await g.dom.evaluate(args.read, {tab});
          g.store.putMany(args.collection, rows.map((data) => ({key: url + data.name, data})));
        }
      }));
      return "rows: " + g.store.count(args.collection);`;
    const said = await call?.("execute_script", { script, args: { urls, read: READ, collection: `${urls.length}` } });
    return Number(said?.match(/rows: (\d+)/)?.[1]);
  };

/** @type {(driver: Driver, urls: string[]) => Promise<number>} */
async function withoutBrowser({ call }, urls) {
  const script = `await Promise.all(args.urls.map(async (url) => {
      const {items} = await g.nav.fetchPage(url, {selector: "li", fields: {name: "h2", price: "p"}});
      g.store.putMany("rows", items.map((data) => ({key: url + data.name, data})));
    }));
    return "rows: " + g.store.count("rows");`;
  const said = await call?.("execute_script", { script, args: { urls } });
  return Number(said?.match(/rows: (\d+)/)?.[1]);
}

const pages = await servePages();
const urls = Array.from({ length: PAGES }, (_, page) => `http://${pages.host}/shop?${page}`);
const ways = [
  { name: "Guichet, no browser", contender: guichet, scrape: withoutBrowser },
  { name: "Guichet, 1 tab", contender: guichet, scrape: inOneScript(1) },
  { name: "Guichet, 2 tabs", contender: guichet, scrape: inOneScript(2) },
  { name: "Guichet, 4 tabs", contender: guichet, scrape: inOneScript(4) },
  ...Object.entries(PEERS).map(([name, contender]) => ({ name, contender, scrape: callByCall })),
]
  .filter(({ name }) => isChosen(name))
  .map((way) => ({ ...way, seconds: /** @type {number[]} */ ([]) }));

console.log(chromiumVersion());
for (let round = 0; round < Number(options.rounds); round++) {
  for (const { contender, scrape, seconds } of ways) {
    await using(contender, pages.host, async (driver) => {
      await callByCall(driver, urls.slice(0, 3));
      const began = performance.now();
      assert.equal(await scrape(driver, urls), PAGES * PRODUCTS);
      seconds.push((performance.now() - began) / 1000);
    });
  }
}
pages.close();
const best = Math.min(...ways.filter(({ name }) => name in PEERS).map(({ seconds }) => median(seconds)));
printTable(
  ["Seconds", "Best peer ÷ this"],
  ways.map(({ name, seconds }) => [name, median(seconds), best / median(seconds)]),
);
