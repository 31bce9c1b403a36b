"""One pass over a log of any size, keeping the lines around its likely failure.

Only a line feed ends a line, as for `grep -n`. Nothing leaves this module unscrubbed.
"""

import codecs
import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from twoclocks.errors import BadInput
from twoclocks.scrub import (
    KEY_BLOCK_CHARS,
    scrub_text,
    without_addresses,
    without_colour,
    without_private_keys,
)
from twoclocks.triage import failure_lines
from twoclocks.triage.extract import Extract, LogLine

BLOCK_BYTES = 1 << 20
KEPT_LINES = 1000
LINE_CHARS = 400

_TEMPLATES, _BEFORE, _AFTER, _TAIL = 150, 8, 16, 200
# A long line is cut to a window before it is scrubbed. A cut may part a secret from what identifies it,
# so the text beside each cut is dropped afterwards.
_WINDOW, _CUT, _MARGIN = 4000, "\ue000", 256
_PART_OF_A_WORD = re.compile(r"[\w+/=.%~-]*", re.A)


@dataclass(slots=True)
class _FailureGroup:
    """The lines of one template: how many there are, and the numbers of the first and last two."""

    grade: int
    step: int
    count: int = 0
    numbers: list[int] = field(default_factory=list)


def read_log(stream: BinaryIO, name: str) -> Extract:
    """`name` is for messages."""
    failures: dict[tuple[int, str], _FailureGroup] = {}
    kept: dict[int, LogLine] = {}
    scores: dict[int, float] = {}
    total, starts = 0, [0]
    for block in _blocks(stream, name):
        lines, first = failure_lines.column(block), total + 1
        total += len(block)
        starts = [starts[-1], *(failure_lines.step_starts(lines) + first).tolist()]
        for index, grade, template in failure_lines.failures(lines):
            step = starts[bisect_right(starts, first + index) - 1]
            if (failure := failures.get((step, template))) is None:
                failure = failures[step, template] = _FailureGroup(grade, step)
            failure.count += 1
            failure.numbers.append(first + index)
            del failure.numbers[2:-2]
        weights = _weights(failures)
        failures = {key: failures[key] for key in weights}
        scores = _scores([(failures[key], weight) for key, weight in weights.items()], total)
        scores.setdefault(starts[-1], 0)
        kept = {number: line for number, line in kept.items() if number in scores}
        for number in scores:
            if first <= number <= total:
                step = starts[bisect_right(starts, number) - 1]
                kept[number] = LogLine(number, step, lines[number - first].as_py())
    worded = (line for line in kept.values() if line.text.strip())
    best = sorted(worded, key=lambda line: -scores[line.number])[:KEPT_LINES]
    if not best:
        raise BadInput(f"{name} is empty. If it comes from a pipe, add 2>&1 so that errors are in it too.")
    return Extract(_scrubbed(best), total)


def _weights(failures: dict[tuple[int, str], _FailureGroup]) -> dict[tuple[int, str], float]:
    """The weightiest templates. A failure ends a run, so late ones count; so do the first of a step, which
    often cause the rest. A line that is printed again and again is more likely noise."""
    order = sorted(failures.items(), key=lambda item: item[1].numbers[-1])
    weights, later, earlier = {}, Counter(failure.grade for _, failure in order), Counter[tuple[int, int]]()
    repeats = Counter[str]()
    for (_, template), failure in order:
        repeats[template] += failure.count
    for key, failure in order:
        later[failure.grade] -= 1
        place = max(1 / (1 + later[failure.grade] / 8), 0.8 / (1 + earlier[failure.step, failure.grade] / 3))
        earlier[failure.step, failure.grade] += 1
        weights[key] = 2 + 0.8 * failure.grade + place - min(0.4 * math.log10(repeats[key[1]]), 1.2)
    steps = {step: age for age, step in enumerate(sorted({step for step, _ in weights}, reverse=True))}
    weights = {key: weight - 0.2 * min(steps[key[0]], 4) for key, weight in weights.items()}
    return {key: weights[key] for key in sorted(weights, key=weights.__getitem__, reverse=True)[:_TEMPLATES]}


