// Another program on 127.0.0.1 is given the console's cookie. It opens nothing, and the operator loses nothing.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";

import { agent, context, has, job, lacks, link, open, page, shows, walk } from "./kit.js";

/** Opens a development server in the operator's browser, and gives the headers that it got. */
async function headersAtAnotherPort() {
  const server = createServer((_, response) => response.end("Another program")).listen(0, "127.0.0.1");
  await once(server, "listening");
  const [[request]] = await Promise.all([
    once(server, "request"),
    page.evaluate((url) => location.assign(url), `http://127.0.0.1:${server.address().port}/`),
  ]);
  await page.getByText("Another program").waitFor();
  server.close();
  server.closeAllConnections();
  return request.headers;
}

await walk(async () => {
  const { origin } = new URL(page.url());
  const claude = agent({ "guichet-conversation": "claude" });
  await claude.ok("write_file", { path: "outputs/payroll.csv", content: "zoe,4711" });
  await claude.ok("navigate", { url: job.page });
  await fetch(new URL("/files/uploads/dot.png", job.mcp), {
    method: "PUT",
    headers: { "guichet-conversation": "claude" },
    body: Buffer.from(job.png, "base64"),
  });
  await open("History");
  await shows("payroll.csv");

  const { cookie, referer } = await headersAtAnotherPort();
  assert.deepEqual([cookie.startsWith("guichet_"), referer], [true, undefined]);
  const file = "/files?agent=local&conversation=claude&path=outputs/payroll.csv";
  for (const path of ["/", "/history", "/history/export", "/events", file, `${file}&ticket=`])
    for (const accept of ["*/*", "text/html"]) {
      const response = await fetch(origin + path, { headers: { cookie, accept } });
      assert.equal(response.status, 401, path);
      lacks(await response.text(), "payroll");
    }

  await page.goBack();
  await shows("payroll.csv");
  await page.reload();
  await claude.ok("write_file", { path: "work/later.txt", content: "" });
  await shows("later.txt");
  const [exported] = await Promise.all([page.waitForEvent("download"), page.locator("#export").click()]);
  has(readFileSync(await exported.path(), "utf8"), "payroll.csv");

  await page.setViewportSize({ width: 1280, height: 300 });
  await open("Conversations");
  await link("claude").click();
  await page.locator("button.picture img").scrollIntoViewIfNeeded();
  await page.locator("button.picture img").evaluate((image) => image.decode());
  const scrolled = await page.evaluate("scrollY");
  assert(scrolled > 0);
  await page.reload();
  await page.waitForFunction((top) => scrollY === top, scrolled);

  const second = await context.newPage();
  await second.goto(`${origin}/browser`);
  await second.locator("#picture[src]").waitFor();
  const [typed] = await Promise.all([
    second.waitForEvent("download"),
    second.goto(origin + file, { waitUntil: "commit" }),
  ]);
  assert.equal(readFileSync(await typed.path(), "utf8"), "zoe,4711");

  await page.evaluate("localStorage.clear()");
  await page.goto(origin);
  await shows("You are not signed in");
});
