// The link of a pending reply is followed from a chat on another site, with a session and without one.

import assert from "node:assert/strict";

import { agent, button, context, guichet, job, page, shows, walk } from "./kit.js";

const local = agent();

async function followLinkOf(script) {
  const [link] = (await local.error("execute_script", { script })).match(/http\S+/) ?? [];
  await page.goto(job.chat);
  await page.evaluate((url) => location.assign(url), link);
}

await walk(async () => {
  await followLinkOf("return 'first'");
  await shows("'first'");
  await button("Allow once").click();
  await shows("Nothing is waiting");
  assert.match(await local.ok("execute_script", { script: "return 'first'" }), /first/);

  await button("Sign out").click();
  await shows("You are not signed in");
  await followLinkOf("return 'second'");
  await shows("guichet console");
  assert.doesNotMatch(await page.content(), /second/);
  const other = await context.newPage();
  await other.goto(await guichet("console", "--print"));
  await shows("'second'");
});
