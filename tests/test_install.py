"""The ways to get echolake, each from the last commit into a new environment."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.studies import echolake

pytestmark = pytest.mark.slow
REPOSITORY = Path(__file__).resolve().parents[1]


@pytest.fixture
def clone(tmp_path):
    subprocess.run(["git", "clone", "--quiet", REPOSITORY, tmp_path / "clone"], check=True)
    return tmp_path / "clone"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_the_demo(source, clone, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    pip, package = tmp_path / "env/bin/pip", f"echolake[demo] @ git+file://localhost{clone}"
    if source == "wheel":
        subprocess.run([pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, clone], check=True)
        package = f"{next(tmp_path.glob('echolake-*.whl'))}[demo]"
    subprocess.run([pip, "install", "--quiet", "--constraint", clone / "constraints.txt", package], check=True)
    clone.rename(tmp_path / "gone")
    assert "Recovered" in echolake("demo", command=[tmp_path / "env/bin/echolake"], cwd=tmp_path).stdout
    assert (tmp_path / "echolake-demo/results/report.html").is_file()


def test_dvc_runs_the_demo_in_a_clone(clone):
    subprocess.run(["make", "setup"], cwd=clone, check=True, capture_output=True)
    echolake("repro", command=[clone / ".venv/bin/dvc"], cwd=clone)
    assert "up to date" in echolake("status", command=[clone / ".venv/bin/dvc"], cwd=clone).stdout
    assert "Nothing to do" in echolake("run", command=[clone / ".venv/bin/echolake"], cwd=clone).stdout
