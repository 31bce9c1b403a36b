"""`twoclocks drill`."""

import argparse
import contextlib

from twoclocks import PROCESS_START
from twoclocks.cli.options import same_command
from twoclocks.cli.output import emit, emit_json, say
from twoclocks.cli.session import command_session
from twoclocks.cli.sweepfile import read_sweep, sweep_arguments


def arguments(parser: argparse.ArgumentParser) -> None:
    sweep_arguments(parser)
    add = parser.add_argument_group("the drill").add_argument
    add("--runs", type=int, metavar="N", help="how many kills (default: 20)")
    add("--kill-seed", type=int, metavar="N", help="the seed of the first kill (default: 1)")
    add("--live", action="store_true", help="call the endpoint in every run, and report the drift")
    add("--concurrency", type=int, metavar="N", help="real calls in flight at each endpoint")


def run(args: argparse.Namespace) -> int:
    with command_session() as session:
        from twoclocks.control.sweeps import check_input
        from twoclocks.drill import show
        from twoclocks.drill.legs import DrillSettings
        from twoclocks.drill.run import DRILL, Drill
        from twoclocks.settings.validation import validated
        from twoclocks.sweep.launch import Launch

        given = {
            name: value for name in DrillSettings.model_fields if (value := getattr(args, name)) is not None
        }
        settings = validated(DrillSettings, given, "The flags")
        command = same_command(args.source, args.cases, args.ledger, without=("--runs", "--kill-seed"))
        launch = Launch(*read_sweep(args), command, PROCESS_START)
        check_input(launch)
        drill = Drill(launch, settings, lambda outcome: say(f"seed {outcome.seed}: {show.verdict(outcome)}"))

        async def start() -> None:
            from prefect.exceptions import FailedRun

            from twoclocks.flows.drill import drill as flow

            DRILL.set(drill)
            with contextlib.suppress(FailedRun):
                parameters = settings.model_dump(include={"runs", "kill_seed", "live"})
                await flow(launch.spec.name, ledger=args.ledger, **parameters)

        say(f"{launch.spec.name}: a clean run of a copy comes first. Its calls are real, and are metered.")
        session.run(start)
        if args.json:
            emit_json(show.as_json(drill))
        else:
            emit(show.describe(drill, launch.command))
        return drill.exit_status
