// Calls one echo upstream directly and through three gateways. docs/performance.md gives the method.

import assert from "node:assert";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { setTimeout as pause } from "node:timers/promises";

import { freePort, isChosen, median, options, printTable, shown } from "./measuring.js";
import { residentMegabytes } from "./memory.js";
import { GUICHET, beside } from "./servers.js";

/** @import { ChildProcess } from "node:child_process" */
/** @import { Samples } from "./measuring.js" */
/** @typedef {{url: string, headers?: Record<string, string>, process?: ChildProcess}} Door */
/** @typedef {(upstream: string, folder: string) => Promise<Door>} Gateway */

const [SECONDS, MANY_TOOLS, LISTINGS] = [5, 2000, 21];
const [LATENCY, RATE, MEMORY] = ["Median at 1 connection, ms", "Calls a second at 32", "Resident, MB"];
const LISTING = "2,000 tools listed, ms";
const HEADERS = { "content-type": "application/json", accept: "application/json, text/event-stream" };
const CALL = {
  jsonrpc: "2.0",
  id: 1,
  method: "tools/call",
  params: { name: "echo", arguments: { text: "green tea" } },
};

/** @type {(folder: string) => NodeJS.ProcessEnv} */
const envOf = (folder) => ({
  PATH: process.env.PATH,
  HOME: folder,
  DBUS_SESSION_BUS_ADDRESS: "disabled:",
  FASTMCP_CHECK_FOR_UPDATES: "off",
  FASTMCP_LOG_LEVEL: "ERROR",
});

/** @type {(folder: string, command: string[]) => ChildProcess} */
const start = (folder, [program, ...words]) =>
  spawn(program, words, { cwd: folder, env: envOf(folder), stdio: ["ignore", "ignore", "inherit"] });

