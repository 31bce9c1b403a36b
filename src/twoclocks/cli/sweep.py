"""`twoclocks sweep`: start or resume."""

import argparse

from twoclocks import PROCESS_START
from twoclocks.cli.options import same_command
from twoclocks.cli.output import say
from twoclocks.cli.session import command_session
from twoclocks.cli.summary import check_report_arguments, report, report_arguments
from twoclocks.cli.sweepfile import (
    read_sweep,
    run_arguments,
    run_options,
    sweep_arguments,
    users_output_to_stderr,
)
from twoclocks.errors import Exit


def arguments(parser: argparse.ArgumentParser) -> None:
    sweep_arguments(parser)
    run_arguments(parser)
    report_arguments(parser)


def run(args: argparse.Namespace) -> int:
    with command_session(args.lease) as session:
        from twoclocks.cli.progress import show_progress
        from twoclocks.control.sweeps import check_input, run_sweep_flow
        from twoclocks.sweep.launch import Launch

        options = run_options(args)
        options.check_margin()
        spec, root = read_sweep(args)
        check_report_arguments(args, len(spec.variants))
        launch = Launch(
            spec, root, same_command(args.source, args.cases, args.ledger), PROCESS_START, say=say
        )
        with users_output_to_stderr():
            check_input(launch)
            session.run(lambda: run_sweep_flow(launch, options, args.ledger, show_progress))
        assert launch.run is not None and launch.summary is not None
        status = report(launch.run.log.files, launch.summary, args)
        if launch.refusal:
            say(
                f"twoclocks: no {'more ' if launch.summary['calls'] else ''}cases were sent. {launch.refusal.message}"
            )
            return launch.exit_status
        if launch.run.superseded:
            say(
                "twoclocks: a newer run has taken over this sweep, and its exit status is the one that counts."
            )
            return status or Exit.UNFINISHED
        return status
