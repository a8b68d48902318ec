"""Recordings as labs have them: odd channels, gaps, drifting clocks, cut files, and real ones."""

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from echolake import InputError, eeg, media, simulate
from echolake.eeg import gaps, samples
from echolake.eeg.channels import assign, standard_positions
from echolake.eeg.participant import process
from echolake.schemas.tables import Recording, Timing
from tests.test_eeg import UNCLEANED, scalp_of, session

PLAIN = eeg.EegSettings(ica_components=0, clip=None)
CAP = list(standard_positions("biosemi32"))


def named(names, settings=PLAIN):
    return assign(mne.create_info(names, 100, "eeg"), settings)


def test_names_are_made_standard_and_extra_electrodes_are_set_apart():
    channels = named([*(f"EEG {name.upper()}-Ref" for name in CAP), "EP1", "A2", "VEOGo", "EXG3"])
    assert list(channels.scalp.values()) == CAP and np.isfinite(channels.positions).all()
    assert (channels.eog, channels.others) == (["VEOGo"], ["EP1", "A2", "EXG3"])
    channels = named([*CAP, "EP1", "A2"], eeg.EegSettings(scalp="EP1", ignore="Oz", reference="A2"))
    assert (list(channels.scalp)[-1], channels.reference, channels.others) == ("EP1", ["A2"], ["Oz"])
    net = [f"E{number}" for number in range(1, 129)]
    assert np.isnan(named(net).positions).all()
    assert np.isfinite(named(net, eeg.EegSettings(montage="GSN-HydroCel-128")).positions).all()


@pytest.mark.parametrize("change", [lambda raw: raw, lambda raw: raw.drop_channels("Fp1"), lambda raw: raw.crop(1)])
def test_streamed_samples_are_those_that_mne_reads(tmp_path, monkeypatch, change):
    simulate.write_bdf(session(seconds=5), tmp_path / "a.bdf")
    monkeypatch.setattr(samples, "_BLOCK_VALUES", 2**13)
    raw = change(mne.io.read_raw_bdf(tmp_path / "a.bdf", verbose="error"))
    names = ["Status", *raw.ch_names[-2::-3]]
    blocks = list(samples.blocks(raw, names))
    assert len(blocks) > 2
    np.testing.assert_allclose(np.hstack(blocks), raw.get_data(names), rtol=1e-12, atol=1e-15)


def test_a_bad_channel_is_interpolated_beside_one_without_a_place():
    raw = session(seconds=5).rename_channels({"Oz": "X1"})
    cleaned = eeg.clean(raw, PLAIN.model_copy(update={"scalp": ("X1",), "bad_channels": ("Cz",)}))
    assert cleaned.bad == {"Cz": "marked"} and {"Cz", "X1"} <= set(cleaned.raw.ch_names)
    assert np.corrcoef(cleaned.raw.get_data("Cz"), eeg.clean(raw, PLAIN).raw.get_data("Cz"))[0, 1] > 0.7
    raw.apply_function(lambda row: 50 * row, picks=["Pz"])
    assert [eeg.clean(raw, PLAIN.model_copy(update={"good_channels": own})).bad for own in ((), ("Pz",))] == [
        {"Pz": "wild"},
        {},
    ]


@pytest.mark.parametrize("channels", [["Cz"], ["M1"], "eeg"])
def test_a_second_of_nan_is_named_and_does_not_spread(channels):
    raw = session()
    broken = raw.copy().apply_function(
        lambda row: np.where((raw.times >= 20) & (raw.times < 21), np.nan, row), channels
    )
    cleaned = eeg.clean(broken, PLAIN)
    assert gaps.describe(cleaned.gaps).startswith("20 to 21 s in " + ("Fp1" if channels == "eeg" else channels[0]))
    ours, whole = (eeg.epoch(own.raw, [("a", 5.0)], {"a": 50.0})[0] for own in (cleaned, eeg.clean(raw, PLAIN)))
    away = abs(ours.time + 5 - 20.5) > 1.5
    assert abs(ours - whole).sel(time=away).max() < 0.2 * whole.std()
    assert abs(ours).max() <= 1.01 * abs(whole).max()


