"""Ceilings, partial RSA, the acoustic baseline, and the hand-over to rsatoolbox and MNE."""

import numpy as np
import pandas as pd
import pytest
import rsatoolbox
import scipy.stats
import xarray as xr

import echolake as package
from echolake import InputError, features, listeners, rsa, trf
from echolake.eeg.epochs import average
from echolake.listeners.ceilings import bounds
from echolake.schemas.blocks import Blocks
from echolake.simulate.synthetic import Material

CHANNELS = list("wxyz")


@pytest.mark.parametrize(("count", "amplitude"), [(3, 0.6), (8, 0.4), (30, 0.2)])
def test_the_ceilings_bracket_the_true_models_score(rng, count, amplitude):
    material = Material.draw(rng, 8, 30, "a")
    truth = material.response_to(rng, material.network(rng, [0.5]).isel(layer=0), CHANNELS)
    eeg = material.listeners(rng, count, CHANNELS, 0) + amplitude * truth
    eeg[0, 2] = eeg[1, :, 1] = np.nan
    windows = rsa.cut(material.lengths)
    found = listeners.ceilings(lambda: iter(eeg), [windows]).drop_vars("source").mean("channel")
    true_rdms = rsa.Layers(rsa.response_rdms(truth + 0 * eeg[2], windows).rename(channel="layer"))
    scores = {
        "r": xr.corr(eeg, truth, ["stimulus", "time"]).mean(),
        "rho": np.nanmean([np.diag(rsa.compare(own, true_rdms, windows).rho) for own in eeg]),
    }
    for name, score in scores.items():
        low, middle, high = found[name].values
        assert 0 < low < score < high
        assert middle == pytest.approx(score, rel=0.25)


def test_the_bounds_are_rsatoolboxs_and_nobody_predicts_themselves(rng):
    values = rng.standard_normal(45) + rng.normal(0, 2, (6, 1, 45))
    expected = rsatoolbox.inference.boot_noise_ceiling(rsatoolbox.rdm.RDMs(values[:, 0]), "corr")
    np.testing.assert_allclose(bounds(lambda: values)[::2, 0], expected, atol=1e-6)
    low, middle, high = bounds(lambda: np.random.default_rng(1).normal(size=(4, 50, 4000)))
    assert abs(low.mean()) < 0.005 and abs(middle.mean()) < 0.02 and high.mean() == pytest.approx(0.5, abs=0.01)
    assert np.isnan(bounds(lambda: values[:1])).all()


@pytest.mark.parametrize(("repeat_count", "repeated_count"), [(2, 8), (3, 8), (4, 4)])
def test_repeats_give_the_ceiling_of_a_response_that_participants_do_not_share(rng, repeat_count, repeated_count):
    material = Material.draw(rng, 8, 30, "a")
    windows, participants, scores = rsa.cut(material.lengths), [], []
    for _ in range(4):
        truth = 0.5 * material.response_to(rng, material.network(rng, [0.5]).isel(layer=0), CHANNELS)
        trials = (material.listeners(rng, repeat_count, CHANNELS, 0) + truth).stack(trial=["participant", "stimulus"])
        trials = trials.transpose("trial", ...).reset_index("trial").drop_vars("participant")
        indices = np.arange(len(trials))
        participants.append(average([trials[(indices < 8) | (indices % 8 < repeated_count)]]))
        eeg = participants[-1].eeg
        true_rdms = rsa.Layers(rsa.response_rdms(truth + 0 * eeg, windows).rename(channel="layer"))
        scores.append(
            [xr.corr(eeg, truth, ["stimulus", "time"]).mean(), np.diag(rsa.compare(eeg, true_rdms, windows).rho).mean()]
        )
    noise = [participant.repeat_noise for participant in participants]
    result = listeners.ceilings(lambda: (participant.eeg for participant in participants), [windows], 0, noise)
    assert result.source == "repeats"
    ceiling = result[["r", "rho"]].sel(bound="ceiling").mean("channel")
    assert ceiling.r == pytest.approx(np.mean(scores, axis=0)[0], rel=0.1)
    assert ceiling.rho == pytest.approx(np.mean(scores, axis=0)[1], rel=0.25)


