"""The floor check: does an answer quote lines that it was really sent? A pure function."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from twoclocks.scrub import MASK
from twoclocks.text import excerpt
from twoclocks.triage.jsonform import as_lines

MIN_QUOTE_CHARS = 8


class FloorLabel(StrEnum):
    """What the floor check makes of an answer."""

    SHOWN = "shown"
    INFERRED = "inferred"
    NO_CITATION = "no_citation"
    FLOOR_FAILURE = "floor_failure"


@dataclass(frozen=True)
class Finding:
    """An answer's label, and why. `quoted` holds each whole line that it quotes truly and tellingly."""

    label: FloorLabel
    reason: str
    quoted: dict[int, str] = field(default_factory=dict)


class _Untrue(Exception):
    """A citation or quote that the lines sent do not bear out."""


_CITATION = re.compile(
    r"(?<![^\W_])(?<![#/])(?!L[1-4][ -][Cc]ache)L(\d+)(?:[-\u2013]L?(\d+))?(?![^\W_])", re.A
)
_LEAD = re.compile(r"(?:[\s:,*_)\]|>\u2013\u2014-]|says|shows|reads|states|contains|reports|prints)*")
_QUOTE_BELOW = re.compile(r"(L\d+\**:\**)[ \r]*\n\s*(?:```\w*\r?\n *(?! |L\d)|(?=[\"“]|`[^`]))")
_OPENING = re.compile(r"(?:[\W\d_]|line|evidence|citation|quote)*", re.I)
_MARKS = {'"': '"', "`": "`", "'": "'", "“": "”"}
_QUOTED = re.compile(r'"([^"]*)"|“([^“”]*)”')
_STOCK_WORDS = re.compile(
    rf"{re.escape(MASK)}|\b(?:errors?|err|fail\w*|fatal|warn\w*|info|debug)\b|[\W_]", re.I
)
_BASIS = re.compile(
    r"\b(?:shown(?:\W+(?:or\W+)?| if .{1,60} else )inferred|(not (?:\w+ )?shown|inferred)|(shown))\b", re.I
)
_STATED_BASIS = re.compile(rf"\b(?:basis|cause)\W*:\W*{_BASIS.pattern}", re.I)


def check_floor(answer: str, sent: Mapping[int, str], total: int) -> Finding:
    """`sent` gives the lines that the model saw, by number, of a log that has `total` lines."""
    try:
        answer = as_lines(answer)
    except ValueError:
        return Finding(FloorLabel.NO_CITATION, "its JSON cannot be read")
    cited: set[int] = set()
    quotes: list[tuple[int, str]] = []
    prose, loose = [], []
    try:
        for line in _QUOTE_BELOW.sub(r"\1 ", answer).split("\n"):
            numbers, found, rest = _read(_squeezed(line), sent, total)
            cited.update(numbers)
            quotes += found
            # The cause may speak of one line in the words of another. Elsewhere a quote is of those beside it.
            beside = [] if re.match(r"\W*cause", line, re.I) else numbers
            loose += [(_squeezed(straight or curly), beside) for straight, curly in _QUOTED.findall(rest)]
            prose.append(rest)
        for quote, beside in loose if cited else []:
            holders = _holders(quote, beside or sorted(cited), sent)
            if not holders and not _BASIS.fullmatch(quote):
                raise _Untrue(f'"{excerpt(quote, 80)}" is on no line cited for it')
            quotes += [(number, quote) for number in holders[:1]]
    except _Untrue as untrue:
        return Finding(FloorLabel.FLOOR_FAILURE, str(untrue))
    quoted = {number: sent[number] for number, quote in sorted(quotes) if _telling(quote, sent[number])}
    if not quoted:
        return Finding(
            FloorLabel.NO_CITATION, "it quotes too little to check" if cited else "it cites no line"
        )
    said = "\n".join(prose)
    bases = [basis for basis in _STATED_BASIS.findall(said) or _BASIS.findall(said) if any(basis)]
    if not bases:
        return Finding(FloorLabel.NO_CITATION, "it does not say whether the cause is shown or inferred")
    label = FloorLabel.INFERRED if any(inferred for inferred, _ in bases) else FloorLabel.SHOWN
    return Finding(label, f"true quotes from {', '.join(f'L{number}' for number in quoted)}", quoted)


