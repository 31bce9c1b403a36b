"""`twoclocks drill`: kill a copy of a sweep again and again, and check each resume."""

import argparse

from twoclocks.cli.options import same_command
from twoclocks.cli.output import emit_result, say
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
        from twoclocks.control.sweeps import planning
        from twoclocks.drill import show
        from twoclocks.drill.orders import DrillSettings
        from twoclocks.drill.run import Drill, DrillResult, KilledRun
        from twoclocks.settings.validation import validated

        given = {
            name: value for name in DrillSettings.model_fields if (value := getattr(args, name)) is not None
        }
        settings = validated(DrillSettings, given, "The flags")
        command = same_command(args.source, args.cases, args.ledger, without=("--runs", "--kill-seed"))
        spec, root = read_sweep(args)
        plan = planning(spec, root)

        def finished_run(outcome: KilledRun) -> None:
            say(f"seed {outcome.seed}: {show.verdict(outcome)}")

        async def start() -> DrillResult:
            from twoclocks.flows.drill import drill as flow
            from twoclocks.tasks.steps import run_here

            drill = Drill(await plan(), root, command, settings, finished_run)
            parameters = settings.model_dump(include={"runs", "kill_seed", "live"})
            parameters |= {"name": spec.name, "ledger": args.ledger}
            result: DrillResult = (await run_here(flow, parameters, say, drill)).result
            return result

        say(f"{spec.name}: a clean run of a copy comes first. Its calls are real, and are metered.")
        result = session.run(start)
        emit_result(args.json, show.as_json(result), show.describe(result, command))
        return result.exit_status
