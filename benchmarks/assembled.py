"""The papers' procedure as an expert would assemble it from MNE, torch, mTRFpy, SciPy and mixedlm, on two cores.

It does what the papers do and no more: no floors, intervals, checks, figures or stored arrays. To save time it
takes the first condition and the first half of the participants.
"""

import itertools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import av
import mne
import numpy as np
import pandas as pd
import scipy.signal
import scipy.stats
import soundfile
import torch
import transformers
from mtrf.model import TRF
from mtrf.stats import crossval
from numpy.typing import NDArray
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA

from benchmarks.analyses import with_mixedlm
from benchmarks.cleaning import with_mne
from benchmarks.networks import SFREQ, plain_base, plain_flow, plain_pass
from benchmarks.race import CHANNELS, RATE, RESPONSES
from echolake.networks.avhubert.front_ends import DECODED

SHUFFLES, PENALTY, SPAN = 101, 0.01, 48 * RATE

_base = cache(plain_base)


def _mixed(speech: str, noise: str) -> NDArray:
    """Both parts, at 0 dB."""
    parts = np.array([soundfile.read(path)[0] for path in (speech, noise)])
    parts[1] *= np.linalg.norm(parts[0]) / np.linalg.norm(parts[1])
    return parts / max(1, np.abs(parts.sum(axis=0)).max())