def _read(line: str, sent: Mapping[int, str], total: int) -> tuple[list[int], list[tuple[int, str]], str]:
    """One line of an answer: the numbers it cites, the true quotes that follow them, and what is left."""
    numbers: list[int] = []
    quotes, rest, position = [], "", 0
    while citation := _CITATION.search(line, position):
        first, last = (_number(digits, sent, total) for digits in (citation[1], citation[2] or citation[1]))
        span = [first] if first == last else [first, last, *(n for n in sent if first < n < last)]
        numbers += span
        rest += line[position : citation.start()]
        lead = _LEAD.match(line, citation.end())
        assert lead
        position, opens_line = lead.end(), _OPENING.fullmatch(rest)
        if line[position : position + 1] in _MARKS and not rest.count('"') % 2:
            number, quote, position = _quote(line, position, span, sent)
            quotes.append((number, quote))
            if line[position:].count(line[position - 1]) % 2 and line[position - 1] != "'":
                raise _Untrue(f"the quote runs past what is on L{number}")
        elif ":" in lead[0] and (copy := line[citation.end() :].partition(":")[2].strip(" *")):
            # `L12: text` is how lines were sent, so at the start of a line it claims to be a copy.
            if holders := _holders(copy.rstrip('"`'), span, sent):
                quotes.append((holders[0], copy.rstrip('"`')))
                position = len(line)
            elif opens_line and not _QUOTED.search(copy):
                raise _Untrue(f'"{excerpt(copy, 80)}" is not on L{first}')
    return numbers, quotes, f"{rest} {line[position:]}"


def _number(digits: str, sent: Mapping[int, str], total: int) -> int:
    if len(digits) > 18 or not 1 <= int(digits) <= total:
        raise _Untrue(f"there is no L{excerpt(digits, 20)}: the log ends at L{total}")
    if int(digits) not in sent:
        raise _Untrue(f"L{digits} was not among the lines sent")
    return int(digits)


def _quote(line: str, start: int, span: list[int], sent: Mapping[int, str]) -> tuple[int, str, int]:
    """The longest true quote that opens at `start`, since a log line may hold quotation marks itself."""
    closing = re.compile(rf"{_MARKS[line[start]]}(?!\w)")
    reach = start + 2 * max(len(sent[number]) for number in span) + 40
    ends = [mark.start() for mark in closing.finditer(line, start + 1, reach)]
    for end in reversed(ends or [len(line)]):
        if holders := _holders(line[start + 1 : end], span, sent):
            return holders[0], line[start + 1 : end], min(end + 1, len(line))
    raise _Untrue(f"{excerpt(line[start : ends[-1] + 1] if ends else line[start:], 80)} is not on L{span[0]}")


def _holders(quote: str, span: list[int], sent: Mapping[int, str]) -> list[int]:
    return [number for number in span if _on(quote, _squeezed(sent[number]))]


def _on(quote: str, line: str) -> bool:
    """Spacing, escaped quotation marks and punctuation at the quote's ends may differ. Nothing else may."""
    quote = quote.strip(" .,…`")
    return quote in line or quote.replace('\\"', '"') in line


def _telling(quote: str, line: str) -> bool:
    """Words such as `error` are on any failing line, and a few letters are on any line."""
    letters = len(_STOCK_WORDS.sub("", quote))
    return letters >= MIN_QUOTE_CHARS or (letters >= 4 and _on(_squeezed(line), quote))


def _squeezed(text: str) -> str:
    return " ".join(text.split())
