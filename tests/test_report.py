"""The page in a browser, and the figures as files and in a notebook."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import echolake as package
from echolake import InputError, plot
from echolake.report.findings import findings
from echolake.report.numbers import rounded
from echolake.report.source import Source
from tests.browser import worked_report


@pytest.fixture(scope="module")
def lake(root):
    return package.open(root)


def test_the_page_keeps_text_as_text(root):
    page = (root / "results/report.html").read_text()
    assert "Zoë/../&lt;script&gt;" in page
    assert page.count("<script") == 1
    assert "http://" not in page and "https://" not in page and str(root.parent) not in page
    assert "<strong>simulated</strong>" in page


def test_the_controls_work_offline_and_without_an_error(root):
    with worked_report(root) as page:
        assert page.locator("h2").first.inner_text() == "Findings"
        table = pd.read_csv(root / "results/encoding.csv").set_index(["condition", "layer"])
        page.select_option("[name=condition]", label="quiet")
        page.locator("[name=layer]").press("ArrowRight")
        assert page.locator("[data-layer]:visible h3").all_inner_texts() == ["tiny, layer 2, quiet"]
        assert f"encoding r {table.r['quiet', 2]:.4f}" in page.locator("[data-layer]:visible").inner_text()


def test_the_findings_and_methods_say_what_was_found_and_done(root):
    text = " ".join(re.sub(r"<[^>]*>", "", (root / "results/report.html").read_text().partition("</head>")[2]).split())
    best = pd.read_csv(root / "results/encoding.csv").query("condition == 'quiet'").sort_values("r").iloc[-1]
    claim = (
        f"tiny in quiet predicts held-out EEG in 2 of 2 layers, most in layer {best.layer} (r {rounded(best.r)}, 95%"
    )
    assert claim in text
    assert "A unique contribution in quiet comes from speech envelope (Δr 0.2" in text
    assert "tested over participants and stimuli; in 3 of 3 participants" in text
    assert "Nothing in this section is a finding about the brain" in text
    assert "No layer of any model significantly adds to the acoustic baseline." in text
    assert "Nothing that was tested is significant" not in text
    for phrase in (
        "200 to 400 ms",
        "in 99 surrogates",
        "199 permutations of the clips",
        "cleaned beforehand",
        f"numpy {np.__version__}",
    ):
        assert phrase in text
    assert "Nili H" in text and "Ablin" not in text


def list_sentences(lake, p):
    source = Source.of(lake)
    for table in source.tables.values():
        table[[name for name in ("p", "r_p", "group_p") if name in table]] = p
    return [sentence for sentences in findings(source).values() for sentence in sentences]


def test_no_finding_is_made_of_what_is_not_significant(lake):
    sentences = list_sentences(lake, 0.5)
    assert len(sentences) == 15
    assert not [own for own in sentences if own.significant or not re.search(r"\b[Nn]ot?\b", own.text)]


def test_nothing_untested_reads_as_a_negative(lake):
    sentences = list_sentences(lake, np.nan)
    assert len(sentences) > 8
    assert all(sentence.text.startswith("Not tested") for sentence in sentences)


def test_a_plot_of_a_subset_uses_it_or_raises(lake):
    for selection in ({"channel": ["Fz", "Cz", "Pz", "C3", "C4", "Oz"]}, {"participant": ["01", "NA"]}):
        subset = lake.sel(selection)
        for draw in (plot.encoding, plot.alignment, plot.scalp, plot.trfs):
            with pytest.raises(InputError, match="subset of its channels or participants"):
                draw(subset, condition="quiet")
    expected = subset["trf"].gain.sel(condition="quiet", tested="mel").mean("participant")
    np.testing.assert_allclose(
        plot.gain(subset).table.query("condition == 'quiet' and feature == 'mel'").value, expected
    )


def test_every_figure_is_svg_pdf_and_csv_at_a_columns_width(root):
    figures = sorted(root.glob("results/figures/*.svg"))
    assert (root / "results/report.html").read_text().count("<img") == len(figures) == 19
    for path in figures:
        points = float(ElementTree.parse(path).getroot().get("width").removesuffix("pt"))
        assert round(points / 72 * 25.4) in (89, 183)
        assert "Simulated EEG" in path.read_text()
        assert path.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        assert set(pd.read_csv(path.with_suffix(".csv"), low_memory=False).data) == {"simulated"}


def test_a_notebook_draws_the_same_from_the_lake(root, lake, tmp_path):
    chart = plot.encoding(lake, condition="quiet")
    chart.save(tmp_path / "mine.csv")
    assert (tmp_path / "mine.csv").read_bytes() == (root / "results/figures/encoding-tiny-2-quiet.csv").read_bytes()
    assert "Beyond the acoustic baseline" in chart._repr_svg_()
    r = lake["encoding/tiny"].r.sel(condition="quiet").mean("participant")
    assert any(
        np.allclose(line.get_ydata(), r.mean("channel")) for line in chart.figure.axes[0].lines if len(line.get_ydata())
    )
    shown = plot.scalp(lake, condition="quiet").table.query("measure == 'encoding r'")
    np.testing.assert_allclose(shown.value, r.values.ravel(), atol=1e-6)
    with pytest.raises(InputError, match="name a condition"):
        plot.alignment(lake)
    with pytest.raises(InputError, match="Did you mean 'tiny'"):
        plot.scalp(lake, "tinny", "quiet")
    with pytest.raises(InputError, match="no values"):
        plot.models(lake, "quiet")


def test_a_trf_whose_clusters_were_not_tested_is_not_said_to_have_none(lake):
    source = Source.of(lake)
    tests = source["clusters"].load()
    tests["t"][:], tests["p"][:], tests["note"][:] = 3, np.nan, "too few patterns of signs"
    assert "cluster" not in plot.trfs(source, "quiet")._repr_svg_()
    tests["note"][:, 0] = ""
    drawn = plot.trfs(source, "quiet")._repr_svg_()
    assert drawn.count("no significant cluster") == 1 and "not tested" in drawn
