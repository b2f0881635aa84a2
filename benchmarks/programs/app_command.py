"""A command target, whose calls go through the proxy over one connection."""

import json
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import task

inputs, url = json.load(sys.stdin), urlsplit(task.base_url())
connection = HTTPConnection(url.netloc)
for step in range(inputs["calls"]):
    body = json.dumps(task.chat(f"{inputs['question']} {step}")).encode()
    connection.request("POST", f"{url.path.rstrip('/')}/chat/completions", body, {"content-type": "application/json"})
    answer = json.load(connection.getresponse())["choices"][0]["message"]["content"]
print(answer)
