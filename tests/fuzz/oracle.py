"""How a Python server reads a line. oracle.js has the format."""

import io
import json
import math
import re
import struct
import sys

sys.setrecursionlimit(10000)


def spell(value):
    if isinstance(value, str):
        return "<" + re.sub("[\ud800-\udfff]", "\ufffd", value).encode().hex() + ">"
    if isinstance(value, float):
        return "#" + struct.pack(">d", value if math.isfinite(value) else math.inf).hex()
    if isinstance(value, list):
        return "[" + "".join(map(spell, value)) + "]"
    if isinstance(value, dict):
        return "{" + "".join(sorted(spell(key) + spell(item) for key, item in value.items())) + "}"
    return json.dumps(value)[0]


def read(message):
    method = message.get("method")
    params = message["params"] if isinstance(message.get("params"), dict) else {}
    call = params if method == "tools/call" else {}
    cancelled = params.get("requestId") if method == "notifications/cancelled" else None
    parts = [None if method is None else message.get("id"), call.get("name"), call.get("arguments"), cancelled]
    return ("call" if call else "other") + "".join(map(spell, parts))


def read_bytes(data):
    """A text stream, as the Python SDK has on stdin, ends a line at CR too."""
    for line in io.TextIOWrapper(io.BytesIO(data), encoding="utf-8"):
        value = json.loads(line, parse_int=float)
        yield from map(read, value if isinstance(value, list) else [value])


for text in sys.stdin:
    try:
        print("".join(read_bytes(bytes.fromhex(text))), flush=True)
    except (ValueError, AttributeError) as error:
        print(type(error).__name__, flush=True)
