"""Keep a study's `dvc.yaml` and `dvc.lock` in step with the graph of stages and with the lake."""

import contextlib
import io
import json
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from echolake.flows import hashing
from echolake.flows.graph import STAGES, stage_of
from echolake.flows.plan import Plan
from echolake.lake import tools
from echolake.lake.fingerprint import digest, parts, paths_in, relative, work_folder
from echolake.lake.results import RESULTS
from echolake.schemas.problems import reading
from echolake.study.settings import FILE, as_written
from echolake.study.trials import tables_of

PIPELINE = "dvc.yaml"
_HEADER = (
    "# echolake keeps its stages here in step with the study. It leaves commands, and stages of your own, alone.\n"
)
COMMAND = "echolake run --until report"
# Every store is labelled by the table of stimuli, and says whether it is simulated.
_LABELS = ("stimuli", "simulated")


def has_pipeline(root: Path) -> bool:
    return COMMAND in str(_read(root).get("stages", {}).get("report", {}).get("cmd"))


def is_versioned(root: Path) -> bool:
    return (root / ".dvc").is_dir() and has_pipeline(root)


def default_remote(root: Path) -> str | None:
    from dvc.config import Config

    return Config(str(root / ".dvc"))["core"].get("remote")


def _read(root: Path) -> Any:
    if not (root / PIPELINE).is_file():
        return {}
    with reading(root / PIPELINE, "YAML"):
        return YAML().load(root / PIPELINE) or {}


def outputs(stage: str) -> list[str]:
    """What DVC tracks for a stage. Models share a folder, so that adding one changes no stage."""
    return [_output(store) for store in STAGES[stage].stores.split()]


def _output(store: str) -> str:
    kind, folder, _ = store.partition("/")
    return RESULTS if store == RESULTS else f"lake/{kind}" + ".zarr" * (not folder)


def stage_entry(
    stage: str, command: str, deps: Sequence[str], params: Sequence[str] | None, outs: Sequence[str]
) -> Any:
    """`params` are top-level settings; with none given, the stage depends on the whole file."""
    return {
        "cmd": command.replace("--until report", f"--until {stage}"),
        "deps": [path.replace("${", "\\${") for path in deps],
        **({} if params == [] else {"params": [{FILE: params}]}),
        # Without `persist`, DVC would delete a store before each run, and with it every current partition.
        "outs": [{path: {"persist": True}} for path in outs],
    }


def write(root: Path, stages: dict[str, Any]) -> None:
    """Replace echolake's stages in `dvc.yaml`."""
    pipeline = _read(root)
    own = {name: entry for name, entry in pipeline.get("stages", {}).items() if name not in STAGES}
    metrics = list(dict.fromkeys([f"{RESULTS}/metrics.json", *pipeline.get("metrics", [])]))
    if pipeline.get("stages") == own | stages:
        return
    text, yaml = io.StringIO(), YAML()
    yaml.width = 1000
    yaml.dump({**pipeline, "stages": own | stages, "metrics": metrics}, text)
    draft = work_folder(root) / PIPELINE
    draft.write_text(_HEADER + text.getvalue(), encoding="utf-8")
    draft.replace(root / PIPELINE)


def input_files(plan: Plan, stage: str) -> set[Path]:
    """The files that a stage reads besides the tables and the lake."""
    study, targets = plan.study, [target for target in plan.targets.values() if target.stage == stage]
    paths = {*paths_in([own.arguments for target in targets for own in target.partitions.values()])}
    for row in study.stimuli.values():
        if stage == "words":
            paths.update(paths_in(row.transcript_file))
        # A stimulus's duration and item come from these, and reach the later stages through the lake.
        if STAGES[stage].reads_files:
            paths.update(paths_in([row.speech, row.audio or row.speech or row.noise or row.own or row.video]))
    return {Path(os.path.normpath(file)) for path in paths for file in parts(path)}


def _covering(root: Path, files: set[Path], others: set[Path], kept: Iterable[str]) -> list[str]:
    """Few paths that hold `files`: those listed so far, then the widest folders without another stage's files.

    A folder also holds the next recording, so that DVC sees it arrive.
    """
    paths = [root / name for name in kept]
    paths = [path for path in paths if path.is_file() or (path.is_dir() and any(path.iterdir()))]
    covered = {Path(os.path.normpath(path)) for path in paths}
    shared = {folder for file in others for folder in file.parents}
    for file in sorted(files):
        if covered.isdisjoint([file, *file.parents]):
            inside = [folder for folder in file.parents if folder not in shared and root in folder.parents]
            paths.append(inside[-1] if inside else file)
            covered.add(paths[-1])
    return [relative(path, root) for path in paths]


