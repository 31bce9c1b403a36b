#!/usr/bin/env bash
# As run_inspect.sh, for an agent on the OpenAI SDK, through Inspect's agent bridge.
set -eu
here=$(dirname "$(realpath "$0")"); mkdir -p "$4"; cp "$here/../agents/on_openai.py" "$4"
cat > "$4/task.py" <<'PY'
import os
from inspect_ai import Task, task
from inspect_ai.agent import agent, agent_bridge
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import match
from on_openai import awaiting
@agent
def bridged():
    async def execute(state):
        async with agent_bridge(state) as bridge:
            await awaiting({"input": state.messages[-1].text})
            return bridge.state
    return execute
@task
def arith():
    cases = json_dataset(os.environ["CASES"], FieldSpec(target="expected"))
    return Task(dataset=cases, solver=bridged(), scorer=match("exact"))
PY
AGENT_MODEL=inspect OPENAI_API_KEY=none OPENAI_BASE_URL=$1 exec "$here/run_inspect.sh" "$@"
