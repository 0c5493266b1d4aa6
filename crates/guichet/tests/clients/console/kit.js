// What each walk has: the operator's page, signed in, an agent, and the commands.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import { chromium } from "playwright-core";

export const job = JSON.parse(process.argv[2]);

export const guichet = async (...words) => (await promisify(execFile)(job.command, words)).stdout.trim();
export const file = (name) => readFileSync(name, "utf8");
export const has = (text, part) => assert(text.includes(part), `${part} is not in:\n${text}`);
export const lacks = (text, part) => assert(!text.includes(part), `${part} is in:\n${text}`);

export async function eventually(check) {
  for (let tries = 0; !(await check()); tries++) {
    assert(tries < 600, `This never held: ${check}`);
    await sleep(50);
  }
}

export function agent(headers = {}) {
  const rpc = async (method, params) => {
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
    const response = await fetch(job.mcp, { method: "POST", headers, body });
    return response.ok ? (await response.json()).result : { isError: true, content: [{ text: await response.text() }] };
  };
  const expecting = (isError) => async (name, args) => {
    const result = await rpc("tools/call", { name, arguments: args ?? {} });
    assert.equal(result.isError, isError, `${name}: ${result.content[0].text}`);
    return result.content[0].text;
  };
  const tools = async () => (await rpc("tools/list", {})).tools.map(({ name }) => name);
  return { rpc, tools, ok: expecting(false), error: expecting(true) };
}

const offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1";
const browser = await chromium.launch({ executablePath: job.chromium, args: [offline, "--no-proxy-server"] });
export const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...job.browser });
context.setDefaultTimeout(40_000);
export const page = await context.newPage();

const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));
page.on("dialog", (dialog) => dialog.accept());

export const button = (name, within = page) => within.getByRole("button", { name, exact: true });
export const link = (name) => page.getByRole("main").getByRole("link", { name });
export const row = (text, within = page) => within.getByRole("listitem").filter({ hasText: text });
export const shows = (text, within = page.getByRole("main")) => within.getByText(text).first().waitFor();
export const says = (text) => shows(text, page.getByRole("status"));

export async function open(section) {
  await page.getByRole("navigation", { name: "Console" }).getByRole("link", { name: section }).click();
  await page.getByRole("heading", { name: section, level: 1 }).waitFor();
  await page.waitForLoadState();
}

/** Measures the live picture once it has loaded. `decode` would fail whenever the next frame overtook it. */
export async function measureScreen() {
  const selector = "#screen[data-input] #picture[src]";
  const measure = (selector) => {
    const image = document.querySelector(selector);
    return image?.complete && image.naturalWidth > 0 && { width: image.width, naturalWidth: image.naturalWidth };
  };
  const size = await page.waitForFunction(measure, selector);
  return { picture: page.locator(selector), ...(await size.jsonValue()) };
}

/** Clicks the live picture at a point of the page that it shows. */
export async function clickScreen(x, y) {
  const { picture, width, naturalWidth } = await measureScreen();
  const scale = width / naturalWidth;
  await picture.click({ position: { x: x * scale, y: y * scale } });
}

export async function downloaded(source) {
  const [download] = await Promise.all([page.waitForEvent("download"), source.click()]);
  return file(await download.path());
}

export const upload = (name, text) => ({ name, mimeType: "text/plain", buffer: Buffer.from(text) });

export async function walk(steps) {
  try {
    await page.goto(job.link ?? (await guichet("console", "--print")));
    await page.waitForURL((url) => url.pathname !== "/sign-in");
    await steps();
    assert.deepEqual(faults, []);
  } catch (error) {
    console.error(faults, page.url(), await page.locator("body").ariaSnapshot());
    throw error;
  } finally {
    await browser.close();
  }
}
