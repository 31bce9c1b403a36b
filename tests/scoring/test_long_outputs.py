"""A long output is read only where it matters, and scores as it would if all of it were read."""

import random

import regex

from twoclocks.scoring import contains, matching

BITS = [*"aABI127_#+ ,.-)(/e\n\t\x1c\0北\u0301", "  ", "000", "answer: ", "I choose ", ". "]


def texts():
    rng = random.Random(0)
    for _ in range(300):
        bits = rng.sample(BITS, rng.randint(3, len(BITS)))
        yield "".join(rng.choices(bits, k=1200)), "".join(rng.choices(bits, k=rng.randint(1, 4)))


def test_contains():
    found = [
        (contains._holds_whole(t, w, piece), contains._marked(w, piece) in contains._marked(t, piece))
        for t, w in texts()
        for piece in (contains._PIECE, contains._STRICT_PIECE)
    ]
    assert set(found) == {(True, True), (False, False)}


def test_every_kind_of_space_is_folded():
    spaces = "".join(regex.findall(r"\p{Zs}", "".join(map(chr, range(0x10000)))))
    assert matching.fold(f"a{spaces}b") == f"a{' ' * len(spaces)}b"
