"""A local server whose one tool runs the Python that it is given, so that a test can act from inside."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
import urllib.request


def shell(command):
    done = subprocess.run(["bash", "-c", command], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return (done.stdout + done.stderr).strip()


def get(url):
    return urllib.request.urlopen(url, timeout=10).read().decode()


def call(expression):
    try:
        return {"content": [{"type": "text", "text": str(eval(expression))}]}
    except OSError as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}


def answer(method, params):
    is_stateless = "--stateless" in sys.argv
    if method == "initialize" and not is_stateless:
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}}
    if method == "server/discover" and is_stateless:
        return {"result": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}}
    if method == "tools/list" and "--threads" in sys.argv:
        hints = {"eval": {}, "peek": {"readOnlyHint": True}}
        tools = [{"name": name, "inputSchema": {"type": "object"}, "annotations": hints[name]} for name in hints]
        return {"result": {"tools": tools}}
    if method == "tools/list":
        return {"result": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ["eval", "spare"]]}}
    if method == "ping" and "--slow-ping" in sys.argv:
        time.sleep(60)
    if method == "tools/call":
        return {"result": call(params["arguments"]["expression"])}
    return {"error": {"code": -32601, "message": "Method not found"}}


def reply_to(message):
    reply = {"jsonrpc": "2.0", "id": message["id"], **answer(message["method"], message.get("params"))}
    print(json.dumps(reply) + "\n", end="", flush=True)


process_id = os.urandom(8).hex()
methods = []
for line in sys.stdin:
    message = json.loads(line)
    methods.append(message.get("method"))
    if "id" in message and "--threads" in sys.argv:
        threading.Thread(target=reply_to, args=[message], daemon=True).start()
    elif "id" in message:
        reply_to(message)
