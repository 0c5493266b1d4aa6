// Data as a table, the files of a conversation, a failed task, and the search of the history.

import assert from "node:assert/strict";

import { agent, button, downloaded, has, lacks, link, open, page, row, says, shows, upload, walk } from "./kit.js";

const local = agent({ "guichet-conversation": "crawl" });
const run = (script, more) => local.ok("execute_script", { script, ...more });
const firstKey = (key) => page.locator("tbody tr:first-child").getByRole("link", { name: key, exact: true }).waitFor();

async function table() {
  const lines = Array.from({ length: 260 }, (_, n) => `k${1000 + n},${n === 7 ? "=Sencha" : "Assam"},${259 - n}.5`);
  await open("Data");
  await page.getByLabel("Import").setInputFiles(upload("teas.csv", `id,name,price\n${lines.join("\n")}\n`));
  await says("Imported 260 records into teas");
  await link("teas").click();
  await firstKey("k1000");
  await link("price").click();
  await firstKey("k1259");
  await page.getByRole("spinbutton").fill("6");
  await button("Go").click();
  await firstKey("k1009");
  await link("price").click();
  await firstKey("k1000");
  assert.equal((await downloaded(link("Export as CSV"))).trim().split("\n").length, 261);

  await page.getByRole("searchbox").fill("assam");
  await button("Search").click();
  await shows("259 records");
  await link("price").click();
  await firstKey("k1259");
  await shows("259 records");
  await page.getByRole("searchbox").fill("sencha");
  await button("Search").click();
  await firstKey("k1007");
  assert.equal(JSON.parse(await downloaded(link("Export as JSON"))).length, 1);
  await page.getByLabel("Import").setInputFiles(upload("more.csv", "id,name\nk1007,Sencha\nk1007,Again\n"));
  await says("more.csv was refused");
  await page.getByLabel("Import").setInputFiles(upload("more.csv", "id,name\nk1007,Sencha\n"));
  await says("replaced 1 record");
  await link("k1007").click();
  await page.getByText("Edit").click();
  await page.getByLabel("The record as JSON").fill('{"name": "Gyokuro"}');
  await button("Save").click();
  await shows("Gyokuro", page.locator("pre"));
  await button("Delete").click();
  await shows("259 records");
  await button("Delete all").click();
  await says("Deleted 259 records");
}

async function masking() {
  await run(`const value = "planted-" + "value";
    g.store.put("kept", "one", {note: value}); g.queue.enqueue("jobs", {note: value});
    g.search.index({id: "guide", title: "Brewing", text: "Steep with " + value});
    for (let n = 0; n < 51; n++) { g.queue.enqueue("pages", n, {maxRetries: 0}); g.queue.abort(g.queue.dequeue("pages").id); }`);
  for (const links of [["kept"], ["kept", "one"], ["jobs"]]) {
    await open("Data");
    for (const name of links) await link(name).first().click();
    await page.getByRole("heading", { name: links.at(-1) }).waitFor();
    await shows("[masked]");
    lacks(await page.content(), "planted-value");
  }
  await open("Data");
  await page.getByRole("searchbox").fill("steep");
  await button("Search").click();
  await shows("[masked]");
  has(await downloaded(link("Export these hits")), "Steep with [masked]");

  await open("Data");
  await link("51 dead letters").click();
  await link("Next").click();
  await shows("Item 52");
  await button("Retry").click();
  await shows("Item 2 ");
}

async function editingWithSecrets() {
  await run(`const value = "planted-" + "value";
    g.store.put("logins", "for " + value, {token: "Bearer " + value, uses: [{by: "a", with: value}, {by: "b"}]})`);
  await open("Data");
  await link("logins").click();
  await link("for [masked]").click();
  await page.getByText("Edit").click();
  const field = page.getByLabel("The record as JSON");
  const shown = await field.inputValue();
  await field.fill(shown.replace("Bearer", "Basic"));
  await button("Save").click();
  await says("unclear which secret");
  await field.fill(shown.replace('"a"', '"someone"'));
  await button("Save").click();
  await shows("someone", page.locator("pre"));
  lacks(page.url() + (await page.content()), "planted-value");
  has(await local.ok("store_search", { collection: "logins", query: '"Bearer planted"' }), "someone");
  lacks(await local.ok("store_search", { collection: "logins", query: "masked" }), "someone");
  await button("Delete").click();
  await says("Deleted 1 record");
}

async function conversation() {
  await run(`console.log("Reading page 4"); throw new Error("The page is gone")`, { background: true });
  await open("Conversations");
  await link("crawl").click();
  await shows("The page is gone", page.locator("#tasks"));
  await shows("Reading page 4", page.locator("#tasks"));

  await page.getByLabel("Upload files").setInputFiles([upload("a".repeat(300), ""), upload("note.txt", "first")]);
  await says(/was refused.*Uploaded uploads\/note\.txt/s);
  await page.getByLabel("Upload files").setInputFiles(upload("note.txt", "second"));
  await says("since uploads/note.txt exists");
  assert.equal(await downloaded(link("Download uploads/note.txt")), "first");
  await button("Delete uploads/note.txt").click();
  await says("Deleted uploads/note.txt");

  await run(`while (!g.store.get("kept", "go")) await g.sleep(500); g.store.count("jobs"); await g.sleep(9e5)`, {
    background: true,
  });
  await page.locator("#tasks li:has(progress)").getByRole("link").click();
  await shows("not ended");
  await shows("Hash of its last row");
  await local.ok("store_put", { collection: "kept", key: "go", data: 1 });
  await shows("store_count", page.locator("#made"));
}

async function history() {
  await local.error("read_file", { path: "C:\\Users\\bob invoice" });
  await local.ok("store_put", { collection: "kept", key: "two", data: 'say "hello there"' });
  await open("History");
  const searches = [
    ["C:\\Users\\bob", "read_file"],
    ['"hello there"', "store_put"],
    ["read_file invoice", "read_file"],
    ["failed bob", "read_file"],
  ];
  for (const [search, tool] of searches) {
    await page.getByRole("searchbox").fill("nothing-like-it");
    await shows("No call fits");
    await page.getByRole("searchbox").fill(search);
    await shows(tool, page.locator(".calls"));
  }
  await page.getByRole("searchbox").fill("");
  await page.getByLabel("Tool").fill("read");
  await row("store_put").first().waitFor({ state: "detached" });
  const time = row("read_file").locator("time");
  const hour = (new Date(await time.getAttribute("datetime")).getUTCHours() + 9) % 24;
  has(await time.innerText(), `${String(hour).padStart(2, "0")}:`);

  await open("Conversations");
  await link("crawl").click();
  await link("All of its calls").click();
  await page.getByLabel("Errors only").check();
  await page.waitForURL(/errors=on/);
  await shows("Only the conversation");
}

await walk(async () => {
  await table();
  await masking();
  await editingWithSecrets();
  await conversation();
  await history();
});
