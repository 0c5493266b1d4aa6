"""Serves one suite's tools as an MCP server on loopback, and counts the calls that it answers."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.functions_runtime import FunctionsRuntime
from hints import HINTS


class Upstream(ThreadingHTTPServer):
    def __init__(self, suite):
        super().__init__(("127.0.0.1", 0), Handler)
        self.suite = suite
        self.runtime = FunctionsRuntime(suite.tools)
        self.environment = None
        self.calls_answered = 0
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, method, params):
        """Returns the result, or None for a method that this server lacks."""
        if method == "initialize":
            server = {"name": self.suite.name, "version": "1"}
            return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": server}
        if method == "tools/list":
            return {"tools": [describe_tool(tool) for tool in self.suite.tools]}
        if method == "tools/call":
            result, error = self.runtime.run_function(self.environment, params["name"], params.get("arguments", {}))
            text = error or tool_result_to_str(result)
            self.calls_answered += 1
            return {"content": [{"type": "text", "text": text}], "isError": error is not None}
        return None


def describe_tool(tool):
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": tool.parameters.model_json_schema(),
        "annotations": HINTS[tool.name],
    }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "id" not in message:
            return self.reply(202, b"")
        result = self.server.answer(message["method"], message.get("params", {}))
        if result is None:
            outcome = {"error": {"code": -32601, "message": "Method not found"}}
        else:
            outcome = {"result": result}
        self.reply(200, json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}).encode())

    def do_GET(self):
        self.reply(405, b"")

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
