"""An agent that lives through one of tau-bench's recorded episodes. Its user and tools say what they said then.

It prints the episode's published reward if the model's every turn was the recorded one, and else `strayed`.
"""

import http.client
import json
import os
import sys
from pathlib import Path
from urllib.parse import urlsplit

name = f"{json.load(sys.stdin)['id']}-{os.environ['TWOCLOCKS_REPEAT']}"
episode = json.loads(Path(sys.argv[1], name).read_text())
url, key = urlsplit(os.environ["OPENAI_BASE_URL"]), os.environ["OPENAI_API_KEY"]
connection, turns = http.client.HTTPConnection(url.netloc), []
for turn in episode["traj"]:
    if turn["role"] == "assistant":
        body = json.dumps({"model": "gpt-4o", "messages": turns, "user": name})
        connection.request("POST", f"{url.path}/chat/completions", body, {"authorization": f"Bearer {key}"})
        turn = json.load(connection.getresponse())["choices"][0]["message"]
    turns.append(turn)
print(int(episode["reward"]) if turns == episode["traj"] else "strayed")
