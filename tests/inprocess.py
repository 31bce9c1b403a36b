"""A reading command run in the test's own process, which saves importing pandas for each."""

import io
import sys
from unittest import mock

from commands import Finished
from twoclocks import cli
from twoclocks.cli import output


def twoclocks(*words, status=0, stdin=None):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8") for _ in range(2))
    streams = {"__stdout__": out, "__stderr__": err, "stdin": stdin or io.StringIO()}
    with (
        mock.patch.multiple(sys, argv=["twoclocks", *map(str, words)], **streams),
        mock.patch.object(output, "_json_emitted", False),
        mock.patch.object(cli, "collect_rarely"),
        mock.patch.object(cli, "leave") as leave,
    ):
        cli.main()
    done = Finished(leave.call_args.args[0], *(stream.buffer.getvalue().decode() for stream in (out, err)))
    assert status in (None, done.status), done
    return done