/** @type {Record<string, Gateway>} */
const GATEWAYS = {
  Direct: async (url) => ({ url }),

  async nginx(upstream, folder) {
    const port = await freePort();
    const places = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((name) => `${name}_temp_path .;`).join(" ");
    const proxy = `proxy_pass http://echo; proxy_http_version 1.1; proxy_set_header Connection "";`;
    writeFileSync(
      `${folder}/nginx.conf`,
      `daemon off; master_process off; pid pid; events {} http { access_log off; keepalive_requests 10000000; ${places}
       upstream echo { server ${new URL(upstream).host}; keepalive 64; keepalive_requests 10000000; }
       server { listen 127.0.0.1:${port}; location / { ${proxy} proxy_max_temp_file_size 0; } } }`,
    );
    const process = start(folder, ["/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]);
    return { url: `http://127.0.0.1:${port}/mcp`, process };
  },

  async FastMCP(upstream, folder) {
    const port = await freePort();
    const process = start(folder, [beside(".venv/bin/python"), beside("fastmcp_proxy.py"), upstream, `${port}`]);
    return { url: `http://127.0.0.1:${port}/mcp`, process };
  },

  async Guichet(upstream, folder) {
    const port = await freePort();
    const run = (/** @type {string[]} */ ...words) =>
      execFileSync(GUICHET, words, { cwd: folder, env: envOf(folder), encoding: "utf8" }).trim();
    writeFileSync(
      `${folder}/guichet.toml`,
      `[servers.up]\nurl = "${upstream}"\nprefix = ""\n[agents.a.grants]\nup = {}`,
    );
    run("trust", "--yes");
    run("server", "test", "up");
    const headers = { authorization: `Bearer ${run("agent", "token", "a")}` };
    const process = start(folder, [GUICHET, "serve", "--port", `${port}`, "--console-port", "0", "--project", "."]);
    return { url: `http://127.0.0.1:${port}/mcp`, headers, process };
  },
};

/** @type {(door: Door, message: object) => Promise<Response>} */
const post = ({ url, headers }, message) =>
  fetch(url, { method: "POST", headers: { ...HEADERS, ...headers }, body: JSON.stringify(message) });

/**
 * Every reply is checked for the echoed text.
 * @param {Door} door
 * @param {string} folder
 * @param {number} connections
 * @param {number} seconds
 */
function load({ url, headers }, folder, connections, seconds) {
  const fields = Object.entries({ ...HEADERS, ...headers }).map(([name, value]) => `["${name}"] = "${value}"`);
  writeFileSync(
    `${folder}/load.lua`,
    `wrk.method, wrk.body, wrk.headers = "POST", '${JSON.stringify(CALL)}', {${fields}}
     function response(_, _, body) if not body:find("green tea", 1, true) then print("wrong: " .. body) end end
     function done(all, latency) print("figures", all.requests / all.duration * 1e6, latency:percentile(50) / 1e3) end`,
  );
  const flags = ["-t1", `-c${connections}`, `-d${seconds}`, "--timeout=10", "-s", `${folder}/load.lua`];
  const said = execFileSync("wrk", [...flags, url], { encoding: "utf8" });
  assert(!/wrong: |Socket errors/.test(said), said.slice(0, 1000));
  const [rate, milliseconds] = said.split("figures")[1].trim().split(/\s+/).map(Number);
  return { rate, milliseconds };
}

/**
 * @param {Gateway} gateway
 * @param {number} tools
 * @param {(door: Door, folder: string) => Promise<void>} work
 */
async function using(gateway, tools, work) {
  const folder = mkdtempSync(`${tmpdir()}/bench-`);
  const echo = spawn(beside("../target/release/examples/echo"), [`${tools}`], { stdio: ["ignore", "pipe", "inherit"] });
  const door = await gateway(`http://127.0.0.1:${Number(await once(echo.stdout, "data"))}/mcp`, folder);
  try {
    while (!(await post(door, CALL).catch(() => false))) await pause(100);
    await work(door, folder);
  } finally {
    for (const child of [door.process, echo]) if (child?.kill()) await once(child, "exit");
    rmSync(folder, { recursive: true });
  }
}

/** @type {Record<string, Samples>} */
const results = {};
for (let round = 0; round < Number(options.rounds); round++) {
  for (const [name, gateway] of Object.entries(GATEWAYS).filter(([name]) => isChosen(name))) {
    const note = (/** @type {string} */ step, /** @type {number} */ value) =>
      ((results[name] ??= {})[step] ??= []).push(value);
    await using(gateway, 1, async (door, folder) => {
      load(door, folder, 32, 1);
      note(LATENCY, load(door, folder, 1, SECONDS).milliseconds);
      note(RATE, load(door, folder, 32, SECONDS).rate);
      if (door.process) note(MEMORY, residentMegabytes(folder) || NaN);
    });
    await using(gateway, MANY_TOOLS, async (door) => {
      for (let listing = 0; listing < (name === "FastMCP" ? 3 : LISTINGS); listing++) {
        const began = performance.now();
        const body = await (await post(door, { jsonrpc: "2.0", id: 1, method: "tools/list" })).arrayBuffer();
        note(LISTING, performance.now() - began);
        assert(JSON.parse(Buffer.from(body).toString()).result.tools.length >= MANY_TOOLS);
      }
    });
  }
}

/** @type {(name: string, step: string) => number} */
const of = (name, step) => median(results[name]?.[step]);
const added = (/** @type {string} */ name) => of(name, LATENCY) - of("Direct", LATENCY);
const names = Object.keys(results);
printTable(
  names,
  [LATENCY, RATE, MEMORY, LISTING].map((step) => [step, ...names.map((name) => of(name, step))]),
);
console.log(
  `Guichet's calls a second: ${shown(of("Guichet", RATE) / of("FastMCP", RATE))} times FastMCP's, ` +
    `and ${shown(of("Guichet", RATE) / of("nginx", RATE))} of nginx's. ` +
    `Its added latency: ${shown(added("Guichet") / added("FastMCP"))} of FastMCP's.`,
);
