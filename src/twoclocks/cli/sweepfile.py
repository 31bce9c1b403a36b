"""A sweep's settings from a file and flags, for every command that takes a sweep."""

import argparse
import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twoclocks.cli.options import endpoint_arguments, endpoint_settings, with_limits
from twoclocks.errors import BadInput
from twoclocks.sweep.options import OPTIONS, RunOptions, checked_options

if TYPE_CHECKING:
    from twoclocks.sweep.spec import SweepSpec

_CAPS = ("max_tokens", "max_completion_tokens")


def sweep_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SWEEP.yaml|CASES", help="a sweep file, or a file of cases")
    group = parser.add_argument_group("the sweep (these override a sweep file)")
    group.add_argument("--name", help="the same name resumes, a new one calls again (default: the file's)")
    group.add_argument("--model", action="append", help="a variant; repeat it, with the baseline first")
    group.add_argument("--scorer", help="exact (default), contains, number, choice, json, ranking or tests")
    group.add_argument("--cases", metavar="FILE", help="the cases, in place of the sweep file's")
    group.add_argument("--input", metavar="COLUMN", help="the column with the question")
    group.add_argument("--expected", metavar="COLUMN", help="the column with the right answer")
    group.add_argument("--derive", metavar="EXPRESSION", help="works out the right answer from the columns")
    group.add_argument("--expected-as", choices=("list", "text"), help="is ['a', 'b'] two answers, or one?")
    group.add_argument("--header", metavar="NAME,NAME", help="the columns of a file with no header row")
    group.add_argument("--encoding", help="the case file's, such as windows-1252 (default: UTF-8)")
    group.add_argument(
        "--quoting", choices=("true", "false"), help="false: a table's quotes are ordinary text"
    )
    group.add_argument("--prompt", metavar="TEMPLATE", help="text, or file://PATH (default: {{ input }})")
    group.add_argument("--system", metavar="TEMPLATE", help="a system message: text, or file://PATH")
    group.add_argument("--max-tokens", type=int, metavar="N", help="the output cap (default: 1024)")
    group.add_argument("--repeats", type=int, metavar="N", help="calls for each case and variant")
    group.add_argument("--limit", type=int, metavar="N", help="a seeded sample of this many cases")
    group.add_argument("--seed", type=int, metavar="N", help="the seed of the order and the sample")
    group.add_argument("--stop", choices=("at_end", "when_decided"), help="stop once the verdict is sure")
    group.add_argument(
        "--allow-unsandboxed",
        action="store_true",
        default=None,
        help="let `tests` run code as you, with no bubblewrap",
    )
    endpoint_arguments(parser)


def run_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("this run")
    for name, option in OPTIONS.items():
        if option.is_flag:
            default = getattr(RunOptions, name)
            about = option.about[0].lower() + option.about[1:] + (f" (default: {default})" if default else "")
            takes: dict[str, Any] = {"metavar": option.value} if option.value else {"action": "store_true"}
            group.add_argument(f"--{name.replace('_', '-')}", help=about, **takes)


def run_options(args: argparse.Namespace) -> RunOptions:
    return checked_options(_given(args, *OPTIONS), "The flags")


def read_sweep(args: argparse.Namespace) -> tuple["SweepSpec", Path]:
    """The sweep, and the folder that its paths are relative to."""
    from twoclocks.settings.validation import validated
    from twoclocks.settings.yamlfile import read_yaml
    from twoclocks.sweep.promptfiles import with_prompt_files
    from twoclocks.sweep.spec import SweepSpec, default_name

    source = Path(args.source).expanduser()
    file = read_yaml(source) if source.suffix.lower() in (".yaml", ".yml") else None
    if file is None and not (args.model and (args.url or args.endpoint)):
        raise BadInput(
            f"To run the cases in {source}, give --url (or --endpoint) and --model."
            if os.path.isfile(source)
            else f"There is no file {source}. Give a sweep file or a file of cases, not a sweep's name: "
            "`twoclocks summary NAME` prints the command that resumes an unfinished sweep."
        )
    data: dict[str, Any] = dict(file.data) if file else {"cases": str(source)}
    data.setdefault("name", default_name(source))
    data |= _given(args, "name", "scorer", "repeats", "limit", "seed", "stop")
    if args.prompt is not None:
        data.pop("messages", None)
    if args.model:
        if len(set(args.model)) < len(args.model):
            raise BadInput("A --model is given twice. To sample one model again, use --repeats.")
        data["variants"] = {model: {"model": model} for model in args.model}
    prompts = with_prompt_files(_given(args, "prompt", "system"), Path.cwd())
    root = source.parent.absolute() if file else Path.cwd()
    data = (
        with_prompt_files({key: value for key, value in data.items() if key not in prompts}, root) | prompts
    )
    if (endpoint := endpoint_settings(args, data.get("endpoint"))) is not None:
        data["endpoint"] = endpoint
    columns = _given(args, "input", "expected", "derive", "expected_as", "header", "encoding", "quoting")
    if args.cases is not None:
        columns["file"] = str(Path(args.cases).expanduser().absolute())
    if columns:
        written = data.get("cases", {})
        data["cases"] = (written if isinstance(written, dict) else {"file": written}) | columns
    spec = file.validate(SweepSpec, data, "The flags") if file else validated(SweepSpec, data, "The flags")
    if (args.url or args.endpoint or args.api_key_env or args.endpoint_id) and not spec.uses_its_endpoint:
        raise BadInput(
            f"The flags name an endpoint that nothing would use: each variant in {source} has its own, "
            "or is a function. Change the file, or give --model too."
        )
    if not args.model:
        spec.check_model_limits()
    spec = spec.with_endpoints(lambda endpoint: with_limits(args, endpoint))
    if args.allow_unsandboxed and spec.scorer.type == "tests":
        spec = spec.model_copy(update={"scorer": spec.scorer.model_copy(update={"allow_unsandboxed": True})})
    if args.max_tokens is not None:
        spec = _with_cap(spec, args.max_tokens)
    return spec, root


@contextlib.contextmanager
def users_output_to_stderr() -> Iterator[None]:
    """A sweep's own code may print, or start a program that does. Standard output is for the result."""
    if sys.__stdout__ is None or sys.__stderr__ is None:
        yield
        return
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.__stdout__.flush()
        os.dup2(kept, 1)
        os.close(kept)


def _with_cap(spec: "SweepSpec", max_tokens: int) -> "SweepSpec":
    def uncapped(params: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in params.items() if name not in _CAPS}

    variants = {
        name: v.model_copy(update={"params": uncapped(v.params)}) for name, v in spec.variants.items()
    }
    return spec.model_copy(
        update={"params": uncapped(spec.params) | {"max_tokens": max_tokens}, "variants": variants}
    )


def _given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}
