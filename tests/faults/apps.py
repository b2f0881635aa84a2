"""An app that makes one model call with the standard library, and so starts quickly."""

from commandline import write


def write_app(url, system="Say it back."):
    source = f"""
        import json, urllib.request

        def app(q):
            messages = [dict(role="system", content={system!r}), dict(role="user", content=q)]
            body = json.dumps(dict(model="scripted", messages=messages)).encode()
            request = urllib.request.Request("{url}/v1/chat/completions", body, {{"Content-Type": "application/json"}})
            return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
    """
    write({"app.py": source})
