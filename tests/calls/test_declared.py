from twoclocks.calls.declared import declare_limits
from twoclocks.providers.config import Endpoint


def test_a_blocks_limit_gives_way_to_the_one_that_it_replaced_and_lifts_no_other():
    def declared(own=None, block=None):
        named = {} if block is None else {"block": "b", "block_limits": block}
        declare_limits(settings, Endpoint(url="http://127.0.0.1:1", limits=own or {}, **named))
        return settings["limits"][""]

    settings, flag = {"limits": {}}, {"tokens_per_day": 100}
    assert declared(flag) == declared(block={}) == flag
    both = {"tokens_per_day": 500, "requests_per_day": 5}
    assert declared(block=both) == declared(block=both) == declared() == both
    assert declared(block={}) == flag
    declared(block=both)
    declared({"requests_per_day": 7})
    assert declared(block={}) == flag | {"requests_per_day": 7}
