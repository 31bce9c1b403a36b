"""`twoclocks token`: make, list and revoke the tokens of workers."""

import argparse

from twoclocks.cli import output
from twoclocks.control.running import secret_file
from twoclocks.durations import format_time
from twoclocks.errors import BadInput, Exit


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "name",
        nargs="?",
        metavar="NAME",
        help="for the new token, such as its machine's; default: a random one",
    )
    add("--list", action="store_true", help="show each token's name and age")
    add("--revoke", metavar="NAME", help="end this token, and stop its runs")


def run(args: argparse.Namespace) -> int:
    from twoclocks.control import tokens

    if not secret_file().exists():
        raise BadInput(
            "Tokens are kept by the control plane. Run this where `twoclocks up` runs, with its TWOCLOCKS_HOME."
        )
    if args.list:
        found = tokens.list_tokens()
        lines = [f"{token['name']:<20} made {format_time(token['created'])}" for token in found]
        output.emit_result(args.json, {"tokens": found}, "\n".join(lines) or "There is no token.")
    elif args.revoke is not None:
        tokens.revoke(args.revoke)
        output.emit_result(args.json, {"revoked": args.revoke}, f"Revoked {args.revoke}. Its runs stop now.")
    else:
        token = tokens.make_token(args.name)
        output.say("Give it to a worker in TWOCLOCKS_SECRET. It is not shown again.")
        output.emit_result(args.json, {"name": token.partition(":")[0], "token": token}, token)
    return Exit.DONE
