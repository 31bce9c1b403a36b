"""Text from users and models, made safe to store and to show."""

import re

_CONTROL = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def storable(text: str) -> str:
    """Spell out lone surrogates, which UTF-8 cannot hold."""
    return text.encode("utf-8", "backslashreplace").decode()


def printable(text: str) -> str:
    """Spell out what a terminal would obey or an XML parser refuse. Tabs and line feeds stay."""
    return text if text.isprintable() else _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def excerpt(text: str, width: int = 200) -> str:
    """One printable line of at most `width` characters."""
    line = printable(" ".join(text[: width * 4].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def short_name(name: str, width: int) -> str:
    """As `excerpt`, but it keeps the end too, which is often all that tells two names apart."""
    if len(line := printable(" ".join(name.split()))) <= width:
        return line
    return f"{line[: (width - 1) // 2]}…{line[-(width // 2) :]}"


def letters(name: str) -> str:
    """A name without its case, spaces and punctuation: `MMLU-Pro` and `mmlu_pro` are the same."""
    return "".join(filter(str.isalnum, name.lower()))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(rate: float | None) -> str:
    """A rate as a percentage. Only all or none reads as 100% or 0%."""
    if rate is None:
        return "-"
    return f"{min(max(rate, 0.001), 0.999) if 0 < rate < 1 else rate:.1%}"


def span(ends: list[float] | None) -> str:
    """An interval of rates."""
    return f"{percent(ends[0])} to {percent(ends[1])}" if ends else "-"
