"""The demo, from synthetic speech and simulated BDF files to its report."""

import re
import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import echolake as package
from echolake import demo
from echolake.flows import dvc
from echolake.flows.plan import read_plan
from tests.browser import worked_report
from tests.studies import SMALL_CONTROLS, echolake, edit_settings

REPOSITORY = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="module")
def root(tmp_path_factory, stack):
    """The demo with 2 listeners, 2 passages and small encoding models."""
    folder = tmp_path_factory.mktemp("demo")
    demo.build(folder, listeners=2, texts=2)
    shutil.copy(folder / "study.yaml", folder / "as written.yaml")
    edit_settings(folder, **SMALL_CONTROLS)
    stack.run(folder)
    return folder


@pytest.mark.slow
def test_recovers_the_planted_trfs_at_realistic_noise(tmp_path):
    echolake("demo", cwd=tmp_path)
    root = tmp_path / "echolake-demo"
    table = pd.read_csv(root / "results/trf.csv")
    assert table.r.between(0.08, 0.13).all()
    assert (table.p < 0.05).all()
    recovered = demo.recovery(root)
    assert len(recovered) == 5
    assert min(recovered.values()) > 0.9


def test_has_every_layer_and_says_that_it_is_simulated(root):
    lake = package.open(root)
    assert lake["similarity/whisper"].rho.shape == (2, 7, 4, 2, 32)
    assert lake["similarity/wav2vec2"].rho.shape == (2, 7, 12, 2, 32)
    assert set(pd.read_csv(root / "results/alignment.csv").data) == {"simulated"}
    figures = list(root.glob("results/figures/*.svg"))
    counts = dict.fromkeys(["trfs", "alignment", "shared", "types", "removal", "conditions", "quality"], 2) | {
        "gain": 1
    }
    counts |= dict.fromkeys(["scalp", "features", "encoding", "baselines"], 4)
    assert Counter(path.stem.partition("-")[0] for path in figures) == counts
    assert all("Simulated EEG" in path.read_text() for path in figures)


def test_the_report_switches_between_models_of_different_depth(root):
    with worked_report(root) as page:
        assert re.search(
            r"openai/whisper-tiny, commit \w{10} \(Radford et al., 2023\)", page.locator("#methods").inner_text()
        )


def test_the_examples_in_the_docs_run(root, monkeypatch):
    monkeypatch.chdir(root)
    pages = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]
    examples = {page: re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S) for page in pages}
    assert sum(map(len, examples.values())) >= 4
    for page, blocks in examples.items():
        exec(compile("\n".join(blocks), page, "exec"), {})


def test_the_repository_is_the_demo(root):
    assert (REPOSITORY / "study.yaml").read_text() == (root / "as written.yaml").read_text()
    shutil.copy(REPOSITORY / "study.yaml", root)
    shutil.copy(REPOSITORY / "dvc.yaml", root)
    for name in ("src/echolake", "schemas", "tasks", "flows"):
        shutil.copytree(REPOSITORY / name, root / name)
    assert not dvc.update(read_plan(root))
    assert (REPOSITORY / "dvc.yaml").read_text() == (root / "dvc.yaml").read_text()


@pytest.mark.parametrize("name", ["study.yaml", "trials.tsv"])
def test_keeps_out_of_a_folder_with_other_work(tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert "holds other work" in echolake("demo", tmp_path, status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
