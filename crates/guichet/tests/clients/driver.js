// The conformance suite's client: a Guichet of its own, with this script as its operator and its agent.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";

const url = process.argv.at(-1);
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const folder = mkdtempSync(`${tmpdir()}/driver-`);
const env = { ...process.env, GUICHET_HOME: `${folder}/home` };

async function guichet(words, hear = () => {}, input = "") {
  const child = spawn(process.env.GUICHET, words, { cwd: folder, env, stdio: ["pipe", "pipe", "inherit"] });
  child.stdin.end(input);
  createInterface(child.stdout).on("line", (line) => hear(line, child));
  return (await once(child, "close"))[0] === 0;
}

function auth() {
  if (!scenario.startsWith("auth/")) return '"none"';
  const document = 'client_metadata_url = "https://conformance-test.local/client-metadata.json"';
  const own = `client_id = "${context.client_id}", client_secret = "CLIENT"`;
  const grant = scenario.includes("client-credentials") ? ', grant = "client_credentials"' : "";
  return `{ oauth = { ${context.client_id ? own : scenario.endsWith("cimd") ? document : ""}${grant} } }`;
}

const settings = `url = "${url}"\nauth = ${auth()}\nprefix = ""\nask = "none"\nfence = false\nsampling = true\nroots = true`;
writeFileSync(`${folder}/guichet.toml`, `[servers.up]\n${settings}\n[agents.local.grants]\nup = {}`);
await guichet(["trust", "--yes"]);
if (context.client_secret) await guichet(["secret", "set", "CLIENT"], undefined, context.client_secret);
const { door, server } = await new Promise((resolve) =>
  guichet(["serve", "--port", "0", "--project", "."], (line, child) =>
    resolve({ door: line.split(" ").at(-1), server: child }),
  ),
);

/** As a stateless client that accepts every form with its defaults. */
async function rpc(method, params = {}) {
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": { elicitation: {}, sampling: {}, roots: {} },
  };
  const headers = { "mcp-protocol-version": "2026-07-28", "mcp-method": method, "mcp-name": params.name ?? params.uri };
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { ...params, _meta } });
  const { result } = await (await fetch(door, { method: "POST", headers, body })).json();
  console.log(method, JSON.stringify(result));
  if (!result?.inputRequests) return result;
  const accept = ({ params: { requestedSchema } }) => {
    const defaults = Object.entries(requestedSchema.properties).map(([name, field]) => [name, field.default]);
    return { action: "accept", content: Object.fromEntries(defaults) };
  };
  const answers = Object.entries(result.inputRequests).map(([key, request]) => [key, accept(request)]);
  return rpc(method, { ...params, inputResponses: Object.fromEntries(answers), requestState: result.requestState });
}

function argumentsFor({ inputSchema: { required = [], properties } }) {
  return Object.fromEntries(required.map((name) => [name, properties[name].type === "string" ? "a" : 2]));
}

async function useEverything() {
  if (!(await guichet(["server", "test", "up"], console.log))) return false;
  const tools = (await rpc("tools/list")).tools.filter(({ name }) => name !== "read_tool_result");
  let isRefused = false;
  for (const call of context.toolCalls ?? tools.map((tool) => ({ name: tool.name, arguments: argumentsFor(tool) }))) {
    isRefused ||= JSON.stringify(await rpc("tools/call", call)).includes("sign in");
  }
  for (const { uri } of (await rpc("resources/list")).resources) await rpc("resources/read", { uri });
  for (const { name } of (await rpc("prompts/list")).prompts) await rpc("prompts/get", { name });
  return !isRefused;
}

const signIn = () =>
  guichet(["server", "login", "up", "--no-browser"], (line) => line.startsWith("http") && fetch(line));

let isDone = false;
for (let attempt = 0; attempt < 3 && !isDone; attempt++) {
  if (scenario.startsWith("auth/") && !(await signIn())) break;
  isDone = await useEverything();
}
server.kill();
await once(server, "exit");
rmSync(folder, { recursive: true });
process.exit(isDone ? 0 : 1);
