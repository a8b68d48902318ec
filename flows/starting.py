"""Start a study, or put one that exists under version control. No file that exists is overwritten."""

import re
from pathlib import Path

from echolake.flows import dvc
from echolake.flows.graph import STAGES
from echolake.flows.plan import read_plan
from echolake.lake import tools
from echolake.lake.fingerprint import digest
from echolake.schemas.problems import InputError
from echolake.study.settings import FILE

_TEMPLATES = Path(__file__).with_name("templates")


def deployment_name(root: Path) -> str:
    """A name that Prefect takes, and that tells two studies with the same folder name apart."""
    return re.sub(r"[^\w-]+", "-", root.resolve().name)[:50] + f"-{digest(str(root.resolve()))[:6]}"


def init(folder: Path) -> list[str]:
    """Returns the names of what was written."""
    root = folder.absolute()
    if any(path.is_file() for path in (root, *root.parents)):
        raise InputError(f"{root} is a file, or lies in one. Name a folder.")
    if (root / dvc.PIPELINE).exists() and not dvc.has_pipeline(root):
        raise InputError(f"{root / dvc.PIPELINE} holds another pipeline. Name another folder, or move that file.")
    root.mkdir(parents=True, exist_ok=True)
    before = set(root.iterdir())
    names = ["prefect.yaml"]
    if not (root / FILE).exists():
        names += [FILE, "stimuli.tsv", "trials.tsv"]
        for name in ("raw", "stimuli"):
            (root / name).mkdir(exist_ok=True)
    for name in names:
        if not (root / name).exists():
            text = (_TEMPLATES / name).read_text(encoding="utf-8")
            (root / name).write_text(text.replace("DEPLOYMENT", deployment_name(root)), encoding="utf-8")
    _ignore(root / ".gitignore")

    # A study is a repository of its own, unless one around it has its files already.
    if not (root / ".git").exists() and not tools.git_answer(root, "ls-files"):
        tools.git(root, "init", "--quiet")
    if not (root / ".dvc").is_dir():
        tools.dvc(root, "init", "--quiet", *["--subdir"] * (not (root / ".git").exists()))
        (root / ".dvc" / "config").write_text("[core]\n    analytics = false\n    check_update = false\n")
    if not (root / dvc.PIPELINE).exists():
        try:
            dvc.update(read_plan(root))
        except InputError:
            _first_pipeline(root)
    return sorted(path.name for path in set(root.iterdir()) - before if path.name != ".echolake")


def _ignore(path: Path) -> None:
    lines = (_TEMPLATES / "gitignore.txt").read_bytes().splitlines()
    present = path.read_bytes().splitlines() if path.exists() else []
    if missing := [line for line in lines if line not in present]:
        with path.open("ab") as file:
            file.write(b"\n" * bool(present) + b"\n".join(missing) + b"\n")


def _first_pipeline(root: Path) -> None:
    """Every stage, for a study whose tables cannot tell yet which it needs. Its first run narrows them."""
    stages = {}
    for name, stage in STAGES.items():
        inputs = ["stimuli.tsv", *["trials.tsv", "raw"] * (name == "eeg"), *["stimuli"] * stage.reads_files]
        upstream = [path for other in stage.reads.split() for path in dvc.outputs(other)]
        deps = [path for path in inputs if (root / path).exists()] + upstream
        stages[name] = dvc.stage_entry(name, dvc.COMMAND, deps, None, dvc.outputs(name))
    dvc.write(root, stages)
