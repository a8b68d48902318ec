"""A study that release 0.1.0 wrote opens whole, is drawn and tested, and runs."""

import shutil
import tarfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import echolake as package
from echolake import InputError, plot, stats
from tests.studies import echolake


@pytest.fixture(scope="module")
def released_study(data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("format1")
    with tarfile.open(data.parent / "reference/format1/study.tar.xz") as archive:
        archive.extractall(directory)
    return directory / "study"


def test_every_array_opens_unchanged(released_study):
    lake = package.open(released_study)
    for path in (released_study / "lake").rglob("*.zarr"):
        node = lake[path.relative_to(released_study / "lake").with_suffix("").as_posix()]
        assert all(node[name].equals(expected) for name, expected in xr.open_zarr(path).data_vars.items())


def test_its_figures_and_tests_need_no_rerun(released_study):
    lake = package.open(released_study)
    model, condition = next(iter(lake["similarity"])), lake["trf"].condition.values[0]
    for chart in (plot.gain(lake), plot.trfs(lake, condition), plot.alignment(lake, condition)):
        assert len(chart.table)
    for draw in (plot.encoding, plot.baselines, plot.scalp):
        assert len(draw(lake, model, condition).table)
    names = f"similarity/{model}", f"group/{model}", "trf_stats", f"encoding/{model}"
    similarity, group, of_trf, encoding = (lake[name].to_dataset().load() for name in names)
    alignment = stats.alignment_test(similarity, group, of_trf)
    np.testing.assert_allclose(alignment.rho, lake[f"alignment/{model}"].rho)
    assert stats.contrast_test({model: similarity}, {model: alignment}, of_trf, {}).p.notna().any()
    assert stats.encoding_test(encoding).p.notnull().any() and len(stats.encoding_contrasts({model: encoding}))
    with pytest.raises(InputError, match="Run the study again"):
        stats.trf_test(lake["trf"].to_dataset())


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [[], ["--from", "trf"]])
def test_a_rerun_updates_its_results_and_keeps_its_revisions(released_study, tmp_path, arguments):
    study_directory = shutil.copytree(released_study, tmp_path / "study", symlinks=True)
    expected = package.open(study_directory, rev="v1")["trf"].weight.load()
    echolake("run", study_directory, *arguments)
    assert "scope" in pd.read_csv(study_directory / "results/trf.csv")
    assert package.open(study_directory, rev="v1")["trf"].weight.equals(expected)