def _scores(failures: list[tuple[_FailureGroup, float]], total: int) -> dict[int, float]:
    """A line is worth as much as the best failure near it, less with distance. The end counts as one."""
    worth = [(total - back, 2.2 - 0.04 * back + (back < 3)) for back in range(_TAIL)]
    for failure, weight in failures:
        worth.append((failure.step, weight - 0.5))
        for number in failure.numbers:
            own = weight - 0.25 * (number not in (failure.numbers[0], failure.numbers[-1]))
            worth.append((number, own))
            worth += ((number - away, own - 0.6 - 0.15 * away) for away in range(1, _BEFORE + 1))
            worth += ((number + away, own - 0.5 - 0.09 * away) for away in range(1, _AFTER + 1))
    return {number: score for number, score in sorted(worth) if 0 < number <= total}


def _blocks(stream: BinaryIO, name: str) -> Iterator[list[str]]:
    """Whole lines, a block at a time, with no colour code or private key, and none much over `_WINDOW`."""
    decoder, rest, started = codecs.getincrementaldecoder("utf-8-sig")("replace"), "", False
    while data := stream.read(BLOCK_BYTES):
        text = rest + decoder.decode(data)
        if not started and text.count("\ufffd") > len(text) * 0.3:
            raise BadInput(
                f"{name} is not UTF-8 text. Unpack it if it is compressed, or convert it with iconv."
            )
        started = True
        key = text.rfind("BEGIN", -KEY_BLOCK_CHARS)
        end = text.rfind("\n", 0, key if key >= 0 else None) + 1
        rest = text[end:]
        if end:
            yield _lines(text[: end - 1])
        if len(rest) > BLOCK_BYTES + KEY_BLOCK_CHARS:
            line = _plain(rest[:-KEY_BLOCK_CHARS])
            window = _around(line, failure_lines.focus([line[:-_WINDOW]])[0])
            rest = f"{window} {_CUT} {rest[-2 * KEY_BLOCK_CHARS :]}"
    if rest := rest + decoder.decode(b"", final=True):
        yield _lines(rest.removesuffix("\n"))


def _plain(text: str) -> str:
    return without_private_keys(without_colour(text)).replace("\r\n", "\n").replace("\r", " ")


def _lines(text: str) -> list[str]:
    lines = _plain(text + "\n").split("\n")[:-1]
    long = [index for index, line in enumerate(lines) if len(line) > _WINDOW]
    for index, place in zip(long, failure_lines.focus([lines[index] for index in long]), strict=True):
        lines[index] = _around(lines[index], place)
    return lines


def _around(line: str, place: int, width: int = _WINDOW, cut: str = _CUT) -> str:
    start = max(0, min(place - width * 2 // 5, len(line) - width))
    return f"{cut} " * (start > 0) + line[start : start + width] + f" {cut}" * (start + width < len(line))


def _scrubbed(lines: list[LogLine]) -> list[LogLine]:
    in_order = sorted(lines)
    scrubbed = without_addresses(scrub_text("\n".join(line.text for line in in_order))).split("\n")
    texts = [_without_margins(text).rstrip() for text in scrubbed]
    short = {
        line.number: _around(text, place, LINE_CHARS, "…")
        for line, text, place in zip(in_order, texts, failure_lines.focus(texts), strict=True)
    }
    return [line._replace(text=short[line.number]) for line in lines]


def _without_margins(text: str) -> str:
    def trimmed(piece: str) -> str:
        return _PART_OF_A_WORD.sub("", piece[_MARGIN:], count=1)

    pieces = text.split(_CUT)
    pieces[1:] = map(trimmed, pieces[1:])
    pieces[:-1] = (trimmed(piece[::-1])[::-1] for piece in pieces[:-1])
    return "…".join(pieces)
