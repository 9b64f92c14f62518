import json


def call(name: str, arguments: object, number: object = 1) -> str:
    params = {"name": name, "arguments": arguments}
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params})


SEEDS = [
    call("read", {"path": "a/../b"}) + '\n<{"id":1.0,"result":{"content":[{"text":"hi\\n"}]}}\n',
    call("mail", {"to": ["a@example.com", "B <b@example.org>"], "password": "secret"}, "a") + "\n",
    f'[{call("shell", None)}, {call("fetch", {"url": "https://example.com/a"}, 2)}, 3]\n',
    '{"id":1,"method":"tools/list"}\n<{"id":1,"result":{"tools":[{"name":"shell"},{"name":"a"}]}}',
    call("a", {}) + '\n{"method":"notifications/cancelled","params":{"requestId":1}}\n',
    call("a", {}) + '\n<[{"id":1,"error":{"message":"no"}}]\n',
    '{"id":0,"result":{"roots":[{"uri":"file:///home/m%65"}]}}\n'
    + call("read", {"path": ".ssh/a"}),
    '/work\0\0{"tool_name": "db", "tool_input": {"sql": {"query": "DROP TABLE a"}}, "cwd": "/"}',
    '{"\\u0069d": 1e2, "Method": "Tools/Call ", "a\\"": [{"b": "\\\\"}], "c": 9999999999999999999}',
    '{"": 1, "\\n": "an escaped key once passed for any key that it starts with"}',
]
WORDS = (
    '"id": "method": "params": "name": "arguments": "result": "error": "isError":true "task":{}'
    ' "_meta": "tools/call" null {} [] \\u0000 \\ud83d\\ude00 \u017f \u212a ~/ ../ file:// 1e999'
).split()
RUNS = 4000