def test_a_channel_that_is_mostly_nan_is_bad():
    raw = session(seconds=5)
    raw.apply_function(lambda row: np.where(raw.times > 8, np.nan, row), ["Pz"])
    assert eeg.clean(raw, PLAIN).bad == {"Pz": "gaps"}


@given(st.lists(st.tuples(st.integers(0, 199), st.integers(1, 60)), max_size=4), st.integers(1, 9))
def test_gaps_are_bridged_alike_in_any_blocks(holes, pieces):
    signal = np.random.default_rng(0).standard_normal((200, 2)) + 1000
    for start, length in holes:
        signal[start : start + length, 0] = np.nan
    found = [[], []]
    whole, parts = (
        np.concatenate(list(gaps.bridged(np.array_split(signal, count), "ab", 1, own)))
        for count, own in zip((1, pieces), found, strict=True)
    )
    assert found[0] == found[1]
    assert sum(gap.end - gap.start for gap in found[0]) == np.isnan(signal).sum()
    for result in (whole, parts):
        np.testing.assert_allclose(np.diff(result, axis=0), np.nan_to_num(np.diff(signal, axis=0)), atol=1e-9)


def drifting(ppm, stop=None):
    """Two trials of 200 s, each a 5 Hz wave by the sound's clock, with the triggers 1 and 2 and the end 9."""
    stretch, time = 1 + ppm * 1e-6, np.arange(440_000) / 1000
    wave = np.sin(2 * np.pi * 5 * (time - np.where(time < 215, 5, 220)) / stretch)
    raw = mne.io.RawArray(1e-6 * wave[None], mne.create_info(1, 1000, "eeg"), verbose="error")
    return raw.set_annotations(
        mne.Annotations([5, 5 + 200 * stretch, 220, stop or 220 + 200 * stretch], 0, list("1929"))
    )


@pytest.mark.parametrize("ppm", [25, -200])
def test_drift_is_measured_from_ends_and_corrected(ppm):
    raw, durations, codes = drifting(ppm), {"a": 200.0, "b": 200.0}, {"1": "a", "2": "b"}
    ways = {
        "triggers": eeg.find_trials(raw, [(None, None)], durations, codes, ends={"a": "9", "b": "9"}),
        "offsets": eeg.find_trials(raw, [("a", 5, 205 + ppm * 2e-4), ("b", 220)], durations, {}),
        "setting": eeg.find_trials(raw, [(None, None)], durations, codes, eeg.EegSettings(drift=ppm)),
        "none": eeg.find_trials(raw, [(None, None)], durations, codes),
    }
    for way, trials in ways.items():
        cut = eeg.epoch(raw, trials, durations)
        error = abs(cut - np.sin(2 * np.pi * 5 * cut.time)).max()
        assert (
            (np.isnan(trials.drift) and error > 0.1)
            if way == "none"
            else (abs(trials.drift - ppm) < 0.1 and error < 0.01)
        )


def test_a_trial_that_was_broken_off_or_cut_stops_the_run_until_it_is_excluded():
    given = [(None, None)], {"a": 200.0, "b": 200.0}, {"1": "a", "2": "b"}, PLAIN
    with pytest.raises(InputError, match=r"'b' at 220 s: it ends after 183\.750 s, but its stimulus lasts 200\.000 s"):
        eeg.find_trials(drifting(0, 403.75), *given, {"a": "9", "b": "9"})
    with pytest.raises(InputError, match=r"no trigger 8 ends it\. Its codes are: 1, 2, 9"):
        eeg.find_trials(drifting(0), *given, {"a": "8"})
    trials = eeg.find_trials(drifting(0, 403.75), *given, {"a": "9", "b": "9"}, ["b@220"])
    assert (trials, trials.excluded) == ([("a", 5, 0)], [("b", 220, 0)])
    raw = drifting(0)
    raw.annotations.append(100, 0, "boundary")
    with pytest.raises(InputError, match=r"'a' runs from 5 to 205 s: the recording was cut at 100 s"):
        eeg.find_trials(raw, *given)


