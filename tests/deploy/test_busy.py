from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx


def test_writes_that_meet_in_sqlite_are_not_refused(plane):
    """The UI does not repeat a request, so a refused one is a click on Run that does nothing."""
    url = f"{plane.url}/api/deployments/{plane.deployment('sweep')['id']}/create_flow_run"
    never = {"type": "CANCELLED"}
    client = httpx.Client(auth=tuple(plane.secret.split(":")), timeout=120, trust_env=False)
    with client, ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: client.post(url, json={"name": "busy", "state": never}), range(24)))
    assert Counter(reply.status_code for reply in replies) == {201: 24}
    assert len(plane.runs("busy")) == 24
