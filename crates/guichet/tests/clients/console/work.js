import assert from "node:assert/strict";

import { agent, button, downloaded, has, job, link, open, page, row, says, shows, walk } from "./kit.js";

const local = agent({ "guichet-conversation": "crawl" });
const run = (script, more) => local.ok("execute_script", { script, ...more });

await walk(async () => {
  await run(`g.store.put("teas", "green", {name: "<i>Sencha</i>"}); g.store.put("teas", "black", {name: "Assam"});
    g.search.index({id: "guide", title: "Brewing", text: "Steep the leaves for two minutes."});
    g.queue.enqueue("pages", "broken", {maxRetries: 0}); g.queue.abort(g.queue.dequeue("pages").id, "It is gone");
    g.workspace.writeFile("outputs/page.html", "<script>localStorage.ran = 1</script>");
    g.workspace.writeFile("outputs/drawing.png", '<svg xmlns="http://www.w3.org/2000/svg" onload="localStorage.ran = 1"/>');`);
  await run(`g.progress(3, 12, "Reading"); await g.sleep(600000)`, { background: true });
  await local.ok("workers_start", { workers: [{ queue: "idle", script: "g.store.count(`teas`);" }] });
  await local.ok("up__play", { result: { content: job.media } });

  await link("1 dead letter in the queue pages").click();
  await shows("It is gone");
  await button("Retry").click();
  await says("Put 1 item back");
  has(await run(`return g.queue.dequeue("pages").data`), "broken");
  await open("Data");
  await link("teas").click();
  await page.getByRole("searchbox").fill("sencha");
  await button("Search").click();
  await shows("1 record");
  await shows("<i>Sencha</i>");
  await open("Data");
  await page.getByRole("searchbox").fill("leaves");
  await button("Search").click();
  await link("Brewing").click();
  await shows("for two minutes");

  await open("Conversations");
  await link("crawl").click();
  await page.locator("#tasks progress[value='3'][max='12']").waitFor();
  await button("Cancel", page.locator("#tasks")).click();
  await shows("cancelled");
  await button("Pause").click();
  await button("Resume").click();
  await says("The workers go on");
  await button("Cancel", page.locator("#workers")).click();
  await says("The workers have stopped");
  await page.locator("#media img").scrollIntoViewIfNeeded();
  await page.waitForFunction(() => document.querySelector("#media img").naturalWidth > 0);
  await page.locator("#media audio").evaluate((audio) => audio.play());

  const note = { name: "a note.txt", mimeType: "text/plain", buffer: Buffer.from("From the operator") };
  await page.getByLabel("Upload files").setInputFiles(note);
  await says("Uploaded uploads/a note.txt");
  has(await run(`return g.workspace.readFile("uploads/a note.txt")`), "From the operator");
  for (const name of ["page.html", "drawing.png"]) {
    const source = row(name).getByRole("link");
    await source.evaluate((anchor) => anchor.removeAttribute("download"));
    has(await downloaded(source), "localStorage.ran");
  }
  assert.equal(await page.evaluate("localStorage.ran"), undefined);

  await open("History");
  await shows("Chain intact");
  await local.error("store_get", { collection: 7 });
  await row("collection: 7").waitFor();
  await page.getByLabel("Errors only").check();
  await row("workers_start").waitFor({ state: "detached" });
  await page.getByLabel("Errors only").uncheck();
  await page.getByLabel("Tool").fill("store_put");
  await row("collection: 7").waitFor({ state: "detached" });
  await page.getByRole("searchbox").fill("Assam");
  await row("Sencha").waitFor({ state: "detached" });
  assert.equal(JSON.parse(await downloaded(link("Export these calls"))).tool, "store_put");
  await link("Assam").click();
  await link(/^Call \d+/).click();
  await shows("search_index", page.locator("#made"));

  await open("Conversations");
  const running = local.error("execute_script", { script: `g.store.put("began", "it", 1); await g.sleep(600000)` });
  await button("Stop local").click();
  await running;
  has(await local.error("store_collections"), "stopped");
  await button("Resume local").click();
  await says("may call again");
  await local.ok("store_collections");
});
