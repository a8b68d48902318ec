import gc
import gzip
import json
import os
import shutil
from pathlib import Path

import filelock
import hypothesis
import numpy as np
import pytest

from tests.processes import Stack, survivors, watch
from tests.studies import small_study, tiny_network

gc.set_threshold(100_000)
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """Public recordings, which lie beside the repository and are no part of it."""
    path = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not path.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the public data in ../shared/data")
    return path


@pytest.fixture(scope="session")
def reference(data):
    """What AV-HuBERT's original code wrote and computed."""
    return data.parent / "reference" / "avhubert"


@pytest.fixture(scope="session")
def golden(reference):
    return dict(np.load(reference / "golden.npz"))


@pytest.fixture(scope="session")
def files(reference, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    for kind, name in (("pre", "pretrained"), ("s2s", "seq2seq")):
        (folder / f"{kind}.pt").write_bytes(gzip.decompress((reference / f"tiny_{name}.pt.gz").read_bytes()))
    return folder


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def once(tmp_path_factory, worker_id):
    """Makes a folder that the parallel processes share. The first to ask fills it."""
    base = tmp_path_factory.getbasetemp()

    def made(name, fill):
        folder = (base if worker_id == "master" else base.parent) / name
        with filelock.FileLock(f"{folder}.lock"):
            if not folder.exists():
                fill(folder)
                Path(f"{folder}.done").touch()
        assert Path(f"{folder}.done").exists(), "making it failed in another process"
        return folder

    return made


@pytest.fixture(scope="session")
def network(once):
    return once("network", tiny_network)


@pytest.fixture
def study(tmp_path, network):
    return small_study(tmp_path / "study", network)


@pytest.fixture(scope="session")
def finished(once, network):
    """The small study after `echolake run`: its folder, and that run's `processes`, `survivors` and `addresses`."""

    def fill(folder):
        root = small_study(folder / "a study", network)
        before = {path: path.read_bytes() for path in root.iterdir()}
        status, family, addresses = watch(root)
        assert status == 0
        assert all(path.read_bytes() == content for path, content in before.items())
        seen = {"processes": len(family), "survivors": len(survivors(family)), "addresses": sorted(addresses)}
        (folder / "seen.json").write_text(json.dumps(seen))

    folder = once("run", fill)
    return folder / "a study", json.loads((folder / "seen.json").read_text())


@pytest.fixture(scope="session")
def root(finished):
    return finished[0]


@pytest.fixture
def copy(root, tmp_path):
    return shutil.copytree(root, tmp_path / "moved")


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    with Stack.started(tmp_path_factory.mktemp("stack")) as started:
        yield started


def pytest_collection_modifyitems(items):
    """The longest files start first, so that parallel processes end together."""
    longest = ["test_crashes", "test_demo", "test_schedule", "test_versions", "test_incremental", "test_cluster"]
    items.sort(key=lambda item: longest.index(item.path.stem) if item.path.stem in longest else len(longest))