def test_partial_rho_is_that_of_residual_ranks_and_the_store_holds_it(rng):
    material = Material.draw(rng, 6, 12, "a")
    network, (eeg,) = material.network(rng, [0.1, 0.9]), material.listeners(rng, 1, CHANNELS, 2)
    windows, names = rsa.cut(material.lengths), ["speech_envelope", "noise_envelope"]
    sounds = material.features[names].to_dataarray("layer").rename(time="frame").expand_dims("dim")
    layers, controls = rsa.model_rdms(network, windows), rsa.model_rdms(sounds, windows)

    def ranks(rdms):
        return scipy.stats.rankdata(rdms.values[:, *windows.pairs], axis=1).T

    design = np.column_stack([ranks(controls), np.ones(len(windows.pairs[0]))])
    left, right = (
        own - design @ np.linalg.lstsq(design, own)[0] for own in map(ranks, (layers, rsa.response_rdms(eeg, windows)))
    )
    expected = np.corrcoef(left.T, right.T)[:2, 2:]
    stack = xr.concat([layers, controls.assign_coords(layer=[8, 9])], "layer")
    comparison = rsa.compare(eeg, rsa.Layers(stack), windows)
    np.testing.assert_allclose(rsa.partial(comparison, [8, 9]), expected, atol=1e-8)
    assert (expected[0] < 0.6 * comparison.rho[0]).all()

    kinds = dict.fromkeys(names, "acoustic")
    baselines = listeners.Baselines.of(
        layers.values, layers.values[::-1], material.features[names], kinds, xr.Dataset(), windows
    )
    store = listeners.against_baselines(eeg, baselines, Blocks.assign(material.conditions, material.lengths, 25), 0)
    np.testing.assert_allclose(store.rho.sel(score="partial_acoustic"), expected, atol=1e-5)
    np.testing.assert_allclose(store.rho.sel(score="untrained_rho"), comparison.rho[1::-1], atol=1e-5)
    np.testing.assert_allclose(
        store.share.sum(["block", "other_block"], skipna=False), store.rho.mean("channel"), atol=2e-3
    )
    assert store.rho.sel(score="partial_visual").isnull().all()


@pytest.mark.parametrize("sfreq", [8000, 44100])
def test_a_tone_shows_in_its_mel_band_and_its_start_as_an_onset(sfreq):
    time = np.arange(6 * sfreq) / sfreq
    found = features.acoustics(0.3 * np.sin(2 * np.pi * 1000 * time) * ((time >= 2) & (time < 2.16)), sfreq)
    centres = 700 * (np.geomspace(1 + 50 / 700, 1 + 8000 / 700, 18)[1:-1] - 1)
    assert found.mel.sel(time=2.08).idxmax("band") == abs(centres - 1000).argmin()
    assert (found.onset.idxmax("time"), found.mel.max("band").idxmax("time")) == (2, pytest.approx(2.08, abs=0.041))
    assert found.sizes == {"time": 150, "band": 16}


def test_rdms_go_to_rsatoolbox_and_trfs_to_mne(root):
    lake = package.open(root)
    rdms = lake["rdms/tiny"].rdm.sel(condition="quiet")
    theirs, count = rsa.to_rsatoolbox(rdms), int((rdms.window_stimulus != "").sum())
    assert count < rdms.sizes["window"]
    np.testing.assert_array_equal(theirs.subset("layer", 2).get_matrices()[0], rdms.sel(layer=2)[:count, :count])
    assert theirs.pattern_descriptors["window_stimulus"][-1] == "s5"

    weight = lake["trf"].weight.sel(feature="speech_envelope")
    evoked = trf.to_evoked(weight.sel(condition="quiet"), lake["eeg"].position)
    assert (evoked.get_peak(mode="pos")[1], evoked.nave, evoked.comment) == (pytest.approx(0.08), 3, "speech_envelope")
    np.testing.assert_allclose(1e6 * evoked.data, weight.sel(condition="quiet").mean("participant"), rtol=1e-5)
    assert evoked.get_montage().get_positions()["ch_pos"]["Oz"][1] < -0.05
    with pytest.raises(InputError, match="Select one condition"):
        trf.to_evoked(weight)


def test_the_tables_hold_the_controls_of_a_study_that_follows_the_envelope(root):
    lake, table = package.open(root), pd.read_csv(root / "results/encoding.csv")
    assert list(table.columns[:8]) == ["model", "condition", "layer", "r", "ceiling", "unique", "p", "p_uncorrected"]
    for name in ("r", "unique"):
        np.testing.assert_allclose(
            table[name], lake["encoding/tiny"][name].mean(["participant", "channel"]).values.ravel(), atol=1e-6
        )
    assert (table.r_p < 0.05).all() and (table.p > 0.05).all()
    assert (
        (table.r < table.acoustic_r) & (table.acoustic_r < table.ceiling) & (table.ceiling < table.ceiling_high)
    ).all()
    assert ((table.ci_low < table.unique) & (table.unique < table.ci_high)).all()
    # The network was saved with the very weights that an untrained one gets from seed 0.
    np.testing.assert_allclose(table.untrained_r, table.r, atol=1e-6)
    controls, alignment = (pd.read_csv(root / f"results/{name}.csv") for name in ("controls", "alignment"))
    measured = alignment.query("response == 'eeg'")
    np.testing.assert_allclose(controls.query("measure == 'rho'").estimate, measured.rho, atol=1e-5)
    assert alignment.ceiling.count() == len(measured) == 4
    assert (controls.p.notna() | controls.note.notna()).all()
