// Measures the sandbox and PowerShell, beside the same programs started bare. docs/performance.md gives the method.

import assert from "node:assert";
import { execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { promisify } from "node:util";

import { isChosen, median, options, printTable } from "./measuring.js";
import { GUICHET } from "./servers.js";

/** @typedef {() => Promise<string>} Job Gives what was printed. */

const FIRST_CALLS = 20;
const folder = mkdtempSync(`${tmpdir()}/bench-`);
const env = { PATH: process.env.PATH, HOME: folder, LANG: "C.UTF-8", POWERSHELL_TELEMETRY_OPTOUT: "1" };
const grants = "[agents.local.grants]\nworkspace = {}\npowershell = {}\n";
writeFileSync(`${folder}/guichet.toml`, `${grants}[[rules]]\ndecision = 'allow'\n`);

/** @param {string} command */
async function start(command) {
  const server = spawn(GUICHET, [command, "--port", "0", "--project", folder], {
    env: { ...env, GUICHET_HOME: `${folder}/home`, DBUS_SESSION_BUS_ADDRESS: "disabled:" },
    stdio: ["ignore", "pipe", "ignore"],
  });
  const url = String(await once(server.stdout, "data")).match(/http:\S+/)?.[0] ?? "";
  /** @type {(name: string, values: object, conversation?: () => string) => Job} */
  const tool = (name, values, conversation) => async () => {
    const headers = { "guichet-conversation": conversation?.() ?? "bench" };
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: values } });
    const { result } = /** @type {any} */ (await (await fetch(url, { method: "POST", headers, body })).json());
    return result.content[0].text;
  };
  return { tool, stop: () => (server.kill(), once(server, "exit")) };
}

/** @type {(program: string, ...words: string[]) => Job} */
function bare(program, ...words) {
  return async () => (await promisify(execFile)(program, words, { env })).stdout;
}

/** @type {(job: Job, count: number) => Promise<number>} */
const milliseconds = async (job, count) => median(await timeEach(job, count));

/** @type {(job: Job, count: number) => Promise<number[]>} */
async function timeEach(job, count) {
  const times = [];
  for (let call = 0; call < count; call++) {
    const began = performance.now();
    assert.match(await job(), /^42$/m);
    times.push(performance.now() - began);
  }
  return times;
}

/** @type {(job: Job) => Job} */
const tenAtOnce = (job) => async () => {
  const printed = await Promise.all(Array.from({ length: 10 }, job));
  return printed.every((text) => /^42$/m.test(text)) ? "42" : printed.join();
};

const pwsh = (/** @type {string} */ script) => bare("pwsh", "-NoProfile", "-NonInteractive", "-Command", script);
const [command, code, script, slow] = ["echo 42", "print(42)", "6 * 7", "Start-Sleep 1; 42"];
/** @type {[string, ...number[]][]} */
const table = [];

// Each round has a new server, which is called as soon as it has printed its address.
for (const [name, door, tool] of [
  ["`run_powershell`", "serve", "run_powershell"],
  ["`guichet powershell`", "powershell", "run-script"],
].filter(([name]) => isChosen(`${name}, first calls`))) {
  /** @type {Record<string, number[]>} */
  const { peers, medians, means } = { peers: [], medians: [], means: [] };
  for (let round = 0; round < Number(options.rounds); round++) {
    peers.push(await milliseconds(pwsh(script), 7));
    const server = await start(door);
    const times = await timeEach(server.tool(tool, { script }), FIRST_CALLS).finally(server.stop);
    medians.push(median(times));
    means.push(times.reduce((sum, time) => sum + time) / FIRST_CALLS);
  }
  for (const [kind, owns] of Object.entries({ median: medians, mean: means })) {
    table.push([
      `${name}, ${kind} of the first ${FIRST_CALLS}`,
      median(peers),
      median(owns),
      median(peers) / median(owns),
    ]);
  }
}

const [serve, original] = [await start("serve"), await start("powershell")];
/** @type {[string, Job, number, Job, number][]} A name, then each side's job and how often it runs in a round. */
const rows = [
  ["`run_command`", bare("bash", "-c", command), 100, serve.tool("run_command", { command }), 100],
  ["A conversation's first", bare("bash", "-c", command), 20, serve.tool("run_command", { command }, randomUUID), 20],
  ["`run_python`", bare("/usr/bin/python3", "-c", code), 50, serve.tool("run_python", { code }), 50],
  ["`run_powershell`", pwsh(script), 7, serve.tool("run_powershell", { script }), 100],
  ["`guichet powershell`", pwsh(script), 7, original.tool("run-script", { script }), 100],
  ["Ten 1 s scripts at once, sandbox", pwsh(slow), 0, tenAtOnce(serve.tool("run_powershell", { script: slow })), 3],
  ["Ten 1 s scripts at once, host", pwsh(slow), 0, tenAtOnce(original.tool("run-script", { script: slow })), 3],
];
try {
  for (const [name, peer, peerCount, own, ownCount] of rows.filter(([name]) => isChosen(name))) {
    /** @type {number[][]} */
    const [peers, owns] = [[], []];
    await milliseconds(own, 3);
    for (let round = 0; round < Number(options.rounds); round++) {
      peers.push(await milliseconds(peer, peerCount));
      owns.push(await milliseconds(own, ownCount));
    }
    table.push([name, median(peers), median(owns), median(peers) / median(owns)]);
  }
} finally {
  await Promise.all([serve.stop(), original.stop()]);
  rmSync(folder, { recursive: true });
}
printTable(["Started bare, ms", "Guichet, ms", "Bare ÷ Guichet"], table);
