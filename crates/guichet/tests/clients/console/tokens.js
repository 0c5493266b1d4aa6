// A token stays with the server and the address that it was given for, and a server's state is what it is now.

import assert from "node:assert/strict";

import { button, file, guichet, has, job, lacks, link, open, page, row, says, shows, walk } from "./kit.js";

const secretNames = async () => JSON.parse(await guichet("secret", "list", "--json")).map(({ name }) => name);

async function add(name, url, signIn) {
  await open("Servers");
  await page.getByLabel("Name").fill(name);
  await page.getByLabel("Address").fill(url);
  await page.getByLabel("Sign-in").selectOption(signIn);
  await button("Add").click();
  await says(`Added ${name}`);
}

async function setToken(label, value) {
  await page.getByLabel(label).fill(value);
  await Promise.all([page.waitForResponse(/secrets\/set/), button("Set").click()]);
}

async function test(outcome) {
  await Promise.all([page.waitForResponse(/servers\/test/), button("Test").click()]);
  await says(outcome);
}

async function change(url) {
  await page.getByLabel("Address").fill(url);
  await button("Change").click();
}

await walk(async () => {
  await open("Servers");
  await shows("untried", row("before"));

  await add("notes", job.first, "A token");
  await shows("lacks NOTES_TOKEN");
  await test("secret");
  lacks(await page.locator("body").innerText(), "Tell the user");
  await setToken("Its token", "mistyped-token");
  await shows("not discovered");
  await setToken("A new value", "first-token");
  await test("offers");

  await add("Notes", job.second, "A token");
  await shows("lacks NOTES_TOKEN_2");
  await open("Secrets");
  await shows("Used by notes", row("NOTES_TOKEN"));

  await open("Servers");
  await link(/^notes$/).click();
  await page.waitForLoadState();
  await shows("Connection");
  await change(job.second);
  await says("Deleted NOTES_TOKEN");
  await shows("lacks NOTES_TOKEN_3");
  assert.deepEqual(await secretNames(), []);
  await setToken("Its token", "second-token");
  await test("offers");
  await button("Remove").click();
  await says("Removed notes");
  assert.deepEqual(await secretNames(), []);

  await add("keyed", `${job.first}?api_key=planted-key`, "None");
  await shows("added");
  lacks((await page.content()) + file("guichet.toml"), "planted-key");
  await change(`${job.second}?api_key={{secrets.KEYED_API_KEY}}`);
  await says("would go to the new address");

  await change(`${job.first}?api_key={{secrets.KEYED_API_KEY}}&token=planted-too`);
  await says("Changed keyed");
  lacks(file("guichet.toml"), "planted-too");

  await add("GitHub", job.dead, "A token");
  await open("Servers");
  await page.getByText("Pick from the library").click();
  await button("Add github").click();
  await shows("lacks GITHUB_TOKEN_2");

  await add("dead", job.dead, "None");
  await test("dead");
  assert.equal(await button("Sign in with OAuth").count(), 0);
  has(file("guichet.toml"), job.dead);
  lacks(file("guichet.toml"), "oauth");
});