@pytest.mark.parametrize("records", [None, b"-1      "])
def test_a_bdf_is_read_to_its_real_end(tmp_path, records):
    simulate.write_bdf(session(seconds=10), tmp_path / "whole.bdf")
    content = bytearray((tmp_path / "whole.bdf").read_bytes())
    content[236:244] = records or content[236:244]
    (tmp_path / "cut.bdf").write_bytes(content[: 256 * 40 + int(20.5 * 39 * 256 * 3)])
    whole, cut = eeg.read(tmp_path / "whole.bdf"), eeg.read(tmp_path / "cut.bdf")
    np.testing.assert_array_equal(cut.get_data(), whole.get_data(stop=20 * 256))
    with pytest.raises(InputError, match=r"^'b' runs from 1\d.* the recording has only 0 to 20 s"):
        eeg.find_trials(cut, [(None, None)], {"a": 10, "b": 10}, {"1": "a", "2": "b"})


def test_high_bits_are_masked_and_the_mask_can_be_set():
    status = np.full(100, 0x11FF00)
    status[[20, 60]] += [5, 7]
    raw = mne.io.RawArray(status[None], mne.create_info(["Status"], 100, "stim"), verbose="error")
    assert eeg.find_triggers(raw).to_numpy().tolist() == [[0.2, str(0xFF05)], [0.6, str(0xFF07)]]
    assert eeg.find_triggers(raw, 255).to_numpy().tolist() == [[0.2, "5"], [0.6, "7"]]


def test_eeg_that_ends_a_little_early_is_trimmed_from_the_same_onset():
    raw, durations = drifting(0), {"a": 20.0}
    whole, short = (
        eeg.epoch(own, eeg.find_trials(own, [("a", 5.0)], durations, {}), durations)
        for own in (raw, raw.copy().crop(0, 24.699))
    )
    assert (whole.sizes["time"], short.sizes["time"]) == (500, 493)
    np.testing.assert_allclose(short[..., :450], whole[..., :450], atol=0.01)


def test_ica_keeps_to_the_rank_and_to_the_users_choice():
    raw = session(seconds=60).pick([*CAP[:10], "Status"]).set_eeg_reference(verbose="error")
    raw.apply_function(lambda row: raw.get_data(CAP[:2]).mean(0), [CAP[2]])
    settings = eeg.EegSettings(clip=None)
    found = eeg.clean(raw, settings)
    assert len(found.components) == 8
    (blink,) = (number for number, own in enumerate(found.components, 1) if own.removed)
    kept, other = eeg.clean(raw, settings, chosen={blink: False}), blink % 8 + 1
    np.testing.assert_allclose(1e6 * kept.raw.get_data(), scalp_of(raw, PLAIN), atol=1e-6)
    swapped = eeg.clean(raw, settings, chosen={blink: False, other: True})
    assert [number for number, own in enumerate(swapped.components, 1) if own.removed == "chosen"] == [other]
    taken = 1e6 * (kept.raw.get_data() - swapped.raw.get_data()).std(axis=1)
    np.testing.assert_allclose(taken, np.abs(list(swapped.components[other - 1].pattern.values())), rtol=1e-6)
    with pytest.raises(InputError, match="8 components, so none is number 9"):
        eeg.clean(raw, settings, chosen={9: True})


def test_several_files_are_joined_by_name_and_each_is_reported(tmp_path):
    raw = session(seconds=10)
    raw.save(tmp_path / "a_raw.fif", fmt="double", verbose="error")
    raw.reorder_channels(raw.ch_names[::-1]).save(tmp_path / "b_raw.fif", fmt="double", verbose="error")
    files = [Recording(path=path, name=path.name, rows=[(None, None, None)]) for path in sorted(tmp_path.iterdir())]
    timing = Timing(durations={"a": 10, "b": 10}, triggers={"1": "a", "2": "b"}, ends={}, excluded=["b"])
    (both, quality), (one, _) = (process(own, timing, PLAIN, eeg.Clock(), 0) for own in (files, files[:1]))
    np.testing.assert_allclose(both.eeg, one.eeg, atol=1e-3)
    assert (both.repeats.item(), list(quality.file), list(quality.trials)) == (2, ["a_raw.fif", "b_raw.fif"], [1, 1])
    # The simulated mains hum of 0 to 8 µV is there before, and gone after.
    hum = quality.spectrum.sel(frequency=50).isel(recording=0)
    assert hum.sel(cleaning="before") > 1 and hum.sel(cleaning="after") < 1e-3


