"""One layer's encoding models of all participants in one condition, with its reduction and choice of penalty."""

from collections.abc import Callable

import numpy as np
import scipy.signal
import xarray as xr
from mtrf.model import TRF
from mtrf.stats import neg_mse
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeCV

from benchmarks.race import CHANNELS, CLIPS, PARTICIPANTS, RATE, SECONDS, Race, Venue
from echolake import clock, encoding, trf
from echolake.schemas.settings import Clock

FOLDS, WIDTH, COMPONENTS, LAGS = 5, 768, 32, 16
PENALTIES = np.logspace(1, 5, 9)

# From the training clips' scores and EEG, and the held-out clips' scores, to their prediction.
Peer = Callable[[NDArray, NDArray, NDArray], NDArray]


def _design(scores: NDArray) -> NDArray:
    windows = sliding_window_view(np.pad(scores, ((0, 0), (LAGS - 1, 0), (0, 0))), LAGS, axis=1)
    return windows.reshape(-1, COMPONENTS * LAGS)


def _scikit_learn(scores: NDArray, eeg: NDArray, held: NDArray) -> NDArray:
    return RidgeCV(PENALTIES * RATE).fit(_design(scores), np.concatenate(eeg)).predict(_design(held))


def _mtrf(scores: NDArray, eeg: NDArray, held: NDArray) -> NDArray:
    model = TRF(direction=1, metric=neg_mse)
    model.train(
        list(scores), list(eeg), RATE, 0, (LAGS - 1) / RATE, list(PENALTIES / len(eeg)), FOLDS - 1, verbose=False
    )
    return np.concatenate(model.predict(list(held)))


def race_encoding(venue: Venue) -> Race:
    """The answer is each participant's held-out r. The peers choose one penalty for all, which is fastest."""
    listeners = PARTICIPANTS // 4 if venue.quick else PARTICIPANTS
    rng, samples, taps = venue.rng, SECONDS * RATE, clock.band_taps(Clock(), RATE).astype(np.float32)
    sources = rng.standard_normal((CLIPS, samples, 64), np.float32) * np.geomspace(3, 0.3, 64, dtype=np.float32)
    layer = sources @ rng.standard_normal((64, WIDTH), np.float32) + rng.standard_normal(
        (CLIPS, samples, WIDTH), np.float32
    )
    eeg = 0.03 * np.roll(sources[..., :4], 3, axis=1) @ rng.standard_normal((4, listeners * CHANNELS), np.float32)
    eeg += rng.standard_normal(eeg.shape, np.float32)
    coords = {"stimulus": [f"s{index}" for index in range(CLIPS)], "time": np.arange(samples) / RATE}
    people = {"participant": range(listeners), "channel": range(CHANNELS)}
    labelled = xr.DataArray(eeg.reshape(CLIPS, samples, listeners, CHANNELS), coords | people)
    embedding = xr.DataArray(layer[:, None], {"stimulus": coords["stimulus"]}, ("stimulus", "layer", "frame", "dim"))
    settings = encoding.EncodingSettings(
        components=COMPONENTS, tmin=0, tmax=(LAGS - 1) / RATE, penalty=tuple(PENALTIES)
    )

    def ours() -> NDArray:
        design = encoding.Design(settings=settings, trf=trf.TrfSettings(folds=FOLDS, skip_onset=0))
        return encoding.fit(embedding, labelled, design)["r"].mean(["layer", "channel"]).values

    def with_peer(predict: Peer) -> Callable[[], NDArray]:
        def theirs() -> NDArray:
            frames, scores = scipy.signal.oaconvolve(layer, taps[None, :, None], "same", axes=1), []
            for fold in range(FOLDS):
                held = np.arange(CLIPS) % FOLDS == fold
                training = np.concatenate(frames[~held])
                deviations = training.std(axis=0)
                pca = PCA(COMPONENTS, svd_solver="covariance_eigh").fit(training / deviations)
                reduced = frames @ (pca.components_.T / deviations[:, None] / np.sqrt(pca.explained_variance_.mean()))
                a, b = predict(reduced[~held], eeg[~held], reduced[held]), np.concatenate(eeg[held])
                a, b = a - a.mean(axis=0), b - b.mean(axis=0)
                scores.append((a * b).sum(axis=0) / np.sqrt(np.square(a).sum(axis=0) * np.square(b).sum(axis=0)))
            return np.mean(scores, axis=0).reshape(listeners, -1).mean(axis=1)

        return theirs

    # himalaya's RidgeCV is made for more columns than rows, and here takes over 8 times as long as scikit-learn's.
    peers = {"mTRFpy": _mtrf, "scikit-learn": _scikit_learn}
    note = f"{listeners} participants, not scaled" * venue.quick
    return Race(ours, {name: with_peer(own) for name, own in peers.items()}, tolerance=0.003, turns=1, note=note)
