// Calls one local echo server over its own pipe and through Guichet. docs/performance.md gives the method.

import assert from "node:assert";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { Agent, request } from "node:http";
import { tmpdir } from "node:os";
import { json } from "node:stream/consumers";

import { freePort, median, options, printTable } from "./measuring.js";
import { GUICHET, beside } from "./servers.js";
import { connectMcp } from "./wire.js";

/** @typedef {(tool: string, values: object) => Promise<string>} Caller */

const WARM_UP_CALLS = 500;
const TIMED_CALLS = 3000;
const ECHO = beside("../target/release/examples/echo");
const OWN_PIPE = "Its own pipe";

const folder = mkdtempSync(`${tmpdir()}/bench-`);
const place = { cwd: folder, env: { PATH: process.env.PATH, HOME: folder, DBUS_SESSION_BUS_ADDRESS: "disabled:" } };

/** @type {(...words: string[]) => string} */
const run = (...words) => execFileSync(GUICHET, words, { ...place, encoding: "utf8" }).trim();

/** @type {(port: number, token: string) => Caller} */
function overHttp(port, token) {
  const agent = new Agent({ keepAlive: true });
  const accept = "application/json, text/event-stream";
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json", accept };
  return async (name, values) => {
    const sending = request({ host: "127.0.0.1", port, path: "/mcp", method: "POST", agent, headers });
    sending.end(JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: values } }));
    const [response] = await once(sending, "response");
    return /** @type {any} */ (await json(response)).result.content[0].text;
  };
}

/** @type {(call: Caller) => Promise<number>} */
async function timeCall(call) {
  const began = performance.now();
  const text = await call("echo", { text: "green tea" });
  const milliseconds = performance.now() - began;
  assert(text.includes("green tea"), text);
  return milliseconds;
}

// A repository that the server may write to has paths that are checked at each call.
mkdirSync(`${folder}/repository/.git`, { recursive: true });
writeFileSync(`${folder}/guichet.toml`, '[servers.up]\nlocal = "up"\nprefix = ""\n[agents.a.grants]\nup = {}');
run("trust", "--yes");
run("server", "add", "up", "--write", "repository", "--", ECHO, "stdio");
run("server", "test", "up");
const token = run("agent", "token", "a");
const port = await freePort();
const server = spawn(GUICHET, ["serve", "--port", `${port}`, "--console-port", "0", "--project", "."], place);
await once(server.stdout, "data");
const relay = spawn(GUICHET, ["stdio"], { ...place, env: { ...place.env, GUICHET_TOKEN: token } });
const echo = spawn(ECHO, ["stdio"]);

/** @type {Record<string, Caller>} */
const callers = {
  [OWN_PIPE]: await connectMcp(echo),
  "Guichet over HTTP": overHttp(port, token),
  "Guichet over stdio": await connectMcp(relay),
};
/** @type {Record<string, number[]>} */
const samples = {};
const firstCall = await timeCall(callers["Guichet over HTTP"]);
for (let round = 0; round < Number(options.rounds); round++) {
  for (const [name, call] of Object.entries(callers)) {
    for (let count = 0; count < WARM_UP_CALLS; count++) await timeCall(call);
    for (let count = 0; count < TIMED_CALLS; count++) (samples[name] ??= []).push(await timeCall(call));
  }
}
for (const child of [echo, relay, server]) if (child.kill()) await once(child, "exit");
rmSync(folder, { recursive: true });

const medians = Object.values(samples).map(median);
printTable(Object.keys(samples), [
  ["Median of a warm call, ms", ...medians],
  ["More than its own pipe, ms", ...medians.map((value) => value - median(samples[OWN_PIPE]))],
]);
console.log(`The first call, which starts the sandbox and the server, took ${firstCall.toFixed(0)} ms.`);