@pytest.mark.parametrize(
    ("file", "scalp", "placed", "others", "codes"),
    [
        ("bdf/test.bdf", 64, 64, "EXG1 EXG5 EXG8", {"128": 1}),
        ("bdf/test_bdf_stim_channel.bdf", 3, 3, "", {"1": 7, "2": 1, "4": 1}),
        ("bdf/Newtest17-256.bdf", 16, 0, "", {"255": 40, "254": 40}),
        ("bdf/MK2_speedmode0_CMS_not_in_range_battery_charged.bdf", 1, 0, "", {"254": 1}),
        (
            "brainvision/test.vhdr",
            26,
            26,
            "CP5 CP6 HL HR Vb ReRef",
            {"253": 2, "255": 5, "Event/254": 3, "Response/R255": 1, "SyncStatus/Sync On": 1, "Optic/O  1": 1},
        ),
        ("brainvision/test_old_layout_latin1_software_filter.vhdr", 24, 24, "A2", {"New Segment/": 1}),
        (
            "edf/test.edf",
            136,
            0,
            "Ergo-Left Ergo-Right",
            {"4096": 7, "4100": 6, "4352": 1, "start": 1, "type A": 3, "type B": 1},
        ),
        ("edf/duplicate_channel_labels.edf", 3, 0, "", {}),
        ("fif/test_bin_raw.fif", 32, 0, "", {"253": 2, "254": 3, "255": 5}),
        ("cnd/dataSub1.mat", 4, 4, "", {str(number): 1 for number in range(1, 21)}),
    ],
)
def test_real_recordings(data, file, scalp, placed, others, codes):
    raw = eeg.read(data / "eeg_formats" / file)
    channels = assign(raw.info, eeg.EegSettings(clean=scalp > 1))
    assert (
        len(channels.scalp),
        np.isfinite(channels.positions[:, 0]).sum(),
        " ".join(channels.others),
        eeg.find_triggers(raw).code.value_counts().to_dict(),
    ) == (scalp, placed, others, codes)
    if scalp > 1:
        assert np.isfinite(scalp_of(raw)).all()
    else:
        with pytest.raises(InputError, match="flat"):
            eeg.clean(raw, UNCLEANED)


def test_real_files_that_hold_no_recording_are_refused_by_their_cause(data):
    for file, message in (
        ("bdf/test_bdf_eeglab.mat", "no array called 'eeg', only: data"),
        ("cnd/dataStim.mat", "no array called 'eeg', only: stim"),
        ("brainvision/test.eeg", r"Use one of: .*\.vhdr"),
    ):
        with pytest.raises(InputError, match=message):
            eeg.read(data / "eeg_formats" / file)


def test_a_real_wild_channel_is_found_and_left_out(data):
    settings = eeg.EegSettings(clean=False, sfreq=64)
    cleaned = eeg.clean(eeg.read(data / "eeg_dtu/S11_trial1.npy", settings), settings)
    assert (cleaned.bad, len(cleaned.raw.ch_names)) == ({"ch52": "wild"}, 63)


def test_cnds_trials_keep_their_values(data):
    path = data / "eeg_formats/cnd/dataSub1.mat"
    raw, struct = eeg.read(path), media.read_variable(path, "eeg")
    assert assign(raw.info, PLAIN).reference == ["M1", "M2"]
    for onset, trial in zip(eeg.find_triggers(raw).onset, struct["data"], strict=True):
        ours = 1e6 * raw.get_data(start=round(128 * onset))[:4, :11].T
        np.testing.assert_allclose(ours - ours[0], trial - trial[0], atol=1e-6)
