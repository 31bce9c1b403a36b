"""Flags that several commands share."""

import argparse
import itertools
import os
import shlex
import sys
from typing import TYPE_CHECKING, Any

from twoclocks.errors import BadInput
from twoclocks.masking import MARKER, mask

if TYPE_CHECKING:
    from twoclocks.providers.config import Endpoint

LIMITS = ("requests_per_minute", "tokens_per_minute", "requests_per_day", "tokens_per_day", "tokens_total")
_PATH_FLAGS = ("--cases", "--ledger")
_PROMPT_FLAGS = ("--prompt", "--system")
_WORD_FLAGS = (
    "--name",
    "--label",
    "--model",
    "--reuse",
    "--endpoint",
    "--endpoint-id",
    "--input",
    "--expected",
    "--derive",
    "--header",
)
"""Their values are no paths, even where a path is spelled the same."""


def endpoint_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("endpoint")
    address = group.add_mutually_exclusive_group()
    address.add_argument("--url", help="an OpenAI-style base URL, such as http://127.0.0.1:8080/v1")
    address.add_argument("--endpoint", metavar="NAME", help="a provider, such as groq, or a saved block")
    group.add_argument("--api-key-env", metavar="VAR", help="the environment variable that holds the key")
    group.add_argument("--endpoint-id", metavar="ID", help="a lasting name for an endpoint whose URL changes")
    group.add_argument("--timeout", metavar="TIME", help="the deadline of one call (default: 180s)")
    group.add_argument("--label", help="a word for these calls' charges in `twoclocks spend`")
    limits = parser.add_argument_group("limits (remembered for the endpoint and key; `unlimited` lifts one)")
    for name in LIMITS:
        limits.add_argument(f"--{name.replace('_', '-')}", metavar="N")


def endpoint_settings(args: argparse.Namespace, written: Any = None) -> Any:
    """The endpoint's address and key from the flags, over the one `written` in a file.

    A new address starts afresh, so that the file's key never goes to another host.
    """
    settings = {"url": args.url} if args.url is not None else args.endpoint or written
    flags = {"api_key_env": args.api_key_env, "id": args.endpoint_id}
    if not (given := {name: value for name, value in flags.items() if value is not None}):
        return settings
    if settings is None:
        raise BadInput("--api-key-env and --endpoint-id need an endpoint: give --url or --endpoint.")
    from twoclocks.providers.config import Endpoint
    from twoclocks.settings.validation import validated

    return validated(Endpoint, settings, "The endpoint").model_dump(exclude_unset=True) | given


def with_limits(args: argparse.Namespace, endpoint: "Endpoint") -> "Endpoint":
    """Apply the flags that hold for every endpoint of a command."""
    from twoclocks.providers.config import Endpoint
    from twoclocks.settings.numbers import whole_number
    from twoclocks.settings.validation import validated

    settings = endpoint.model_dump(exclude_unset=True)
    if limits := {name: whole_number(value) for name in LIMITS if (value := getattr(args, name)) is not None}:
        settings["limits"] = settings.get("limits", {}) | limits
    if args.timeout is not None:
        settings["timeout"] = args.timeout
    return validated(Endpoint, settings, "The endpoint's flags")


def endpoint_from(args: argparse.Namespace) -> "Endpoint | None":
    """For a command with no file. One that names a block is resolved by `blocks.endpoint.resolve`."""
    from twoclocks.providers.config import Endpoint
    from twoclocks.settings.validation import validated

    settings = endpoint_settings(args)
    return (
        None if settings is None else with_limits(args, validated(Endpoint, settings, "The endpoint's flags"))
    )


def same_command(*paths: str | None, without: tuple[str, ...] = ()) -> str:
    """This command again, with these paths made absolute so that it works from any folder.

    The flags in `without` are left out, with their values, for a caller that gives them anew.
    """
    moved = {path: absolute(path) for path in paths if path}
    words = ["twoclocks", sys.argv[1]]
    for before, word in itertools.pairwise(sys.argv[1:]):
        flag, equals, value = word.partition("=")
        if flag in without or before in without:
            continue
        if equals and flag in _PATH_FLAGS:
            words.append(f"{flag}={moved.get(value, value)}")
        elif equals and flag in _PROMPT_FLAGS:
            words.append(f"{flag}={_absolute_prompt(value)}")
        elif before in _PROMPT_FLAGS:
            words.append(_absolute_prompt(word))
        elif before in _WORD_FLAGS:
            words.append(word)
        elif word != "--json":
            words.append(moved.get(word, word))
    return " ".join(map(_shell_word, words))


def absolute(place: str) -> str:
    """A path or a URL, as it reads from any folder."""
    return place if "://" in place else os.path.abspath(os.path.expanduser(place))


def _absolute_prompt(prompt: str) -> str:
    from twoclocks.sweep.promptfiles import FILE_PREFIX, named_file

    path = named_file(prompt)
    return prompt if path is None else FILE_PREFIX + absolute(path)


def _shell_word(word: str) -> str:
    """The word quoted for a shell, with each secret in it read from its variable."""
    pieces = MARKER.split(mask(word))
    pieces[::2] = [shlex.quote(text) if text else "" for text in pieces[::2]]
    pieces[1::2] = [f'"${variable}"' for variable in pieces[1::2]]
    return "".join(pieces) or "''"
