import mne
import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st
from pymatreader import read_mat
from scipy.io import savemat

from echolake import InputError, clock, eeg, simulate
from echolake.eeg.channels import assign
from echolake.eeg.triggers import steps

UNCLEANED = eeg.EegSettings(clean=False)


def session(seed=0, seconds=30, trials=2, **options):
    """A simulated recording with the triggers 1, 2..., and its planted kernels."""
    rng = np.random.default_rng(seed)
    stimuli = {f"s{code}": {"speech_envelope": rng.random(seconds * 128)} for code in range(1, trials + 1)}
    kernels = simulate.plant(stimuli, 1.0)
    return simulate.record(list(enumerate(stimuli.values(), 1)), kernels, rng, **options)


def scalp_of(raw, settings=eeg.EegSettings()):  # noqa: B008
    return eeg.clean(raw, settings).raw.get_data() * 1e6


@pytest.mark.parametrize("suffix", [".bdf", ".edf", ".vhdr", "_raw.fif", ".set", ".npy", ".npz", ".mat"])
def test_every_format_gives_the_same_trials(tmp_path, suffix):
    raw = session(seconds=5)
    raw.apply_function(lambda row: row - row.mean(), picks="eeg")
    durations, path = {"a": 5.0, "b": 5.0}, tmp_path / f"x{suffix}"
    events = eeg.find_triggers(raw)
    expected = eeg.epoch(eeg.clean(raw, UNCLEANED).raw, list(zip("ab", events.onset, strict=True)), durations)
    settings, rows = UNCLEANED, [(None, None)]
    if suffix == ".bdf":
        simulate.write_bdf(raw, path)
    elif suffix == "_raw.fif":
        raw.crop(tmin=1).save(path, verbose="error")
    elif suffix in (".npy", ".npz", ".mat"):
        array = raw.get_data(list(expected.channel.values)).T * 1e6
        np.save(path, array) if suffix == ".npy" else np.savez(path, eeg=array) if suffix == ".npz" else savemat(
            path, {"eeg": array}
        )
        settings = eeg.EegSettings(clean=False, sfreq=256, channels=list(expected.channel.values))
        rows = list(zip("ab", events.onset, strict=True))
    else:
        raw.drop_channels("Status").set_annotations(
            mne.Annotations(events.onset, 0, ["Stimulus/S  1", "Stimulus/S  2"])
        )
        raw.export(path, verbose="error")
    read = eeg.read(path, settings)
    trials = eeg.find_trials(read, rows, durations, {"1": "a", "2": "b"}, settings)
    result = eeg.epoch(eeg.clean(read, settings).raw, trials, durations)
    assert list(result.stimulus.values) == ["a", "b"]
    assert list(result.channel.values) == list(expected.channel.values)
    np.testing.assert_allclose(result, expected, atol=0.1)


@pytest.mark.parametrize("sfreq", [250, 500, 2048])
def test_a_click_lands_on_its_sample_through_the_whole_chain(tmp_path, sfreq):
    raw = session(seconds=20, sfreq=sfreq, background=1.0)
    onset = eeg.find_triggers(raw).onset[1]
    click = 200e-6 * np.exp(-0.5 * ((raw.times - onset - 7.0) / 0.01) ** 2)
    raw.apply_function(lambda row: row + click, picks=["Cz"])
    simulate.write_bdf(raw, tmp_path / "x.bdf")
    read, durations = eeg.read(tmp_path / "x.bdf"), {"a": 20.0}
    trials = eeg.find_trials(read, [(None, None)], durations, {"2": "a"})
    result = eeg.epoch(eeg.clean(read, eeg.EegSettings(clip=None, ica_components=0)).raw, trials, durations)
    assert result.sel(channel="Cz").squeeze().idxmax() == 7.0
    clipped = eeg.epoch(eeg.clean(read, eeg.EegSettings(ica_components=0)).raw, trials, durations)
    assert abs(clipped.sel(channel="Cz").squeeze().idxmax() - 7.0) <= 0.041


def test_the_chain_agrees_with_one_written_in_mne():
    raw = session(sfreq=512)
    ours = eeg.epoch(eeg.clean(raw, eeg.EegSettings(ica_components=0)).raw, [("a", 10.0)], {"a": 40.0}).squeeze()
    raw = raw.drop_channels("Status").apply_function(scipy.signal.detrend).resample(128, verbose="error")
    taps = scipy.signal.firwin(769, [0.5, 30], pass_zero=False, fs=128)
    raw.apply_function(
        lambda row: np.convolve(np.pad(row, 384, "reflect", reflect_type="odd"), taps, "valid")
    ).set_eeg_reference(["M1", "M2"], verbose="error")
    raw.set_channel_types(dict.fromkeys(["LEOG", "REOG", "UEOG", "DEOG"], "eog"), verbose="error")
    raw = mne.preprocessing.regress_artifact(raw, verbose="error")[0].pick(list(ours.channel.values))
    raw.apply_function(lambda row: row.clip(-6 * np.median(abs(row)), 6 * np.median(abs(row))))
    theirs = raw.filter(1, 10, verbose="error").crop(0, 60, include_tmax=False).resample(25, npad=640, verbose="error")
    expected = theirs.get_data()[:, 250:1250] * 1e6
    assert np.std(ours.values - expected) < 0.03 * expected.std()


