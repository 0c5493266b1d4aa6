// Makes a list of calls through the official client and `guichet stdio`, and prints the text of each result.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, calls] = process.argv.slice(2);
const client = new Client({ name: "caller", version: "1" });
await client.connect(new StdioClientTransport({ command, args: ["stdio"], env: process.env }));
// The client checks each result against the schema in this list.
await client.listTools();
const texts = [];
for (const [name, values] of JSON.parse(calls)) {
  const { isError, content } = await client.callTool({ name, arguments: values });
  texts.push((isError ? "ERROR " : "") + content.map((block) => block.text).join("\n"));
}
await client.close();
console.log(JSON.stringify(texts));
