"""A long output is read only where it matters, and scores as it would if all of it were read."""

import random

import pytest
import regex

from twoclocks.scoring import choice, matching, number

BITS = [*"aABI127 ,.-)(/e\n\t\x1c\0北\u0301", "  ", "000", "answer: ", "I choose ", ". "]


def texts():
    rng = random.Random(0)
    for _ in range(300):
        bits = rng.sample(BITS, rng.randint(3, len(BITS)))
        yield "".join(rng.choices(bits, k=1200)), "".join(rng.choices(bits, k=rng.randint(1, 4)))


def test_contains():
    found = [(matching._holds_whole(t, w), matching._marked(w) in matching._marked(t)) for t, w in texts()]
    assert set(found) == {(True, True), (False, False)}


@pytest.mark.parametrize(("pattern", "barrier"), [(number._NUMBER, " "), (choice._MARKED, ".")])
def test_reading_from_the_end(pattern, barrier):
    for text, _ in texts():
        spans = [found.span() for found in matching.last_first(pattern, text, barrier)]
        assert spans[::-1] == [found.span() for found in pattern.finditer(text)]


def test_every_kind_of_space_is_folded():
    spaces = "".join(regex.findall(r"\p{Zs}", "".join(map(chr, range(0x10000)))))
    assert matching.fold(f"a{spaces}b") == f"a{' ' * len(spaces)}b"
