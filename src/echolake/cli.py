"""The command line. Each command imports what it needs, so that `--help` is instant."""

import argparse
import gc
import logging
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from echolake.schemas.problems import InputError, Problems, RunError, disk_full, listing, suggest

_MOST_PROBLEMS = 200


def _print_facts(facts: Iterable[tuple[str, object]]) -> None:
    for name, fact in facts:
        print(f"{name:<14}{fact}")


def _check(arguments: argparse.Namespace) -> None:
    from echolake.lake.fingerprint import Hasher
    from echolake.study.checking import inspect
    from echolake.study.loading import load
    from echolake.study.overview import overview

    problems = Problems()
    study = load(arguments.dir, problems, Hasher(arguments.dir.absolute()))
    findings = inspect(study, problems)
    problems.raise_any()
    _print_facts(overview(study, findings))
    print("No problems found.")


def _status(arguments: argparse.Namespace) -> None:
    from echolake.flows.plan import read_plan

    plan = read_plan(arguments.dir, arguments.first)
    lines = {name: plan.status(target) for name, target in plan.targets.items()}
    lines |= {store.name: "no longer in the study; the next run removes it" for store in plan.orphans()}
    for name, line in lines.items():
        print(f"{name:<{max(map(len, lines)) + 2}}{line}")


def _run(arguments: argparse.Namespace) -> None:
    from echolake.flows.run import run

    if not run(arguments.dir, arguments.first, arguments.until, arguments.workers, arguments.scheduler):
        print("Nothing to do: everything is current.")
    if arguments.until in (None, "report"):
        print(f"Report: {arguments.dir / 'results' / 'report.html'}")


def _init(arguments: argparse.Namespace) -> None:
    from echolake.flows.starting import init

    notes, written = list[str](), list[str]()
    if arguments.source:
        from echolake import importing

        draft = importing.draft(arguments.source, arguments.dir)
        notes, written = draft.notes, draft.write()
        print(f"Read {arguments.source} as {draft.summary()}.")
    written = sorted([*written, *init(arguments.dir)])
    print(f"Wrote {listing(written, most=20)} in {arguments.dir}" if written else f"{arguments.dir} is set up already.")
    if notes:
        print("What it could not know, also noted in study.yaml:", *notes, sep="\n- ")
    if written:
        print("Next: complete the tables and study.yaml, then `echolake check` and `echolake run`.")


def _serve(arguments: argparse.Namespace) -> None:
    from echolake.flows.serving import serve

    parameters = {name: getattr(arguments, name) for name in ("push", "settle", "workers", "scheduler")}
    serve(arguments.dir, arguments.cron, arguments.timezone, arguments.port, parameters)


def _demo(arguments: argparse.Namespace) -> None:
    from echolake import demo

    demo.build(arguments.dir, lambda step: print(step, file=sys.stderr))
    if not arguments.build_only:
        _run(arguments)
        for feature, correlation in demo.recovery(arguments.dir).items():
            print(f"Recovered the simulated TRF of {feature}: r = {correlation:.3f}")


def _finetune(arguments: argparse.Namespace) -> None:
    if arguments.check:
        from echolake.finetuning.job import read_job

        _print_facts(read_job(arguments.config).summary())
        print("No problems found.")
        return
    from echolake.flows.launching import finetune

    if done := finetune(arguments.config, arguments.processes, arguments.loaders):
        facts = {
            f"{speech.capitalize()} speech": f"{own['word_error_rate']:.1%} word errors in {own['words']} words, "
            f"accuracy {own['accuracy']:.1%}"
            for speech, own in done["scores"].items()
        }
        versions = "added; commit its .dvc files with git" if done["versioned"] else "not set up; see `echolake init`"
        _print_facts([*facts.items(), ("Checkpoint", done["output"]), ("DVC", versions)])


def _stimuli(arguments: argparse.Namespace) -> None:
    from echolake.corpus.stimuli import TABLE, build

    if len(arguments.snr) > 2:
        raise InputError("--snr takes one number, or the two ends of a range.")
    snr = min(arguments.snr), max(arguments.snr)
    table = build(arguments.speech, arguments.scenes, arguments.dir, snr, arguments.seed)
    print(f"Wrote {len(table)} stimuli, listed in {arguments.dir / TABLE}.")
    alike = table[(table["condition"] == "incongruent") & (table["heard_class"] == table["seen_class"])]
    if len(alike):
        print(f"For want of another class, {listing(alike['stimulus'])} show another recording of their own.")


def _example(arguments: argparse.Namespace) -> None:
    from echolake.demo import example

    example.build(arguments.dir, lambda step: print(step, file=sys.stderr))
    print(f"Next, in {arguments.dir}:", *example.COMMANDS, sep="\n  ")


def _decibels(text: str) -> float:
    if not -100 <= (value := float(text)) <= 100:
        raise argparse.ArgumentTypeError("give decibels from -100 to 100")
    return value


def _whole(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"give a whole number from {least} to {most}")
        return int(text)

    return parse


