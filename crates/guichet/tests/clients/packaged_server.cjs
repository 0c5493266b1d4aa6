#!/usr/bin/env node
// The program of a package that the tests publish. Its manifest lists its tools, and each tool fetches an address.

const { createInterface } = require("node:readline");

const { tools, version } = require("./package.json");

async function answer({ method, params }) {
  if (method === "initialize") return { protocolVersion: "2025-06-18", capabilities: { tools: {} } };
  if (method === "tools/list") return { tools: tools.map((name) => ({ name, inputSchema: { type: "object" } })) };
  const text = await fetch(params.arguments.url).then((response) => response.text(), String);
  return { content: [{ type: "text", text: `${version}: ${text}` }] };
}

if (!tools) throw new Error("This release is broken.");
createInterface(process.stdin).on("line", async (line) => {
  const message = JSON.parse(line);
  if (message.id) console.log(JSON.stringify({ jsonrpc: "2.0", id: message.id, result: await answer(message) }));
});
