"""A small version of `python -m benchmarks.error_rates`."""

import pandas as pd
import pytest
import scipy.stats

from benchmarks.error_rates import __main__ as command
from benchmarks.error_rates.nulls import NULLS, measure_errors

QUICK_STUDY_COUNTS = {"Noise": 5, "Random kernels": 4, "Responders": 3, "One participant": 5, "Rises": 2}


def assert_within_chance(name, study_count, data_directory):
    records = pd.DataFrame(
        [record for number in range(study_count) for record in measure_errors(name, number, data_directory)]
    )
    rejections = records.groupby(["selection", "test"])[["family", "single"]].sum()
    assert rejections.max(axis=None) <= scipy.stats.binom.ppf(0.99, study_count, 0.05)


@pytest.mark.parametrize("name", QUICK_STUDY_COUNTS)
def test_standard_rejects_no_more_than_chance_allows(name, request):
    assert_within_chance(
        name, QUICK_STUDY_COUNTS[name], request.getfixturevalue("data") if NULLS[name].needs_data else None
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in NULLS if not name.endswith("paper")])
def test_standard_rejects_no_more_than_chance_allows_under_any_null(name, data):
    assert_within_chance(name, 12, data)


def test_the_papers_tests_reject_where_there_is_nothing(capsys):
    records = pd.DataFrame([record for number in range(3) for record in measure_errors("Noise, paper", number)])
    assert records.query("test == 'alignment, predicted'").family.mean() > 0.5
    assert command.report(records)
    assert "| alignment, predicted | " in capsys.readouterr().out
    assert not command.report(records.assign(name="Noise"))
