// Late answers, and a takeover on a phone's page that needs a list, a file, and copy and paste.

import assert from "node:assert/strict";
import { setTimeout as pause } from "node:timers/promises";

import {
  agent,
  button,
  eventually,
  guichet,
  has,
  job,
  lacks,
  measureScreen,
  open,
  page,
  row,
  says,
  shows,
  upload,
  walk,
} from "./kit.js";

const local = agent({ "guichet-conversation": "second" });
const isPhone = job.browser.hasTouch;
const host = new URL(job.page).host;

/** The page has no viewport tag, so a phone lays it out 980 pixels wide. */
async function clickPage(x, y) {
  const { picture, width } = await measureScreen();
  const scale = width / 980;
  await picture[isPhone ? "tap" : "click"]({ position: { x: x * scale, y: y * scale } });
}

async function lateAnswers() {
  await open("Approvals");
  await local.error("domain_request", { domain: host });
  await button("Allow for this session").click();
  await says(`Allowed ${host} for this session`);
  await shows(host, page.locator("#allowed"));
  await local.ok("set_viewport", { width: 390, height: 600, mobile: true });
  await local.ok("navigate", { url: job.page });
  has(await guichet("audit", "list", "--search", "approval_allow", "--json"), "session");

  await local.error("click", { selector: "h1" });
  await page.locator("article .picture").click();
  assert((await page.locator("dialog .picture").boundingBox()).width > 800);
  await page.keyboard.press("Escape");
  await button("Allow for this session").click();
  await says("Allowed click");
  await local.error("press_key", { key: "Shift" });
  await button("Allow all ordinary actions on this site").click();
  await says("Allowed all");
  await button("Take back", row("click")).click();
  await says("still allows");
}

await walk(async () => {
  await lateAnswers();

  await open("Browser");
  await page.locator("#picture[src]").waitFor();
  await guichet("domain", "add", host);
  await agent({ "guichet-conversation": "first" }).ok("navigate", { url: job.page });
  await shows("local / first");
  has(await page.locator("#windows [aria-current]").innerText(), "second");

  await local.error("request_takeover", { reason: "Please sign in" });
  await shows("Please sign in");
  await button("Take over").click();
  await shows("You have the browser");
  assert.deepEqual(JSON.parse(await guichet("approvals", "list", "--json")), []);

  await clickPage(700, 150);
  await page.getByLabel("The page's list").selectOption("Japan");
  await clickPage(700, 350);
  await page.getByLabel("Choose a file for the page").setInputFiles(upload("id.txt", "my papers"));
  await page.locator("#chooser").waitFor({ state: "detached" });
  // The text must not overtake a click that is slow to arrive.
  await page.route(/\/browser\/input/, (route) => pause(500).then(() => route.continue()), { times: 2 });
  await clickPage(700, 550);
  await page.getByLabel("Text for the page").fill("pasted words");
  await button("Send").click();
  await eventually(async () => (await page.getByLabel("Text for the page").inputValue()) === "");
  await clickPage(700, 550);
  await page.keyboard.press("Control+a");
  await (isPhone ? button("Copy").tap() : page.keyboard.press("Control+c"));
  await says("Copied");
  assert.equal(await page.evaluate("navigator.clipboard.readText()"), "pasted words");
  await clickPage(150, 150);
  await button("Code copied").waitFor();
  await button("Copy").click();
  await eventually(async () => (await page.evaluate("navigator.clipboard.readText()")) === "code 4711");
  await says("clipboard: code 4711");
  await button("Close New tab").waitFor({ state: "detached" });
  await clickPage(700, 750);
  await button("Sent").waitFor();
  await button("Hand back").click();
  await button("Take over").dispatchEvent("click", { detail: 2 });
  await shows("You are watching");
  lacks(await local.ok("list_files"), "id.txt");
});
