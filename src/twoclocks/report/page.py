"""The shell of a one-file page: its style, its escaping, and a policy that lets nothing else load or run."""

import base64
import hashlib
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import jinja2

from twoclocks.durations import format_duration, format_time
from twoclocks.text import count, printable


def render_page(source: str, *, script: str = "", **context: Any) -> Iterator[str]:
    """The page, piece by piece. `source` is a template that extends `page.html` and fills `main`.

    Values are escaped. The policy refuses `style` attributes, so plots use classes and SVG attributes.
    """
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"number": "{:,}".format, "share": _share, "counted": count}
    environment.filters |= {"duration": format_duration, "time": format_time}
    style = asset("page.css")
    policy = (
        f"default-src 'none'; base-uri 'none'; form-action 'none'; "
        f"style-src {_digest(style)}; script-src {_digest(script)}"
    )
    return environment.from_string(source).generate(style=style, script=script, policy=policy, **context)


def asset(name: str) -> str:
    return (files("twoclocks.report") / "assets" / name).read_text(encoding="utf-8")


def _share(fraction: float) -> str:
    """An SVG length as a share of the plot, so that plots stretch and their text does not."""
    return f"{fraction:.3%}"


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
