"""The shell of a page: its style, its escaping, and a policy that lets nothing else load or run."""

import base64
import functools
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup
from pydantic import TypeAdapter

from twoclocks.durations import format_duration, format_time
from twoclocks.text import count, printable

_to_json = TypeAdapter[Any](Any).dump_json
"""Several times as quick as `json.dumps`, which counts on a page of many cases."""


@dataclass(frozen=True)
class Served:
    """Marks a page as one of `twoclocks view`, whose paths start with `root`. One with a `version` is kept live."""

    root: str
    version: str = ""


def render_page(
    source: str, *, script: str = "", served: Served | None = None, **context: Any
) -> Iterator[str]:
    """The page, piece by piece. `source` is a template that extends `page.html` and fills `main`.

    Values are escaped. The policy refuses `style` attributes, so plots use classes and SVG attributes.
    """
    style, reaches = asset("page.css"), "'self'" if served else "'none'"
    policy = (
        f"default-src 'none'; base-uri 'none'; form-action {reaches}; connect-src {reaches}; "
        f"style-src {_digest(style)}; script-src {_digest(script)}"
    )
    return _template(source).generate(style=style, script=script, policy=policy, served=served, **context)


@functools.cache
def _template(source: str) -> jinja2.Template:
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
    environment.filters["script_json"] = _script_json
    return environment.from_string(source)


def asset(name: str) -> str:
    return (files("twoclocks.report") / "assets" / name).read_text(encoding="utf-8")


def _script_json(value: Any) -> Markup:
    """JSON that cannot end its script element."""
    return Markup(_to_json(value).decode().replace("<", "\\u003c"))


def _share(fraction: float) -> str:
    """An SVG length as a share of the plot, so that plots stretch and their text does not."""
    return f"{fraction:.3%}"


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
