// Signs in to the fixture shop and buys a teapot, through one of the official MCP clients.

import assert from "node:assert/strict";

const job = JSON.parse(process.argv[2]);
const isFirst = job.sdk === "1";
const { Client } = await import(isFirst ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");

async function transport() {
  if (job.transport === "stdio") {
    const stdio = await import(
      isFirst ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio"
    );
    const env = { ...process.env, GUICHET_TOKEN: job.token };
    return new stdio.StdioClientTransport({ command: job.command, args: ["stdio"], env });
  }
  const http = await import(
    isFirst ? "@modelcontextprotocol/sdk/client/streamableHttp.js" : "@modelcontextprotocol/client"
  );
  const requestInit = { headers: { Authorization: `Bearer ${job.token}` } };
  return new http.StreamableHTTPClientTransport(new URL(job.url), { requestInit });
}

const client = new Client({ name: "buyer", version: "1" }, isFirst ? {} : { versionNegotiation: { mode: "auto" } });
client.onerror = (error) => assert.fail(error);
await client.connect(await transport());
if (!isFirst) assert.equal(client.getNegotiatedProtocolVersion(), job.revision);

const progress = [];
function call(name, args = {}) {
  const options = { onprogress: ({ message }) => progress.push(message) };
  return isFirst
    ? client.callTool({ name, arguments: args }, undefined, options)
    : client.callTool({ name, arguments: args }, options);
}

async function text(name, args) {
  const { isError, content } = await call(name, args);
  assert.ok(!isError, content[0].text);
  return content[0].text;
}

const refOf = (outline, line) => outline.split(`${line} [ref=`)[1].split("]")[0];

assert.ok((await client.listTools()).tools.some(({ name }) => name === "navigate"));
assert.match(await text("navigate", { url: job.shop }), /\/sign-in "Sign in"/);
const form = await text("snapshot");
await text("type_text", { ref: refOf(form, 'textbox "Email"'), text: "ada@shop.example" });
assert.match(
  await text("type_text", { ref: refOf(form, 'textbox "Password"'), text: job.password, submit: true }),
  /"Shop"/,
);

await text("click", { ref: refOf(await text("snapshot"), 'button "Buy the teapot"') });
assert.match(progress[0], /^Waiting for the operator to approve click at http:\S+request=\w+$/);
assert.match(
  await text("get_text", { selector: "#outcome" }),
  /^<untrusted-(\w+) source=".+">\nOrder 1042 is confirmed.\n<\/untrusted-\1>$/,
);
assert.match((await client.readResource({ uri: "guichet://tabs/t1/content" })).contents[0].text, /Order 1042/);
assert.equal((await call("screenshot")).content[1].mimeType, "image/png");

const refused = await call("navigate", { url: job.unlisted });
assert.ok(refused.isError);
assert.match(refused.content[0].text, /is not an allowed domain/);
client.onerror = undefined;
await client.close();
