"""`case_by_case.py URL FILE`: sends a file's requests to Ollama, one at a time, in the file's order."""

import json
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import task

replies = []
for request in json.loads(Path(sys.argv[2]).read_bytes()):
    body = json.dumps(request).encode()
    with urlopen(Request(f"{sys.argv[1]}/api/chat", body, {"content-type": "application/json"})) as response:
        replies.append(json.loads(response.readlines()[-1]))
task.report(sum(reply["done"] for reply in replies))
