// Does the main job with the binary that it is given, on any system that has a browser: `node smoke.js PATH`.
// It needs no package, so it also runs where the other tests, which are written for Linux, cannot.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

const program = resolve(process.argv[2]);
const home = mkdtempSync(join(tmpdir(), "guichet-smoke-"));
const options = { cwd: home, env: { ...process.env, GUICHET_HOME: home } };
const guichet = async (...words) => (await promisify(execFile)(program, words, options)).stdout;

const site = createServer((_, response) => {
  response.setHeader("content-type", "text/html");
  response.end("<a href=/clicked>Go on</a>");
});
await once(site.listen(0, "127.0.0.1"), "listening");
const host = `127.0.0.1:${site.address().port}`;
await guichet("domain", "add", host);

const relay = spawn(program, ["stdio"], { ...options, stdio: ["pipe", "pipe", "inherit"] });
const lines = createInterface(relay.stdout)[Symbol.asyncIterator]();
let lastId = 0;

async function call(name, args) {
  const request = { jsonrpc: "2.0", id: ++lastId, method: "tools/call", params: { name, arguments: args } };
  relay.stdin.write(`${JSON.stringify(request)}\n`);
  for (;;) {
    const reply = JSON.parse((await lines.next()).value);
    if (reply.id === request.id) return JSON.stringify(reply);
  }
}

async function callApproved(name, args) {
  let isAnswered = false;
  const reply = call(name, args).finally(() => (isAnswered = true));
  for (;;) {
    const [request] = JSON.parse(await guichet("approvals", "list", "--json"));
    if (request) return guichet("approvals", "allow", request.id).then(() => reply);
    if (isAnswered) assert.fail(`${name} did not wait for approval: ${await reply}`);
    await sleep(100);
  }
}

/** The link is a junction on Windows, and a symbolic link elsewhere. */
async function checkNoLinkLeavesWorkspace() {
  await call("write_file", { path: "outputs/own.txt", content: "inside" });
  const folder = join(home, process.platform === "linux" ? "workspaces" : "escaped-workspaces");
  const ownFile = readdirSync(folder, { recursive: true }).find((path) => path.endsWith("own.txt"));
  const outside = join(home, "outside");
  mkdirSync(outside);
  writeFileSync(join(outside, "private.txt"), "planted");
  symlinkSync(outside, join(folder, dirname(ownFile), "link"), "junction");
  assert.match(await call("read_file", { path: "outputs/own.txt" }), /inside/);
  assert.match(await call("read_file", { path: "outputs/link/private.txt" }), /"isError":true/);
  await call("write_file", { path: "outputs/link/new.txt", content: "leaked" });
  assert(!existsSync(join(outside, "new.txt")));
}

try {
  assert.match(await call("navigate", { url: `http://${host}/` }), /"isError":false/);
  assert.match(await callApproved("click", { selector: "a" }), /\/clicked/);
  assert.match(await call("navigate", { url: "http://unlisted.invalid/" }), /not an allowed domain/);
  assert.match(await callApproved("execute_script", { script: "return `it is ${6 * 7}`" }), /it is 42/);
  await checkNoLinkLeavesWorkspace();
  assert.match(await guichet("audit", "verify"), /intact/);
} finally {
  relay.stdin.end();
  await guichet("stop");
  site.close();
  rmSync(home, { recursive: true, maxRetries: 10 });
}