@pytest.mark.parametrize("eog", [None, ()], ids=["by regression", "by ICA alone"])
def test_cleaning_removes_blinks(eog):
    settings = eeg.EegSettings(eog=eog, clip=None)
    blinking, still = session(seconds=60), session(seconds=60, blinks=0)
    planted = clock.band_pass(scalp_of(blinking, UNCLEANED) - scalp_of(still, UNCLEANED), eeg.Clock())
    cleaned = eeg.clean(blinking, settings)
    # The part of each cleaned channel that follows the blinks' course.
    course = planted[0] / np.linalg.norm(planted[0])
    left = np.sum((1e6 * cleaned.raw.get_data() @ course) ** 2) / np.sum(planted**2)
    print(f"{left:.2%} of the blinks' power is left")
    assert left < 0.02
    removed = [own for own in cleaned.components if own.removed]
    assert [own.removed for own in removed] == ([] if eog is None else ["peaked"])
    assert all(max(own.pattern, key=lambda name: abs(own.pattern[name])) in ("Fp1", "Fp2") for own in removed)


def test_bad_channels_are_interpolated_or_left_out():
    raw, good = session(), scalp_of(session())
    raw.apply_function(lambda row: 0 * row, picks=["C3"]).apply_function(lambda row: 50 * row, picks=["CP2"])
    cleaned = eeg.clean(raw)
    assert cleaned.bad == {"C3": "flat", "CP2": "wild"}
    index = cleaned.raw.ch_names.index("CP2")
    assert np.corrcoef(cleaned.raw.get_data()[index], good[index])[0, 1] > 0.7
    raw.rename_channels({name: f"E{name}" for name in raw.ch_names[:32]})
    assert "ECP2" not in eeg.clean(raw).raw.ch_names


def test_a_biosemi_cap_is_renamed_only_as_a_whole(tmp_path):
    raw = session(seconds=1)
    sockets = {name: f"A{number}" for number, name in enumerate(raw.ch_names[:32], 1)}
    simulate.write_bdf(raw, tmp_path / "x.bdf", sockets)
    read = eeg.read(tmp_path / "x.bdf")
    channels = assign(read.info, eeg.EegSettings())
    assert list(channels.scalp.values()) == list(sockets)
    assert (channels.reference, len(channels.eog)) == (["M1", "M2"], 4)
    assert "A3" in assign(read.drop_channels("A9").info, eeg.EegSettings()).scalp.values()


@given(
    idle=st.sampled_from([0, 254]),
    pulses=st.lists(st.tuples(st.integers(1, 200), st.integers(1, 5), st.booleans()), min_size=1, max_size=8),
)
def test_triggers_are_found_by_their_settled_value(idle, pulses):
    line, expected = [idle] * 20, []
    for code, length, ramps in pulses:
        expected.append((len(line), code))
        ramp = [code + 1] * (ramps and length > 1)
        line += [*ramp, *[code] * length, *ramp, *[idle] * 20]
    assert list(zip(*steps(np.array(line)), strict=True)) == expected


@given(sfreq=st.sampled_from([25.0, 64.0, 250.0, 1000.0]), onset=st.floats(8, 12), frequency=st.floats(2, 9))
def test_an_onset_between_samples_is_kept_exactly(sfreq, onset, frequency):
    wave = 1e-6 * np.sin(2 * np.pi * frequency * np.arange(30 * sfreq) / sfreq)
    raw = mne.io.RawArray(wave[None] + 0.02, mne.create_info(1, sfreq, "eeg"), verbose="error")
    trial = eeg.epoch(raw, [("a", onset)], {"a": 2.0}).squeeze()
    np.testing.assert_allclose(trial, np.sin(2 * np.pi * frequency * (onset + trial.time)), atol=0.01)


def test_resampling_does_not_depend_on_the_blocks(rng):
    signal = rng.standard_normal((5000, 2)) + 1000
    whole = clock.resample([signal], 500, 128)
    assert len(whole) == 1280
    np.testing.assert_allclose(clock.resample(np.array_split(signal, 7), 500, 128), whole, atol=1e-5)


def test_repeats_are_averaged_by_name_and_counted():
    raw, durations = eeg.clean(session(), UNCLEANED).raw, {"a": 4.0, "b": 2.0}
    first = eeg.epoch(raw, [("a", 3.0), ("b", 20.0)], durations)
    second = eeg.epoch(raw, [("a", 30.0)], durations)
    result = eeg.average([first, second.isel(channel=slice(None, None, -1))])
    assert (list(result.repeats.values), list(result.length.values)) == ([2, 1], [100, 50])
    np.testing.assert_allclose(
        result.eeg.sel(stimulus="a", channel=first.channel), (first[0] + second[0]) / 2, atol=1e-5
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(None, None)], "Its codes are: 1, 2"),
        ([("a", 70.0)], "recording has only"),
        ([("a", 1.0), ("a", 5.0)], "plays from"),
    ],
)
def test_trials_that_cannot_be_are_refused(rows, message):
    with pytest.raises(InputError, match=message):
        eeg.find_trials(session(), rows, {"a": 30.0}, {"7": "a"})


def test_latency_delays_the_trials():
    trials = eeg.find_trials(session(seconds=1), [("a", 1.0)], {"a": 1.0}, {}, eeg.EegSettings(latency=0.025))
    assert trials == [("a", 1.025, 0)]


def test_pickles_are_not_run(tmp_path):
    np.save(tmp_path / "pickle.npy", np.array([print], object))
    settings = eeg.EegSettings(sfreq=64)
    with pytest.raises(InputError, match="cannot be read as an array"):
        eeg.read(tmp_path / "pickle.npy", settings)


def test_bdf_agrees_with_eeglab(data):
    folder = data / "eeg_formats" / "bdf"
    expected = read_mat(folder / "test_bdf_eeglab.mat")["data"]
    np.testing.assert_allclose(eeg.read(folder / "test.bdf").get_data()[:72] * 1e6, expected, atol=0.02)