def update(plan: Plan) -> bool:
    """Derive the stages from the study. Returns whether any has gained an input or an output."""
    root, settings = Path(os.path.normpath(plan.study.root)), plan.study.settings
    before, written = _read(root).get("stages", {}), as_written(root)
    command = before.get("report", {}).get("cmd", COMMAND)
    tables = [Path(os.path.normpath(path)) for path in tables_of(root, settings)]
    files = {stage: input_files(plan, stage) for stage in STAGES if stage not in plan.study.trusted}
    # The tables and the lake count as another stage's files for all, so that no folder takes them in.
    everything = {*tables, root / "lake" / "_", root / RESULTS / "_"}.union(*files.values())
    stages, gained = dict[str, Any](), False
    for stage in STAGES:
        old, targets = before.get(stage, {}), [target for target in plan.targets.values() if target.stage == stage]
        if stage in plan.study.trusted or not targets:
            stages |= {stage: old} if old and stage in plan.study.trusted else {}
            continue
        listed = [str(path).replace("\\${", "${") for path in old.get("deps", [])]
        needed = files[stage] | set(tables if stage == "eeg" else tables[:1])
        deps = _covering(root, needed, everything - files[stage], [p for p in listed if not p.startswith("lake/")])
        deps += dict.fromkeys(_output(name) for target in targets for name in target.upstream)
        outs = list(dict.fromkeys(_output(target.store.name) for target in targets))
        # DVC refuses a parameter that the file lacks. `report` notices when one is added, and brings all up to date.
        params = [name for name in written if name in (*STAGES[stage].settings.split(), *_LABELS)]
        stages[stage] = stage_entry(stage, old.get("cmd", command), deps, None if stage == "report" else params, outs)
        tracked = (old.get("params") or [{FILE: []}])[0]
        gained |= not old or not {*deps} <= {*listed} or any(out not in old["outs"] for out in stages[stage]["outs"])
        gained |= isinstance(tracked, dict) and tracked.get(FILE) is not None and not {*params} <= {*tracked[FILE]}
    write(root, stages)
    return gained


def record(plan: Plan, until: str | None = None) -> list[str]:
    """Tell DVC what is current, so that `dvc repro` would not run it. Returns those stages."""
    root = plan.study.root
    gained = update(plan)
    if (running := os.environ.get("DVC_STAGE")) and Path(os.environ.get("DVC_ROOT", "")).resolve() == root.resolve():
        # `dvc repro` records the stage itself, as dvc.yaml described it at its start, and wants each output.
        for path in outputs(running) if running in STAGES else ():
            (root / path).mkdir(parents=True, exist_ok=True)
        if gained:
            print("dvc.yaml now lists new inputs. One more `dvc repro` records them.", file=sys.stderr)
        return []
    for path in (path for stage in STAGES for path in outputs(stage)):
        with contextlib.suppress(OSError):  # only those that were made empty for DVC's sake
            (root / path).rmdir()
    behind = {target.stage for target in plan.outdated()} | {stage_of(store.name) for store in plan.orphans()}
    # A stage that the run did not need is current too, if all that it rests on is there.
    asked, whole = {target.stage for target in plan.needed(until)}, plan.needed()
    shaky = {own.stage for own in whole if any(not plan.targets[name].current for name in own.upstream)} - asked
    stages = [stage for stage in dict.fromkeys(target.stage for target in whole) if stage not in behind | shaky]
    # Asking DVC takes seconds, which a run with nothing to do need not spend.
    memo = work_folder(root) / "recorded"
    if stages and not (memo.is_file() and memo.read_text() == _state(plan, stages)):
        hashing.hand_over(root, {file for stage in stages for file in input_files(plan, stage)}, plan.hasher)
        if changed := json.loads(tools.dvc(root, "status", "--json", *stages)):
            tools.dvc(root, "commit", "--force", "--no-relink", *changed)
        memo.write_text(_state(plan, stages))
    return stages


def dependencies(root: Path, stages: Iterable[str]) -> list[Path]:
    """The inputs that `dvc.yaml` lists for some stages."""
    entries = _read(root)["stages"]
    names = (path.replace("\\${", "${") for stage in stages for path in entries[stage]["deps"])
    return [root / name for name in dict.fromkeys(names) if not name.startswith("lake/")]


def _state(plan: Plan, stages: Sequence[str]) -> str:
    """A digest of whatever `dvc status` looks at. A fingerprint covers a store, and the content of its inputs."""
    root = plan.study.root
    texts = [root / FILE, root / PIPELINE, root / "dvc.lock", *tables_of(root, plan.study.settings)]
    files = [file for path in [*dependencies(root, stages), root / RESULTS] for file in path.rglob("*")]
    return digest(
        [
            [target.fingerprint for target in plan.targets.values() if target.stage in stages],
            [path.is_file() and path.read_bytes().hex() for path in texts],
            sorted((relative(file, root), file.stat().st_size) for file in files if file.is_file()),
        ]
    )
