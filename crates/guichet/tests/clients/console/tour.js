// Opens every page, empty and then full, wide and narrow, light and dark. GUICHET_PICTURES names a folder for pictures.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";

import axe from "axe-core";

import { agent, button, eventually, guichet, job, link, open, page, shows, walk } from "./kit.js";

const SECTIONS = "Overview Approvals Browser Conversations History Data Agents Servers Domains Secrets".split(" ");
const LOOKS = [
  ["wide-light", 1280, "light"],
  ["narrow-dark", 390, "dark"],
  ["narrow-light", 390, "light"],
  ["wide-dark", 1280, "dark"],
];
const pictures = process.env.GUICHET_PICTURES;
const findings = [];

async function look(name) {
  await page.waitForLoadState();
  await page.evaluate(axe.source);
  for (const [place, [look, width, colorScheme]] of LOOKS.slice(0, pictures ? 4 : 2).entries()) {
    await page.setViewportSize({ width, height: 800 });
    await page.emulateMedia({ colorScheme });
    if (pictures) await page.screenshot({ path: `${pictures}/${name}-${look}.png`, fullPage: true });
    if (place > 1) continue;
    if (await page.evaluate("document.documentElement.scrollWidth > innerWidth")) findings.push(`${name} is too wide`);
    for (const { id, impact, nodes } of (await page.evaluate("axe.run({resultTypes: ['violations']})")).violations)
      if (["serious", "critical"].includes(impact)) findings.push(`${name} ${look}: ${id} ${nodes[0].html}`);
  }
  await page.setViewportSize({ width: 1280, height: 800 });
}

const CRAWL = `// Reads the catalogue.
for (const [place, name] of ["Teapot", "Kettle", "Sencha, 100 g"].entries()) {
  g.store.put("products", name, { name, price: 24 + place, tags: ["kitchen"] });
  g.search.index({ id: name, title: name, text: "Made for a good cup of tea." });
  g.queue.enqueue("pages", { url: "/products/" + place }, { maxRetries: 0 });
}
g.queue.abort(g.queue.dequeue("pages").id, "The page answered 404.");
g.workspace.writeFile("outputs/products.csv", "name,price");
return g.store.count("products");`;

async function fill() {
  writeFileSync("guichet.toml", job.settings);
  await guichet("server", "test", "tickets");
  await guichet("domain", "add", new URL(job.page).host, new URL(job.form).host, "*.shop.example");
  await guichet("domain", "add", "--global", "docs.rs");
  await open("Secrets");
  await page.getByLabel("Name").fill("SHOP_PASSWORD");
  await page.getByLabel("Value").fill("a password");
  await page.getByLabel("Hosts").fill("shop.example");
  await button("Set").click();
  const claude = agent({ "guichet-conversation": "claude" });
  await claude.ok("navigate", { url: job.page });
  await claude.ok("snapshot");
  await claude.error("navigate", { url: "https://tracker.example/" });
  await claude.ok("tickets__play", { result: { content: job.media } });
  await open("Approvals");
  const crawl = claude.ok("execute_script", { script: CRAWL });
  await shows("Reads the catalogue");
  await look("script");
  await button("Allow for this session").click();
  await crawl;
  await claude.ok("execute_script", { script: `g.progress(3, 12, "Reading"); await g.sleep(9e5)`, background: true });
  await claude.ok("execute_script", { script: "return 1" });
  const workers = claude.ok("workers_start", { workers: [{ queue: "images", script: "g.store.count(`teas`);" }] });
  await shows("workers_start");
  await button("Allow once").click();
  await workers;
  await claude.error("get_text", { selector: "#missing" });
  const shopper = agent({ "guichet-conversation": "shopper" });
  await shopper.ok("navigate", { url: job.form });
  const ordering = shopper.ok("click", { selector: "button" });
  await button("Always on this site").click();
  await shows("Sencha, 100 g");
  // A button that has just moved under the pointer is dimmed for a moment.
  await eventually(async () => (await page.locator("[data-settling]").count()) === 0);
  await look("send");
  await button("Allow this operation for the session").click();
  await ordering;
  claude.rpc("tools/call", { name: "click", arguments: { selector: "#buy" } }).catch(() => {});
  await page.locator("article svg").waitFor();
}

await walk(async () => {
  if (job.is_full) await fill();
  for (const section of SECTIONS) {
    await open(section);
    if (job.is_full && section === "Browser") await page.locator("#picture[src]").waitFor();
    await look(`${job.is_full ? "full" : "empty"}-${section.toLowerCase()}`);
  }
  if (job.is_full) {
    for (const [name, section, ...links] of [
      ["conversation", "Conversations", "claude"],
      ["call", "History", "Reads the catalogue"],
      ["collection", "Data", "products"],
      ["queue", "Data", "1 dead letter"],
      ["server", "Servers", "tickets"],
      ["agent", "Agents", "support"],
    ]) {
      await open(section);
      for (const text of links) await link(text).click();
      await page.locator("a.up").waitFor();
      if (name === "agent") await page.locator("summary").first().click();
      await look(name);
    }
    await button("New token").click();
    await page.getByRole("dialog").waitFor();
    await look("token");
    await button("Done").click();
    await open("Browser");
    await button("Take over").click();
    await shows("You have the browser");
    await look("takeover");
  } else {
    await button("Sign out").click();
    await shows("You are not signed in");
    await look("signed-out");
  }
  assert.deepEqual(findings, []);
});
process.exit();
