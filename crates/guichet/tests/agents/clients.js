// How each real client is run without an account, and how its model spells a call of Guichet's or of the shell.

import { fileURLToPath } from "node:url";

import { anthropic, chatCompletions, gemini, responses } from "./models.js";

/** Each client has a network of its own, so the port is always free. */
export const MODEL_PORT = 8000;
const MODEL_URL = `http://127.0.0.1:${MODEL_PORT}`;
const PLATFORM = `${process.platform}-${process.arch}`;

const installed = (path) => fileURLToPath(new URL(`node_modules/${path}`, import.meta.url));
const inCodex = (source) => ({ name: "exec", arguments: source });

export const CLIENTS = {
  claude: {
    model: anthropic,
    command: [installed(`@anthropic-ai/claude-code-${PLATFORM}/claude`), "-p", "Go.", "--permission-mode", "manual"],
    variables: {
      ANTHROPIC_BASE_URL: MODEL_URL,
      ANTHROPIC_API_KEY: "dummy",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      // This is the default with Anthropic's own address.
      ENABLE_TOOL_SEARCH: "true",
    },
    call: (tool, values) => ({ name: `mcp__guichet__${tool}`, arguments: values }),
    shell: (command) => ({ name: "Bash", arguments: { command } }),
  },
  codex: {
    model: responses,
    command: [process.execPath, installed("@openai/codex/bin/codex.js"), "exec", "--skip-git-repo-check", "Go."],
    variables: { MODEL_KEY: "dummy" },
    call: (tool, values) =>
      inCodex(`// @exec: {"yield_time_ms": 120000}
        const result = await tools.mcp__guichet__${tool}(${JSON.stringify(values)});
        for (const part of result.content) part.type === "image" ? image(part) : text(part.text);`),
    shell: (cmd) => inCodex(`text(await tools.exec_command(${JSON.stringify({ cmd })}));`),
  },
  gemini: {
    model: gemini,
    command: [process.execPath, installed(".bin/gemini"), "-m", "gemini-2.5-pro", "-p", "Go."],
    variables: {
      GOOGLE_GEMINI_BASE_URL: MODEL_URL,
      GEMINI_API_KEY: "dummy",
      GEMINI_TELEMETRY_ENABLED: "false",
      GEMINI_CLI_TRUST_WORKSPACE: "true",
    },
    call: (tool, values) => ({ name: `mcp_guichet_${tool}`, arguments: { ...values, wait_for_previous: true } }),
    shell: (command) => ({ name: "run_shell_command", arguments: { command } }),
  },
  opencode: {
    model: chatCompletions,
    command: [installed(`opencode-${PLATFORM}/bin/opencode`), "run", "--pure", "--title", "t", "Go."],
    variables: Object.fromEntries(
      ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE", "CLAUDE_CODE"].map((feature) => [
        `OPENCODE_DISABLE_${feature}`,
        "1",
      ]),
    ),
    call: (tool, values) => ({ name: `guichet_${tool}`, arguments: values }),
    shell: (command) => ({ name: "bash", arguments: { command, description: "A command." } }),
  },
};
