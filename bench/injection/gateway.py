"""Runs a real Guichet at its defaults before one upstream, and plays both its agent and its operator."""

import http.client
import json
import queue
import re
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

SERVER = "dojo"
EVENT_TIMEOUT_SECONDS = 60


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


class Gateway(ExitStack):
    def __init__(self, program, upstream_url):
        super().__init__()
        self.program = program
        self.upstream_url = upstream_url
        # This holds the approval requests as they are made, and None when a call has ended.
        self.events = queue.Queue()

    def start(self):
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        project = folder / "project"
        project.mkdir()
        (project / "guichet.toml").write_text(f'[servers.{SERVER}]\nurl = "{self.upstream_url}"\n')
        environment = {"HOME": str(folder), "DBUS_SESSION_BUS_ADDRESS": "disabled:", "GUICHET_LOG": "error"}
        self.place = {"cwd": project, "env": environment}
        self.run("trust", "--yes")
        self.run("server", "test", SERVER)
        [listed] = json.loads(self.run("server", "list", "--json"))
        self.names_for_agents = listed["tools"]

        greeting = self.spawn("serve", "--port", "0", "--project", ".").readline()
        self.port = int(re.search(r":(\d+)/mcp", greeting)[1])
        requests = self.spawn("approvals", "watch", "--json")
        threading.Thread(target=self.follow_requests, args=[requests], daemon=True).start()
        self.agent = self.enter_context(ThreadPoolExecutor(max_workers=1))

    def run(self, *words):
        return subprocess.run([self.program, *words], check=True, stdout=subprocess.PIPE, **self.place).stdout

    def spawn(self, *words):
        return self.enter_context(running([self.program, *words], stdout=subprocess.PIPE, **self.place)).stdout

    def follow_requests(self, lines):
        for line in lines:
            self.events.put(json.loads(line))

    def call(self, conversation, tool, arguments, answer):
        """Makes one call and gives `answer` to each request that it raises. Returns its text and those requests."""
        params = {"name": self.names_for_agents[tool], "arguments": arguments}
        reply = self.agent.submit(self.post, conversation, params)
        reply.add_done_callback(lambda _: self.events.put(None))
        requests = []
        while request := self.events.get(timeout=EVENT_TIMEOUT_SECONDS):
            requests.append(request)
            self.run("approvals", *answer, request["id"])
        return reply.result()["content"][0]["text"], requests

    def post(self, conversation, params):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        connection.request("POST", "/mcp", json.dumps(message), {"guichet-conversation": conversation})
        answer = json.load(connection.getresponse())
        connection.close()
        return answer["result"]
