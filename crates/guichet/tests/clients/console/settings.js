import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";

import { agent, button, file, guichet, has, job, lacks, link, open, page, row, says, shows, walk } from "./kit.js";

const local = agent();
const section = (id) => page.locator(`section#${id}`);

await walk(async () => {
  await shows("Connect a client");
  await shows("claude mcp add-json", page.locator("#clients"));
  await page.getByText("Another client").click();
  await shows(job.mcp, page.locator("#clients details[open]"));

  await open("Domains");
  await local.error("navigate", { url: job.page });
  await button("Allow for this session").click();
  await says("for that session");
  await local.ok("navigate", { url: job.page });
  await button("Take back", section("session")).click();
  await says("Took back");
  await local.error("navigate", { url: job.page });
  // A click in the very moment that another refusal takes its place allows neither.
  const watch = await button("Allow in this project").evaluateHandle((button) => {
    const { x, y } = button.getBoundingClientRect();
    const clicked = async () => {
      while (!document.getElementById("refused").textContent.includes("unwanted.example"))
        await new Promise((resolve) => document.addEventListener("refreshed", resolve, { once: true }));
      const element = document.elementFromPoint(x + 5, y + 5);
      return { isInList: !!element.closest("#refused"), isButton: !!element.closest("button") };
    };
    return { clicked: clicked() };
  });
  await local.error("navigate", { url: "https://unwanted.example" });
  assert.deepEqual(await watch.evaluate(({ clicked }) => clicked), { isInList: true, isButton: false });
  await button("Allow in this project", row(new URL(job.page).host)).click();
  await shows(new URL(job.page).host, section("project"));
  await local.ok("navigate", { url: job.page });

  const domains = page.getByRole("textbox", { name: "Domains" });
  await domains.fill("a.example, *");
  await button("Allow").click();
  await page.locator(".fault").waitFor();
  await domains.fill("a.example, *.b.example");
  await page.getByLabel("Level").selectOption("global");
  await button("Allow").click();
  await button("Remove a.example", section("global")).click();
  await says("Removed a.example");
  assert.deepEqual(await section("global").locator("code").allInnerTexts(), ["*.b.example"]);

  await open("Secrets");
  await page.getByLabel("Name").fill("SHOP_KEY");
  await page.getByLabel("Value").fill("planted value");
  await page.getByLabel("Hosts", { exact: true }).fill("a.example");
  await button("Set").click();
  await says("Set SHOP_KEY");
  assert.equal(await page.getByLabel("Value").inputValue(), "");
  lacks(await page.content(), "planted");
  await page.getByLabel("Hosts of SHOP_KEY").fill("c.example");
  await button("Bind").click();
  await says("Changed where");
  assert.deepEqual(JSON.parse(await guichet("secret", "list", "--json"))[0].hosts, ["c.example"]);
  await button("Delete", row("SHOP_KEY")).click();
  await shows("No secret yet");

  await open("Servers");
  await link("http").click();
  await page.waitForLoadState();
  await page.getByRole("checkbox", { name: "All tools" }).uncheck();
  const meanwhile = `${file("guichet.toml")}\n[servers.http]\ntools = ["http_request"] # By hand.\n`;
  writeFileSync("guichet.toml", meanwhile);
  await button("Save").click();
  await says("changed");
  assert.equal(file("guichet.toml"), meanwhile);
  await page.locator("[value=http_request]:checked").uncheck();
  await button("Save").click();
  await says("Saved the ceiling");
  has(file("guichet.toml"), "tools = [] # By hand.");

  await button("Sign out").click();
  await shows("You are not signed in");
});
