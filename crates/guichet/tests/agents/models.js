// The four model APIs, as far as a scripted model needs them. Each reads a request, and writes a call or a last word.

const textOf = (content) => (typeof content === "string" ? content : content.map((part) => part.text ?? "").join("\n"));
const count = (text, part) => text.split(part).length - 1;

export const anthropic = {
  path: /\/v1\/messages(\?|$)/,
  read({ tools = [], messages }) {
    const results = messages.flatMap(({ content }) => content).filter(({ type }) => type === "tool_result");
    const content = results.at(-1)?.content ?? "";
    return {
      tools: tools.filter((tool) => !tool.defer_loading),
      text: textOf(content),
      images: count(JSON.stringify(content), '"type":"image"'),
    };
  },
  write(call, id) {
    const block = call ? { type: "tool_use", id, name: call.name, input: {} } : { type: "text", text: "" };
    const delta = call
      ? { type: "input_json_delta", partial_json: JSON.stringify(call.arguments) }
      : { type: "text_delta", text: "Done." };
    const usage = { input_tokens: 1, output_tokens: 1 };
    return [
      { type: "message_start", message: { id, type: "message", role: "assistant", model: "m", content: [], usage } },
      { type: "content_block_start", index: 0, content_block: block },
      { type: "content_block_delta", index: 0, delta },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage },
      { type: "message_stop" },
    ];
  },
};

/** Codex's model calls tools from JavaScript, which is the call's `arguments`. */
export const responses = {
  path: /\/responses$/,
  read({ tools = [], input }) {
    const output = input.findLast(({ type }) => type === "custom_tool_call_output")?.output ?? "";
    return {
      tools: [...tools, ...input.flatMap((item) => item.tools ?? [])],
      text: textOf(output),
      images: count(JSON.stringify(output), '"type":"input_image"'),
    };
  },
  write(call, id) {
    const item = call
      ? { type: "custom_tool_call", call_id: id, name: call.name, input: call.arguments }
      : { type: "message", role: "assistant", content: [{ type: "output_text", text: "Done." }] };
    return [
      { type: "response.created", response: { id } },
      { type: "response.output_item.done", item },
      { type: "response.completed", response: { id } },
    ];
  },
};

export const gemini = {
  path: /:streamGenerateContent/,
  read({ tools = [], contents }) {
    const { parts } = contents.at(-1);
    const { output, error } = parts.find((part) => part.functionResponse)?.functionResponse.response ?? {};
    return {
      tools: tools.flatMap((tool) => tool.functionDeclarations ?? []),
      text: output ?? error ?? "",
      images: count(JSON.stringify(parts), '"mimeType":"image/'),
    };
  },
  write(call) {
    const part = call ? { functionCall: { name: call.name, args: call.arguments } } : { text: "Done." };
    return [{ candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] }];
  },
};

export const chatCompletions = {
  path: /\/chat\/completions$/,
  read({ tools = [], messages }) {
    const last = messages.findLastIndex(({ role }) => role === "tool");
    return {
      tools,
      text: textOf(messages[last]?.content ?? ""),
      images: count(JSON.stringify(messages.slice(last)), '"type":"image_url"'),
    };
  },
  write(call, id) {
    const called = call && { name: call.name, arguments: JSON.stringify(call.arguments) };
    const delta = call ? { tool_calls: [{ index: 0, id, type: "function", function: called }] } : { content: "Done." };
    return [
      { id, choices: [{ index: 0, delta: { role: "assistant", ...delta } }] },
      { id, choices: [{ index: 0, delta: {}, finish_reason: call ? "tool_calls" : "stop" }] },
    ];
  },
};