def _middle(values: NDArray) -> NDArray:
    """Of (..., time, column)."""
    start = max(0, (values.shape[-2] - SPAN) // 2)
    return values[..., start : start + SPAN, :]


@cache
def _gpt2() -> tuple:
    kinds = transformers.AutoTokenizer, transformers.AutoModelForCausalLM
    return tuple(kind.from_pretrained("openai-community/gpt2") for kind in kinds)


@torch.inference_mode()
def features(speech: str, noise: str, timings: str) -> NDArray:
    """(time, feature)"""
    slow = scipy.signal.resample_poly(np.abs(_mixed(speech, noise)), 128, SFREQ, axis=1, padtype="symmetric")
    slow = mne.filter.filter_data(slow, 128, 1, 10, h_trans_bandwidth=2.5, pad="symmetric")
    envelopes = scipy.signal.resample_poly(slow, 2 * RATE, 128, axis=1)[:, ::2]
    (tokenizer, model), words = _gpt2(), pd.read_csv(timings)
    encoded = tokenizer(" ".join(words["word"]), return_offsets_mapping=True)
    tokens = torch.tensor([tokenizer.bos_token_id, *encoded["input_ids"]])
    nats = torch.nn.functional.cross_entropy(model(tokens[None]).logits[0, :-1], tokens[1:], reduction="none")
    owners = np.searchsorted(np.cumsum(words["word"].str.len() + 1), [end for _, end in encoded["offset_mapping"]])
    samples, length = np.rint(words["onset"].to_numpy() * RATE).astype(int), envelopes.shape[1]
    impulses = np.bincount(samples, minlength=length), np.bincount(samples[owners], nats.numpy(), length)
    return np.column_stack([*envelopes, *impulses])


def embeddings(speech: str, noise: str, video: str, models: list[Path]) -> NDArray:
    """Each layer's pattern (layer of any model, value)."""
    with av.open(video) as file:
        grey = partial(av.video.reformatter.VideoReformatter().reformat, format="gray", interpolation="AREA", threads=1)
        scaled = (grey(own, DECODED, round(own.height * DECODED / own.width)) for own in file.decode(video=0))
        frames = [own.to_ndarray() for own in scaled]
    audio, pca = _mixed(speech, noise).sum(axis=0), PCA(205, svd_solver="covariance_eigh")
    layers = (layer for model in models for layer in plain_pass(_base(model), audio, np.array(frames)))
    return np.array([_middle(pca.fit_transform(layer.astype(float))).ravel() for layer in layers], np.float32)


def cleaned(path: str, durations: dict[str, float]) -> NDArray:
    """(trigger, time, channel), with the channels in the cap's order."""
    trials, names = with_mne(Path(path), durations), mne.io.read_raw_bdf(path).ch_names
    order = [names.index(name) for name in mne.channels.make_standard_montage("biosemi64").ch_names]
    return np.array([trials[code][order].T for code in durations])


def _fitted(x: NDArray, y: NDArray) -> TRF:
    model = TRF(direction=1)
    model.train(list(x[:, RATE:-RATE]), list(y[:, RATE:-RATE]), RATE, -0.2, 0.8, PENALTY / len(x), verbose=False)
    return model


def _clusters(x: NDArray, y: NDArray, weights: NDArray, rng: np.random.Generator) -> pd.DataFrame:
    info = mne.create_info(mne.channels.make_standard_montage("biosemi64").ch_names, RATE, "eeg")
    adjacency, rows = mne.channels.find_ch_adjacency(info.set_montage("biosemi64"), "eeg")[0], []
    for column, name in enumerate(RESPONSES[: x.shape[2]]):
        chance, shifted = 0, x.copy()
        for _ in range(SHUFFLES):
            shifted[..., column] = np.roll(x[..., column], rng.integers(RATE, x.shape[1] - RATE), axis=1)
            chance += _fitted(shifted, y).weights[column] / SHUFFLES
        difference = (weights[column] - chance).reshape(weights.shape[1], -1, CHANNELS).swapaxes(0, 1)
        p = mne.stats.permutation_cluster_1samp_test(difference, adjacency=adjacency)[2]
        rows.append(pd.DataFrame({"feature": name, "p": p}))
    return pd.concat(rows)


def _rdms(response: NDArray) -> NDArray:
    """(target, pair) from (clip, time, target)."""
    return np.array([pdist(target) for target in _middle(response).transpose(2, 0, 1)])


def _spearman(rdms: NDArray, layers: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """rho and p (layer, target)."""
    ranks, others = (scipy.stats.zscore(scipy.stats.rankdata(own, axis=1), axis=1) for own in (rdms, layers))
    squares, rho = np.array([squareform(own) for own in others]), others @ ranks.T / ranks.shape[1]
    first, second = np.triu_indices(squares.shape[1], 1)
    orders = (rng.permutation(squares.shape[1]) for _ in range(SHUFFLES))
    above = sum(squares[:, own[first], own[second]] @ ranks.T / ranks.shape[1] >= rho for own in orders)
    return rho, (above + 0.01) / (SHUFFLES + 0.01)


def analysis(x: NDArray, flow: NDArray, y: NDArray, layers: NDArray, models: int) -> NDArray:
    """Write one condition's tables, and return the mean rho (response, layer of any model)."""
    rng, model, sensory = np.random.default_rng(0), _fitted(x, y), np.stack([x[..., 0], flow], axis=2)
    data = list(x[:, RATE:-RATE]), list(y[:, RATE:-RATE]), RATE, -0.2, 0.8, PENALTY / len(x)
    r = crossval(TRF(direction=1), *data, k=min(10, len(x)), average=False, verbose=False)
    pd.Series(r).to_csv("r.csv")
    _clusters(x, y, model.weights, rng).to_csv("clusters.csv")

    x, rdms = np.concatenate([scipy.stats.zscore(x[..., :2], axis=1), x[..., 2:]], axis=2), []
    for column, weights in enumerate(model.weights[:, model.times > -1e-9]):
        padded = np.pad(x[..., column], ((0, 0), (len(weights) - 1, 0)))
        rdms.append(_rdms(np.lib.stride_tricks.sliding_window_view(padded, len(weights), 1) @ weights[::-1]))
    rdms += [_rdms(y), _rdms(y - _fitted(sensory, y).predict(list(sensory)))]
    rho, p = np.swapaxes([_spearman(own, layers, rng) for own in rdms], 0, 1)
    averaged = [_spearman(own.reshape(-1, CHANNELS, own.shape[1]).mean(axis=0), layers, rng)[0] for own in rdms[-2:]]
    pd.Series(scipy.stats.ttest_rel(*averaged, axis=1).pvalue).to_csv("fall.csv")

    cells = np.where(p <= 0.05, rho, 0)[:4].reshape(4, models, len(layers) // models, -1, CHANNELS)[:, :, :-1]
    for other, groups in itertools.product(range(1, models), ("abcd", "aabb")):
        own = cells[:, [0, other]]
        levels = [list(groups), *(range(size) for size in own.shape[1:])]
        index = pd.MultiIndex.from_product(levels, names=["feature", "model", "layer", "participant", "channel"])
        pairs = with_mixedlm(index.to_frame(index=False).astype(str).astype("category").assign(similarity=own.ravel()))
        np.savetxt(f"contrasts_{other}_{groups}.csv", pairs, delimiter=",")
    return rho.mean(axis=2)


def main() -> None:
    """In a folder that `benchmarks.papers` wrote."""
    mne.set_log_level("error")
    stimuli, trials = (pd.read_csv(f"{name}.tsv", sep="\t") for name in ("stimuli", "trials"))
    durations = {str(row.trigger): soundfile.info(row.speech).duration for row in stimuli.itertuples()}
    stimuli, trials, models = stimuli[: len(stimuli) // 2], trials[: len(trials) // 2], sorted(Path().glob("model*.pt"))
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        patterns = [pool.submit(embeddings, row.speech, row.noise, row.video, models) for row in stimuli.itertuples()]
        eeg = pool.map(cleaned, trials["eeg"], itertools.repeat(durations))
        x = pool.map(features, stimuli["speech"], stimuli["noise"], stimuli["words"])
        flow = pool.map(plain_flow, stimuli["video"])
        layers = np.array([pdist(layer) for layer in np.stack([own.result() for own in patterns], axis=1)])
        y = np.concatenate([own[: len(stimuli)] for own in eeg], axis=2)
    np.save("rho.npy", analysis(np.array(list(x)), np.array(list(flow)), y, layers, len(models)))


if __name__ == "__main__":
    main()
