import assert from "node:assert/strict";

import { agent, button, file, has, job, lacks, link, open, page, row, says, shows, walk } from "./kit.js";

const tick = (name, within = page) => within.getByRole("checkbox", { name: new RegExp(`^${name}\\b`) });

await walk(async () => {
  await open("Servers");
  await page.getByLabel("Name").fill("up");
  await page.getByLabel("Address").fill(job.upstream);
  await page.getByLabel("Sign-in").selectOption("OAuth");
  await button("Add").click();
  await shows("not signed in");
  await button("Sign in with OAuth").click();
  await shows(", signed in");
  await shows("3 added");
  await shows("<script>alert(1)</script>");
  await page.waitForLoadState();
  await button("Test").click();
  await says("the same as before");
  await tick("drop").uncheck();
  await button("Save").click();
  await says("Saved the ceiling");

  await open("Agents");
  await page.getByLabel("Name").fill("support");
  await button("Add").click();
  await says("Added support");
  const grant = page.locator("#grant-up");
  await grant.locator("summary").click();
  await shows("above the ceiling", grant);
  await tick("play", grant).check();
  await grant.getByLabel("Images and audio").selectOption("reference");
  await button("Save", grant).click();
  await shows("1 of 4", grant);

  await button("New token").click();
  const dialog = page.getByRole("dialog");
  const token = await dialog.locator("pre").first().innerText();
  has(await dialog.locator("details[open]").innerText(), `Bearer ${token}`);
  await button("Done").click();
  await page.reload();
  lacks(await page.content(), token);

  const support = agent({ authorization: `Bearer ${token}` });
  assert.deepEqual(
    (await support.tools()).filter((name) => name !== "read_tool_result"),
    ["up__play"],
  );
  has(await support.ok("up__play", { result: { content: [{ type: "text", text: "played" }] } }), "played");
  has(file("guichet.toml"), 'media = "reference"');
  await button("Revoke all").click();
  await says("Revoked 1 token");
  await support.error("up__play");

  await open("Servers");
  await page.getByText("Pick from the library").click();
  await button("Add notion").click();
  await says("Added notion");
  await button("Remove").click();
  await says("Removed notion");
  await shows("2 of 3 tools", row("up").first());
  await link("browser").click();
  await tick("evaluate").waitFor();
});
