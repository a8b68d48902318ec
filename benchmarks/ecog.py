"""Build a study from public ECoG of one participant who heard 175 TIMIT sentences.

The recordings are course material of the Hamilton lab (github.com/libertyh/ECI2018, commit 8300b698, Lab1/data).
They state no licence, so they are not part of this project.
"""

import argparse
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import soundfile
from ruamel.yaml import YAML

AUDIO_RATE, RESPONSE_RATE = 16_000, 100
MODELS = {"whisper": "openai/whisper-tiny", "wav2vec2": "facebook/wav2vec2-base-960h"}


def write_study(data_directory: Path, sentence_table: Path, study_directory: Path, shuffle_seed: int | None) -> None:
    """Write the study's files.

    Args:
        data_directory: Holds `sample_stim_resp.hf5` and `sample_stim_waveform.hf5`.
        sentence_table: Has the columns `stimulus`, `first_sample`, `stop_sample` and `onset`.
        study_directory: Is created if it does not exist.
        shuffle_seed: If given, the trials' stimulus labels are permuted with this seed.
    """
    study_directory.mkdir(parents=True, exist_ok=True)
    sentences = pd.read_csv(sentence_table, sep="\t")
    with h5py.File(data_directory / "sample_stim_waveform.hf5") as file:
        audio = file["soundstim"][:]
    with h5py.File(data_directory / "sample_stim_resp.hf5") as file:
        np.save(study_directory / "high_gamma.npy", file["resp"][:])
    audio /= np.abs(audio).max()
    for row in sentences.itertuples():
        soundfile.write(study_directory / f"{row.stimulus}.wav", audio[row.first_sample : row.stop_sample], AUDIO_RATE)

    labels = sentences["stimulus"].to_numpy()
    stimuli = pd.DataFrame({"stimulus": labels, "speech": labels + ".wav"})
    if shuffle_seed is not None:
        labels = np.random.default_rng(shuffle_seed).permutation(labels)
    trials = pd.DataFrame({"participant": "P1", "eeg": "high_gamma.npy", "stimulus": labels})
    stimuli.to_csv(study_directory / "stimuli.tsv", sep="\t", index=False)
    trials.assign(onset=sentences["onset"]).to_csv(study_directory / "trials.tsv", sep="\t", index=False)
    settings = {
        "eeg": {"clean": False, "sfreq": RESPONSE_RATE},
        "models": {name: {"source": source} for name, source in MODELS.items()},
    }
    YAML().dump(settings, study_directory / "study.yaml")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ecog", description=__doc__)
    parser.add_argument("data_directory", type=Path, help="the Lab1/data directory of a clone of libertyh/ECI2018")
    parser.add_argument("sentence_table", type=Path, help="each sentence's samples in the audio, and its onset")
    parser.add_argument("study_directory", type=Path)
    parser.add_argument("--shuffle-seed", type=int, help="permute the sentences' labels, as a negative control")
    write_study(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
