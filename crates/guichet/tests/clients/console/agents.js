// Agents, tokens, grants and domains change as the page says, and no further.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";

import { agent, button, file, has, job, lacks, link, open, page, row, says, shows, walk } from "./kit.js";

const local = agent();

async function add(name) {
  await open("Agents");
  await page.getByLabel("Name").fill(name);
  await button("Add").click();
}

async function newToken() {
  await button("New token").click();
  const dialog = page.getByRole("dialog");
  const token = await dialog.locator("pre").first().innerText();
  const id = await dialog.locator("p code").first().innerText();
  await button("Done").click();
  return { id, client: agent({ authorization: `Bearer ${token}` }) };
}

async function domains() {
  await open("Domains");
  await button("Remove both.example", page.locator("#resources")).click();
  await says("Removed both.example");
  assert.deepEqual(JSON.parse(file("domains.json")), { domains: ["both.example"], resources: [] });
  const field = page.getByRole("textbox", { name: "Domains" });
  await field.fill("example.com or foo.example");
  await button("Allow").click();
  await says('Is "or" a host?');
  await field.fill("*.co.uk");
  await button("Allow").click();
  await says("anyone can publish");
  await local.error("navigate", { url: job.page });
  await button("Allow in every project").click();
  await shows(new URL(job.page).host, page.locator("#global"));

  await open("Secrets");
  await page.getByLabel("Name").fill("WIDE");
  await page.getByLabel("Value").fill("a value");
  await page.getByLabel("Hosts").fill("*.com");
  await button("Set").click();
  await says("anyone can publish");
}

await walk(async () => {
  await domains();

  await open("Agents");
  await button("Stop local").dblclick({ delay: 100 });
  await says("Stopped local");
  // The button that has taken its place gets the second click of a slower double click.
  await button("Resume local").dispatchEvent("click", { detail: 2 });
  has(await local.error("tab_list"), "stopped");
  await button("Resume local").click();
  await says("may call again");

  await add("local");
  await says("exists already");
  const name = "an-agent-whose-name-is-as-long-as-any-name-of-an-agent-can-be";
  await add(name);
  await says("a request without a token is refused");
  await page.setViewportSize({ width: 390, height: 800 });
  const stop = await button(`Stop ${name}`).boundingBox();
  assert(stop.x + stop.width <= 390 && (await page.evaluate("document.documentElement.scrollWidth")) <= 390);
  await page.setViewportSize({ width: 1280, height: 800 });

  const settings = `[agents.${name}.grants]\nbrowser = { profiles = ["shop"], media = "off" }\n`;
  writeFileSync("guichet.toml", `${settings}[[rules]]\nagent = "${name}"\ndecision = "allow"\n`);
  const [first, second] = [await newToken(), await newToken()];
  const grant = page.locator("#grant-browser");
  await grant.locator("summary").click();
  await shows("shop", grant);
  for (const isTicked of [false, true]) {
    await grant.getByLabel("All tools").setChecked(isTicked);
    await button("Save", grant).click();
    await shows(isTicked ? "all tools" : "none", grant.locator("summary"));
    assert.equal((await first.client.tools()).length > 0, isTicked);
  }
  has(file("guichet.toml"), `profiles = ["shop"], media = "off"`);
  await button(`Revoke ${first.id}`).click();
  await says("Revoked 1 token");
  await first.client.error("tab_list");
  await second.client.ok("tab_list");

  await add("local");
  await says("Added local");
  assert.deepEqual(await local.tools(), []);
  await button("Delete").click();
  await says("Deleted local");
  await link(name).click();
  await button("Delete").click();
  await says("local, with no tools");
  lacks(file("guichet.toml"), name);
  await second.client.error("tab_list");
  assert.deepEqual(await local.tools(), []);

  writeFileSync("guichet.toml", "[broken");
  await shows("Not in force");
  await shows("0 tools", row("local"));
});
