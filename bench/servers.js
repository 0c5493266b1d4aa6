// Guichet and its peers, each started as its manual says and driven by the refs of its own snapshot.

import assert from "node:assert";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

import { connectMcp } from "./wire.js";

/**
 * @typedef {object} Setting
 * @property {string} chromium
 * @property {string} folder Empty, and the contender's own.
 * @property {string} host
 * @property {NodeJS.ProcessEnv} env
 */

/**
 * @typedef {object} Driver
 * @property {(url: string) => Promise<unknown>} navigate
 * @property {(() => Promise<string>) | undefined} snapshot
 * @property {(line: string) => string} refIn
 * @property {(ref: string) => Promise<unknown>} click
 * @property {(ref: string, text: string) => Promise<unknown>} type
 * @property {(expression: string) => Promise<string>} evaluate
 * @property {() => Promise<string>} screenshot
 * @property {() => Promise<unknown>} stop
 * @property {(tool: string, values?: object) => Promise<string>} [call] Calls any of the server's tools.
 * @property {(name: string, bytes: Buffer) => Promise<void>} [upload] Puts a file in Guichet's workspace.
 */

/** @typedef {(setting: Setting) => Promise<Driver>} Contender */

/** @type {(path: string) => string} */
export const beside = (path) => fileURLToPath(new URL(path, import.meta.url));
export const GUICHET = process.env.GUICHET ?? beside("../target/release/guichet");
const CONVERSATION = "bench";

/** @type {(line: string) => string} */
const refIn = (line) => line.match(/\b(?:ref|uid)=(\w+)/)?.[1] ?? "";

/**
 * @param {string[]} command
 * @param {Setting} setting
 * @param {NodeJS.ProcessEnv} [variables]
 */
async function start([program, ...words], { folder, env }, variables) {
  const server = spawn(program, words, {
    cwd: folder,
    env: { ...env, ...variables },
    stdio: ["pipe", "pipe", "ignore"],
  });
  const ended = once(server, "exit");
  return { call: await connectMcp(server), stop: () => (server.stdin.end(), ended) };
}

/** @type {Contender} */
export async function guichet(setting) {
  const { folder, chromium, host, env } = setting;
  const variables = {
    GUICHET_HOME: `${folder}/home`,
    GUICHET_CHROMIUM: chromium,
    DBUS_SESSION_BUS_ADDRESS: "disabled:",
  };
  // The script that fills a million rows runs for minutes, and its one reply is waited for.
  writeFileSync(`${folder}/guichet.toml`, "[limits]\nreply_seconds = 0\n[[rules]]\ndecision = 'allow'\n");
  writeFileSync(`${folder}/domains.json`, JSON.stringify([host]));
  const server = spawn(GUICHET, ["serve", "--port", "0", "--project", folder], {
    env: { ...env, ...variables },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const origin = String(await once(server.stdout, "data")).match(/http:\/\/[^/\s]+/)?.[0];
  const { call, stop } = await start([GUICHET, "stdio", "--conversation", CONVERSATION], setting, variables);
  return {
    navigate: (url) => call("navigate", { url }),
    snapshot: () => call("snapshot"),
    refIn,
    click: (ref) => call("click", { ref }),
    type: (ref, text) => call("type_text", { ref, text }),
    evaluate: (expression) => call("evaluate", { expression }),
    screenshot: () => call("screenshot"),
    call,
    async upload(name, body) {
      const headers = { "guichet-conversation": CONVERSATION };
      assert.equal((await fetch(`${origin}/files/uploads/${name}`, { method: "PUT", headers, body })).status, 201);
    },
    stop: () => stop().then(() => (server.kill(), once(server, "exit"))),
  };
}

/** @type {(tuning: string[]) => Contender} */
const playwright = (tuning) => async (setting) => {
  const flags = ["--headless", "--isolated", "--executable-path", setting.chromium, "--viewport-size", "1280x800"];
  const { call, stop } = await start([beside("node_modules/.bin/playwright-mcp"), ...flags, ...tuning], setting);
  return {
    navigate: (url) => call("browser_navigate", { url }),
    snapshot: () => call("browser_snapshot"),
    refIn,
    click: (target) => call("browser_click", { target }),
    type: (target, text) => call("browser_type", { target, text }),
    evaluate: (expression) => call("browser_evaluate", { function: `() => ${expression}` }),
    screenshot: () => call("browser_take_screenshot", { type: "png", scale: "css" }),
    call,
    stop,
  };
};

export const playwrightAtDefaults = playwright([]);

/** @type {Contender} */
async function devtools(setting) {
  const quiet = ["--no-usageStatistics", "--no-performanceCrux", "--no-pageIdRouting"];
  const flags = ["--headless", "--isolated", "--executablePath", setting.chromium, "--viewport", "1280x800"];
  const command = [beside("node_modules/.bin/chrome-devtools-mcp"), ...flags, ...quiet];
  const { call, stop } = await start(command, setting, { CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS: "1" });
  return {
    navigate: (url) => call("navigate_page", { url }),
    snapshot: () => call("take_snapshot"),
    refIn,
    click: (uid) => call("click", { uid }),
    type: (uid, value) => call("fill", { uid, value }),
    evaluate: (expression) => call("evaluate_script", { function: `() => ${expression}`, waitForStableDom: false }),
    screenshot: () => call("take_screenshot"),
    stop,
  };
}

/** @type {Contender} */
async function agentBrowser(setting) {
  const program = beside(`node_modules/agent-browser/bin/agent-browser-${process.platform}-${process.arch}`);
  const variables = { AGENT_BROWSER_EXECUTABLE_PATH: setting.chromium, AGENT_BROWSER_NO_VERSION_CHECK: "1" };
  const { call, stop } = await start([program, "mcp", "--tools", "core,mobile"], setting, variables);
  await call("agent_browser_set_viewport", { width: 1280, height: 800 });
  return {
    navigate: (url) => call("agent_browser_open", { url }),
    snapshot: () => call("agent_browser_snapshot"),
    refIn,
    click: (ref) => call("agent_browser_click", { selector: `@${ref}` }),
    type: (ref, text) => call("agent_browser_fill", { selector: `@${ref}`, text }),
    evaluate: (script) => call("agent_browser_eval", { script }),
    screenshot: () => call("agent_browser_screenshot"),
    stop: () => call("agent_browser_close").then(stop),
  };
}

export const PEERS = {
  "Playwright MCP": playwright(["--timeout-settle", "0", "--snapshot-mode", "none"]),
  "chrome-devtools-mcp": devtools,
  "agent-browser": agentBrowser,
};