def _stage(text: str) -> str:
    from echolake.flows.graph import STAGES

    if text not in STAGES:
        raise argparse.ArgumentTypeError(f"there is no stage '{text}'. {suggest(text, STAGES)}")
    return text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="echolake",
        description="Which layers of a speech network represent what a listener's brain represents?",
    )
    parser.add_argument("--version", action="version", version=f"echolake {version('echolake')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, action: object, text: str, folder: str | None = ".", **files: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=text, description=text)
        for file, meaning in files.items():
            command.add_argument(file, type=Path, help=meaning)
        if folder:
            command.add_argument(
                "dir", nargs="?", type=Path, default=Path(folder), help=f"the study's folder (default: {folder})"
            )
        command.set_defaults(action=action, first=None, until=None, scheduler=None, allow_code=False)
        return command

    demo = add("demo", _demo, "build a small study with simulated EEG, and run it", "echolake-demo")
    demo.add_argument("--build-only", action="store_true", help="write the study's inputs and stop")
    init = add("init", _init, "start a study: settings, tables, git and DVC")
    init.add_argument(
        "--from",
        dest="source",
        type=Path,
        metavar="PATH",
        help="draft them from a BIDS data set, a CND folder, or a folder of recordings and stimuli",
    )
    check = add("check", _check, "list every problem in the inputs")
    run = add("run", _run, "check the inputs, then compute what is stale")
    status = add("status", _status, "show what is stale, and why")
    for command in (run, status):
        command.add_argument(
            "--from", dest="first", type=_stage, metavar="STAGE", help="trust the stores of the stages before this one"
        )
    run.add_argument("--until", type=_stage, metavar="STAGE", help="compute only this stage and what it rests on")
    serve = add("serve", _serve, "keep the study up to date on a schedule, as a Prefect deployment")
    serve.add_argument("--cron", required=True, help="when to run, such as '0 2 * * *' for every night at two")
    serve.add_argument("--timezone", metavar="NAME", help="of the schedule, such as Europe/Berlin (default: UTC)")
    serve.add_argument("--push", action="store_true", help="push each version to the DVC and git remotes")
    serve.add_argument(
        "--settle",
        type=_whole(0, 3600),
        default=30,
        metavar="SECONDS",
        help="how long a file must lie unchanged to count as copied (default: 30)",
    )
    serve.add_argument("--port", type=_whole(0, 65535), default=0, help="of the local server (default: a free one)")
    for command in (demo, run, serve):
        where = command.add_mutually_exclusive_group()
        where.add_argument(
            "--workers", type=_whole(1, 1024), metavar="N", help="local worker processes (default: one a core)"
        )
        if command is not demo:
            where.add_argument("--scheduler", metavar="ADDRESS", help="use the workers of this Dask scheduler")
    for command in (check, run, serve):
        command.add_argument(
            "--allow-code",
            action="store_true",
            help="run the study's scripts, and let fairseq load its checkpoints",
        )
    stimuli = add(
        "stimuli",
        _stimuli,
        "build an experiment's congruent and incongruent stimuli",
        speech="a table of speech",
        scenes="a table of noise scenes",
    )
    stimuli.add_argument(
        "--snr", type=_decibels, nargs="+", default=[0.0], metavar="DB", help="one level, or a range (default: 0)"
    )
    stimuli.add_argument("--seed", type=_whole(0, 2**32), default=0, help="of the pairing and levels (default: 0)")
    finetune = add(
        "finetune", _finetune, "fine-tune AV-HuBERT on speech in noise", None, config="its settings, in YAML"
    )
    finetune.add_argument("--check", action="store_true", help="list the splits and every problem, and stop")
    finetune.add_argument(
        "--processes", type=_whole(1, 1024), metavar="N", help="that train together (default: one a GPU, or one)"
    )
    finetune.add_argument(
        "--loaders", type=_whole(0, 64), metavar="N", help="that make batches for each (default: up to 8 for a GPU)"
    )
    add(
        "example",
        _example,
        "build a simulated study of the papers' design, with models to fine-tune",
        "echolake-example",
    )
    return parser


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ctrl-C and SIGTERM unwind the block, so that the server and the workers are stopped."""
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        logging.disable()
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    try:
        yield
    except BaseException as error:
        # Libraries turn an interruption into errors of their own.
        if interrupted:
            raise KeyboardInterrupt from error
        raise


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    # The imports make a million objects and no garbage, and looking for some takes a quarter of their time.
    gc.set_threshold(100_000)
    try:
        with _interruptible():
            if arguments.allow_code:
                from echolake.networks.consent import allow

                allow(arguments.dir)
            arguments.action(arguments)
    except InputError as error:
        count = len(error.args)
        print(f"echolake found {count} problem{'s' * (count > 1)}:", file=sys.stderr)
        for message in error.args[:_MOST_PROBLEMS]:
            print(f"- {message}", file=sys.stderr)
        if count > _MOST_PROBLEMS:
            print(f"...and {count - _MOST_PROBLEMS} more.", file=sys.stderr)
        return 2
    except (RunError, OSError) as error:
        print(f"echolake stopped: {disk_full(error) or error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. The next run goes on from here.", file=sys.stderr)
        return 130
    return 0
