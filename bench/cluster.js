// Guichet as one node on SQLite, or as several on PostgreSQL and behind nothing: each caller keeps to its node.

import assert from "node:assert";
import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, mkdirSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { Agent, request } from "node:http";
import { tmpdir } from "node:os";
import { json } from "node:stream/consumers";

import { freePort, options } from "./measuring.js";
import { GUICHET } from "./servers.js";

/** @import { ChildProcess } from "node:child_process" */
/** @typedef {(tool: string, values?: object) => Promise<string>} Call */
/** @typedef {{process: ChildProcess, url: string, env: NodeJS.ProcessEnv}} Node */

const agent = new Agent({ keepAlive: true });

/** @type {(process: ChildProcess, signal?: NodeJS.Signals) => Promise<unknown>} */
const stop = (process, signal) => (process.kill(signal), once(process, "exit"));

/** With its default settings, so it waits for the disk at each commit. @param {string} folder */
async function startPostgres(folder) {
  const programs = `/usr/lib/postgresql/${readdirSync("/usr/lib/postgresql").at(-1)}/bin`;
  const [port, as] = [await freePort(), { cwd: folder, ...(process.getuid?.() ? {} : { uid: 65534, gid: 65534 }) }];
  execFileSync(`${programs}/initdb`, ["-D", "data", "-U", "guichet", "-A", "trust", "-E", "UTF8"], as);
  const flags = ["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", `${port}`];
  const server = spawn(`${programs}/postgres`, flags, { ...as, stdio: ["ignore", "ignore", "pipe"] });
  await new Promise((ready) => server.stderr.on("data", (log) => `${log}`.includes("ready to accept") && ready(0)));
  return { server, url: `postgres://guichet@127.0.0.1:${port}/postgres` };
}

/**
 * @param {{count: number, isShared: boolean}} shape
 * @param {{host: string, upstream: string}} world
 */
export async function startCluster({ count, isShared }, { host, upstream }) {
  const folder = mkdtempSync(`${tmpdir()}/bench-`);
  chmodSync(folder, 0o777);
  mkdirSync(`${folder}/shop`);
  writeFileSync(`${folder}/shop/guichet.toml`, `[servers.up]\nurl = "${upstream}"\n[[rules]]\ndecision = "allow"`);
  writeFileSync(`${folder}/shop/domains.json`, JSON.stringify([host]));
  const postgres = isShared ? await startPostgres(folder) : undefined;
  const shared = {
    PATH: process.env.PATH,
    GUICHET_CHROMIUM: options.chromium,
    GUICHET_LOG: "warn",
    GUICHET_MASTER_KEY: randomBytes(32).toString("base64"),
    GUICHET_DATABASE_URL: postgres?.url,
    GUICHET_BLOB_URL: `file://${folder}/blobs`,
  };
  /** @type {(env: NodeJS.ProcessEnv, ...words: string[]) => string} */
  const run = (env, ...words) => execFileSync(GUICHET, words, { cwd: `${folder}/shop`, env, encoding: "utf8" });
  /** @type {Node[]} */
  const nodes = [];
  while (nodes.length < count) {
    const env = { ...shared, GUICHET_HOME: `${folder}/home-${nodes.length}` };
    run(env, "trust", "--yes");
    run(env, "server", "test", "up");
    const flags = ["serve", "--port", "0", "--project", `${folder}/shop`];
    const process = spawn(GUICHET, flags, { env, stdio: ["ignore", "pipe", "inherit"] });
    const [greeting] = await once(process.stdout, "data");
    nodes.push({ process, env, url: `${greeting}`.match(/http:\S+/)?.[0] ?? "" });
  }
  const close = async () => {
    await Promise.all(nodes.map((node) => stop(node.process)));
    const verdict = run(nodes[0].env, "audit", "verify").trim();
    if (postgres) await stop(postgres.server, "SIGINT");
    rmSync(folder, { recursive: true, maxRetries: 10 });
    return verdict;
  };
  return { nodes, close };
}

/**
 * A conversation's calls. An error fails the run.
 * @param {Node} node
 * @param {string} conversation
 * @returns {Call}
 */
export const caller =
  ({ url }, conversation) =>
  async (name, values = {}) => {
    const sent = request(url, { method: "POST", agent, headers: { "guichet-conversation": conversation } });
    sent.end(JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: values } }));
    const { result } = /** @type {any} */ (await json((await once(sent, "response"))[0]));
    assert(!result.isError, `${name}: ${result.content[0].text}`);
    return result.content[0].text;
  };

/**
 * The server's resident megabytes and its descriptors, then the number of processes below it and their megabytes,
 * with shared pages divided among them.
 * @param {Node} node
 */
export function useOf(node) {
  /** @type {(path: string) => string} */
  const read = (path) => {
    try {
      return readFileSync(`/proc/${path}`, "utf8");
    } catch {
      return "";
    }
  };
  /** @type {(path: string, field: string) => number} */
  const megabytes = (path, field) => (Number(read(path).match(`\n${field}:\\s*(\\d+)`)?.[1] ?? 0) * 1024) / 1e6;
  const parents = readdirSync("/proc").map((id) => [id, read(`${id}/stat`).split(") ").at(-1)?.split(" ")[1]]);
  const family = [`${node.process.pid}`];
  for (const member of family) for (const [id = "", parent] of parents) if (parent === member) family.push(id);
  const [own, ...others] = family;
  const theirs = others.reduce((sum, id) => sum + megabytes(`${id}/smaps_rollup`, "Pss"), 0);
  return [megabytes(`${own}/status`, "VmRSS"), readdirSync(`/proc/${own}/fd`).length, others.length, theirs];
}
