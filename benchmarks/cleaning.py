"""One raw recording, from its file to its trials."""

from collections.abc import Mapping
from pathlib import Path

import mne
import numpy as np
import scipy.signal
import scipy.stats
from numpy.typing import NDArray

from benchmarks.race import CLIPS, MINUTES, RATE, SECONDS, Race, Venue
from benchmarks.recordings import EYES, MASTOIDS, write_recording
from echolake import eeg

_MARGIN = 3  # seconds of silence around a trial, for the filter that resamples it


def with_mne(path: Path, durations: Mapping[str, float]) -> dict[str, NDArray]:
    """The same steps by MNE: each trigger's trial (channel, time) in microvolts, at the clock's rate."""
    with mne.use_log_level("error"):
        raw = mne.io.read_raw_bdf(path, eog=EYES, preload=True)
        events, sfreq = mne.find_events(raw, mask=0xFFFF), raw.info["sfreq"]
        raw.drop_channels("Status").resample(128, method="polyphase")
        raw.filter(1, 29.5, picks="all", filter_length=769, l_trans_bandwidth=1, h_trans_bandwidth=1)
        reference = raw.get_data(MASTOIDS).mean(axis=0)
        raw.apply_function(lambda data: data - reference, picks="all", channel_wise=False).drop_channels(MASTOIDS)
        raw.set_eeg_reference([])
        mne.preprocessing.EOGRegression().fit(raw).apply(raw, copy=False).pick("eeg")
        options = {"ortho": True, "extended": True, "tol": 1e-3}
        ica = mne.preprocessing.ICA(30, method="picard", fit_params=options, max_iter=100, rng=0)
        sources = ica.fit(raw, decim=max(1, raw.n_times // 30_000)).get_sources(raw).get_data()
        power, hertz = mne.time_frequency.psd_array_welch(sources, 128, n_fft=256)
        slow, fast = (power[:, (hertz >= low) & (hertz <= high)].mean(axis=1) for low, high in ((2, 7), (20, 28)))
        ica.apply(raw, exclude=np.flatnonzero((scipy.stats.kurtosis(sources, axis=1) > 5) | (fast > 2 * slow)).tolist())
        raw.apply_function(lambda row: np.clip(row, -(limit := 6 * np.median(np.abs(row))), limit))
        data = 1e6 * raw.filter(1, 10, h_trans_bandwidth=2.5).get_data()
    trials = {}
    for sample, _, code in events:
        start, seconds = round((sample / sfreq - _MARGIN) * 128), durations[str(code)]
        trial = scipy.signal.resample_poly(
            data[:, start : start + round((seconds + 2 * _MARGIN) * 128)], 2 * RATE, 128, 1
        )
        trials[str(code)] = trial[:, 2 * _MARGIN * RATE :: 2][:, : round(seconds * RATE)]
    return trials


def race_cleaning(venue: Venue) -> Race:
    """The answer is each channel's standard deviation in each trial, in microvolts, and the start of the first."""
    share, path = 0.25 if venue.quick else 1, venue.folder / "raw.bdf"
    durations = {str(code): float(SECONDS) for code in range(1, round(2 * CLIPS * share) + 1)}
    if not path.exists():
        rng, samples = venue.rng, round((MINUTES * 60 / (2 * CLIPS) - 3.4) * 128)
        write_recording(path, [(int(code), {"speech_envelope": rng.random(samples)}) for code in durations], rng)

    def summary(trials: NDArray) -> NDArray:
        return np.concatenate([trials.std(axis=2).ravel(), 0.2 * trials[0, :, :100].ravel()])

    def ours() -> NDArray:
        raw = eeg.read(path)
        trials = eeg.find_trials(raw, [(None, None)], durations, {code: code for code in durations})
        return summary(eeg.epoch(eeg.clean(raw).raw, trials, durations).values)

    def theirs() -> NDArray:
        return summary(np.array(list(with_mne(path, durations).values())))

    note = f"both from {share * MINUTES:.0f} of {MINUTES} minutes" * venue.quick
    return Race(ours, {"MNE": theirs}, tolerance=0.3, turns=2, scale=1 / share, note=note)
