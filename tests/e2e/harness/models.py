"""Scripted stand-ins for the model APIs that Claude Code and Codex talk to."""

import json
import socket
import ssl
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.halter import Json

FAREWELL = "The script is over."
LOGIN = {
    "access_token": "dummy-access",
    "refresh_token": "dummy-refresh",
    "expires_in": 36000,
    "scope": "user:inference user:profile",
    "account": {"uuid": "1", "email_address": "test@example.com"},
    "organization": {"uuid": "2"},
}

Call = tuple[str, Json]


def anthropic_results(request: Json) -> list[str]:
    contents = (message["content"] for message in request["messages"])
    blocks = (block for content in contents if isinstance(content, list) for block in content)
    return [json.dumps(block["content"]) for block in blocks if block["type"] == "tool_result"]


def anthropic_events(step: int, call: Call | None) -> Iterator[Json]:
    block: Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": FAREWELL}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{step}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{step}", "role": "assistant", "model": "scripted", "content": []}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    yield {"type": "message_start", "message": message | {"type": "message", "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": stop, "usage": usage}
    yield {"type": "message_stop"}


def openai_results(request: Json) -> list[str]:
    return [json.dumps(item["output"]) for item in request["input"] if "output" in item]


def openai_events(step: int, call: Call | None) -> Iterator[Json]:
    text = {"type": "output_text", "text": FAREWELL}
    item: Json = {"type": "message", "role": "assistant", "content": [text]}
    if call:
        item = {"type": "custom_tool_call", "call_id": f"call_{step}", "name": call[0]} | call[1]
    yield {"type": "response.created", "response": {"id": f"resp_{step}"}}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": f"resp_{step}"}}


APIS = {
    "/v1/messages": (anthropic_results, anthropic_events),
    "/v1/responses": (openai_results, openai_events),
}


class Handler(BaseHTTPRequestHandler):
    server: "Model"
    protocol_version = "HTTP/1.1"

    def log_message(self, format: str, *arguments: object) -> None:
        pass

    def answer(self, status: int, kind: str, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self) -> None:
        known = any(word in self.path for word in ("/models", "/hello"))
        # On 426 Codex goes from WebSocket to plain HTTP without retrying.
        status = 426 if self.headers["Upgrade"] else 200 if known else 404
        self.answer(status, "application/json", '{"models": []}')

    def do_HEAD(self) -> None:
        self.answer(200, "text/plain", "")

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.path == "/v1/oauth/token":
            return self.answer(200, "application/json", json.dumps(LOGIN))
        if not (api := APIS.get(self.path.partition("?")[0])):
            return self.answer(200, "application/json", "{}")
        request = json.loads(body)
        results = api[0](request)
        # A request with no tools is a side job, such as finding a title.
        has_tools = request.get("tools") or request.get("input", [{}])[0].get("tools")
        calls = self.server.script[len(results) :] if has_tools else []
        if len(results) > len(self.server.results):
            self.server.results = results
        self.server.keys.add(self.headers["X-Api-Key"] or self.headers["Authorization"].split()[-1])
        events = api[1](len(results), calls[0] if calls else None)
        lines = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        self.answer(200, "text/event-stream", "".join(lines))


class Model(ThreadingHTTPServer):
    """Asks for each call of `script` in turn, and keeps the `results` that it is sent."""

    def __init__(self, listener: socket.socket, tls: ssl.SSLContext) -> None:
        super().__init__(listener.getsockname(), Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = tls.wrap_socket(listener, server_side=True, do_handshake_on_connect=False)
        self.script: list[Call] = []
        self.results: list[str] = []
        self.keys: set[str] = set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
