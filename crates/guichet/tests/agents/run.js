// Runs a real client against a model that the test speaks for: node run.js CLIENT.
// For each turn this prints what the model got, and reads the next call: {tool, arguments} or {shell}.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

import { countTokens } from "gpt-tokenizer";

import { CLIENTS, MODEL_PORT } from "./clients.js";

/** A client's random ids have more tokens in one run than in the next. */
const UUID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;

const client = CLIENTS[process.argv[2]];
const script = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
let turn = 0;

async function nextCall(body) {
  const { tools, text, images } = client.model.read(body);
  // A request without tools is the client's own, such as one for a title.
  if (tools.length === 0) return undefined;
  const tokens = text ? undefined : countTokens(JSON.stringify({ ...body, tools }).replaceAll(UUID, ""));
  console.log(JSON.stringify({ text, images, tokens }));
  const { value: line } = await script.next();
  if (!line) return undefined;
  const step = JSON.parse(line);
  return step.shell ? client.shell(step.shell) : client.call(step.tool, step.arguments);
}

const model = createServer(async (request, response) => {
  if (request.method !== "POST" || !client.model.path.test(request.url)) return response.writeHead(404).end();
  const call = await nextCall(await json(request));
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const event of client.model.write(call, `call_${++turn}`)) {
    response.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
  }
  response.end();
});
await once(model.listen(MODEL_PORT, "127.0.0.1"), "listening");

const [program, ...words] = client.command;
const env = { HOME: process.env.HOME, PATH: process.env.PATH, ...client.variables };
const [code] = await once(spawn(program, words, { env, stdio: ["ignore", 2, 2] }), "exit");
process.exit(code ?? 1);
