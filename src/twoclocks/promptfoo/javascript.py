"""JavaScript's regular expressions, and its simplest tests of `output`, as checks. They are read, never run."""

import re
from typing import Any

from twoclocks.promptfoo.findings import NotConvertible

Check = dict[str, Any]

_SPACES = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_CLASSES = {r"\s": _SPACES, r"\d": "0-9", r"\w": "A-Za-z0-9_"}
_OUTSIDE_A_CLASS = {
    **{escape: f"[{members}]" for escape, members in _CLASSES.items()},
    **{escape.upper(): f"[^{members}]" for escape, members in _CLASSES.items()},
    ".": r"[^\n\r\u2028\u2029]",
    "$": r"\Z",
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
    "{": r"\{",
}
_TOKEN = re.compile(
    r"\[(?:[^\]\\]|\\.)*+\]|\\.|\{\d+(?:,\d*)?\}\+?|[*+?]\+|\(\?<?[:=!]|\(\?<|\(\?|.", re.DOTALL
)
_IN_A_CLASS = re.compile(r"(?P<before>-?)(?P<class>\\[sdw])(?P<after>-?)|\\.|\[", re.DOTALL)
_UNLIKE_PYTHON = re.compile(r"\\[ac-eg-mo-qyzAC-RT-VX-Z]|\(\?|[*+?{].*\+|\[\^?\]")

_ATOM = re.compile(
    r"""\s*(?:
        output(?:\.split\((?P<split>'\ '|"\ "|/\\s\+/)\))?\.length\s*(?P<sign>[<>]=?|===?)\s*(?P<count>\d{1,9})
        |(?P<negated>!?)(?:
            output(?P<lower>\.toLowerCase\(\))?\.includes\((?P<text>'[^'\\]+'|"[^"\\]+")\)
            |/(?P<pattern>(?:[^/\\\n]|\\.)++)/(?P<any_case>i?)\.test\(output\)
        )
    )\s*(?P<joint>&&|\|\||;?\s*\Z)""",
    re.VERBOSE,
)


def pattern_check(pattern: str, any_case: bool = False) -> Check:
    """In JavaScript `$` is only the very end, and `\\d`, `\\w` and `\\b` know only ASCII."""
    translated = "".join(map(_translated, _TOKEN.findall(pattern)))
    return {"type": "regex", "pattern": ("(?i)" if any_case else "") + translated, "value": []}


def _translated(token: str) -> str:
    if token in _OUTSIDE_A_CLASS:
        return _OUTSIDE_A_CLASS[token]
    if _UNLIKE_PYTHON.fullmatch(token):
        raise NotConvertible(f"a regex has `{token}`, which JavaScript reads in its own way or refuses")
    if not (token.startswith("[") and len(token) > 1):
        return token
    return "[" + _IN_A_CLASS.sub(_translated_member, token[1:-1]) + "]"


def _translated_member(found: re.Match[str]) -> str:
    if found["class"]:  # A hyphen beside a class is no range.
        return (
            ("\\-" if found["before"] else "") + _CLASSES[found["class"]] + ("\\-" if found["after"] else "")
        )
    if _UNLIKE_PYTHON.fullmatch(found[0]):
        return _translated(found[0])
    return {"[": r"\[", r"\b": r"\x08"}.get(found[0], found[0])


def expression_checks(code: str) -> tuple[list[Check], bool]:
    """The checks of an expression that joins simple tests by `&&` or by `||`, and whether one is enough."""
    checks: list[Check] = []
    joints: set[str] = set()
    position = 0
    while atom := _ATOM.match(code, position):
        checks.append(_atom_check(atom))
        if atom["joint"] not in ("&&", "||"):
            if len(joints) < 2:
                return checks, "||" in joints
            break
        joints.add(atom["joint"])
        position = atom.end()
    raise NotConvertible("`javascript` is code, which is not run")


def _atom_check(atom: re.Match[str]) -> Check:
    if atom["sign"]:
        return _count_check(atom["sign"], int(atom["count"]), atom["split"])
    negated = {"negate": True} if atom["negated"] else {}
    if atom["pattern"]:
        return pattern_check(atom["pattern"], bool(atom["any_case"])) | negated
    text = atom["text"][1:-1]
    if atom["lower"] and text != text.lower():
        raise NotConvertible("`javascript` looks for capitals in lower-case text")
    return {
        "type": "contains",
        "value": text,
        "literal": True,
        "case_sensitive": not atom["lower"],
        **negated,
    }


def _count_check(sign: str, count: int, split: str | None) -> Check:
    least = {">": count + 1, ">=": count, "<": 0, "<=": 0}.get(sign, count)
    most = {"<": count - 1, ">": None, ">=": None}.get(sign, count)
    if not split:
        return {"type": "length", "unit": "utf16", "min": least, **({} if most is None else {"max": most})}
    gap, piece = (f"[{_SPACES}]++", f"[^{_SPACES}]*+") if split.startswith("/") else (" ", "[^ ]*+")
    if most is not None and most < 1:
        raise NotConvertible("`javascript` asks for less than one piece of the output")
    gaps = f"{max(least - 1, 0)},{'' if most is None else most - 1}"
    return {"type": "regex", "pattern": rf"\A{piece}(?:{gap}{piece}){{{gaps}}}\Z", "value": []}
