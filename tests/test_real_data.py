"""Whole runs on public recordings."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import echolake as package
from echolake import features, media, simulate
from echolake.schemas.tables import Sound
from tests.studies import echolake, write_rows, write_settings


def test_real_eeg_follows_the_envelope_but_not_its_reverse(data, tmp_path, stack):
    folder, tables = data / "eeg_dtu", {}
    envelope = np.load(folder / "envelope.npy")
    write_rows(tmp_path / "stimuli.tsv", [{"stimulus": "passage", "envelope": "envelope.npy"}])
    trials = [{"participant": path.name[:3], "eeg": path, "stimulus": "passage"} for path in folder.glob("S*.npy")]
    write_rows(tmp_path / "trials.tsv", trials)
    own = {"envelope": {"column": "envelope", "sfreq": 64}}
    write_settings(tmp_path, {"eeg": {"clean": False, "sfreq": 64}, "features": own})
    for name, values, until in (("reversed", envelope[::-1], "stats"), ("forward", envelope, None)):
        np.save(tmp_path / "envelope.npy", values)
        stack.run(tmp_path, until=until)
        tables[name] = package.open(tmp_path)["trf_stats"].to_dataset().sel(feature="envelope").to_dataframe().iloc[0]
    print(pd.DataFrame(tables))
    assert tables["forward"].p < 0.01
    assert abs(tables["reversed"].gain) < tables["forward"].gain / 3
    eeg = package.open(tmp_path)["eeg"]
    assert (eeg.repeats == 3).all()
    assert eeg.bad.sel(participant="S11", channel="ch52")
    table = pd.read_csv(tmp_path / "results/quality.csv")
    print(table[["latency", "shift", "p", "flag"]])
    assert not table.flag.str.contains("peaks|others").any()
    assert "no scalp maps" in (tmp_path / "results/report.html").read_text()


@pytest.mark.slow
def test_real_speech_in_real_noise_with_simulated_eeg(data, tmp_path):
    noises, videos = sorted((data / "noise").glob("*.ogg")), sorted((data / "video").glob("*.mp4"))
    texts = [line.split("|")[1] for line in (data / "speech/ljspeech/metadata.csv").read_text().splitlines()]
    rows, drivers = [], {}
    for index, path in enumerate(sorted((data / "speech/ljspeech").glob("*.wav"))):
        sound = {"speech": path, "noise": noises[index % 4], "snr": 10}
        # The first clips have a punctuated transcript, and every other one of these goes through the aligner.
        words = {"transcript": texts[index] if index < 8 else "", "words": path.with_suffix(".TextGrid")}
        video = videos[index % 8 > 0]
        rows.append({"stimulus": path.stem, "trigger": index + 1, "video": video, **sound, **words})
        timed = features.read_words(words["words"])
        drivers[path.stem] = simulate.drivers(media.read_sound(Sound(**sound)), timed, video, loop=True)
        if index in (0, 2, 4, 6):
            rows[-1]["words"] = ""
    kernels = simulate.plant(drivers, 1.0)
    for number in range(4):
        raw = simulate.record(list(enumerate(drivers.values(), 1)), kernels, np.random.default_rng(number))
        simulate.write_bdf(raw, tmp_path / f"p{number}.bdf")
    write_rows(tmp_path / "stimuli.tsv", rows)
    write_rows(tmp_path / "trials.tsv", [{"participant": f"p{number}", "eeg": f"p{number}.bdf"} for number in range(4)])
    chosen = dict.fromkeys(["speech_envelope", "noise_envelope", "word_onset", "word_surprisal"])
    models = {"whisper": {"source": "openai/whisper-tiny"}, "wav2vec2": {"source": "facebook/wav2vec2-base-960h"}}
    write_settings(
        tmp_path, {"simulated": True, "features": chosen | {"optical_flow": {"loop": True}}, "models": models}
    )
    echolake("run", tmp_path)

    table = pd.read_csv(tmp_path / "results/trf.csv").set_index("feature")
    assert (table.p[["speech_envelope", "word_onset"]] < 0.01).all()
    assert table.p["word_surprisal"] > 0.05  # none was planted
    alignment = pd.read_csv(tmp_path / "results/alignment.csv").query("model == 'wav2vec2'")
    rho = alignment.pivot(index="layer", columns="response", values="rho")
    print(table, rho.round(3), sep="\n")
    assert scipy.stats.spearmanr(rho.index, rho.speech_envelope).statistic < -0.8
    assert rho.word_onset.loc[7:].median() > rho.word_onset.loc[:6].median()
    assert rho.word_onset.idxmax() > 6

    aligned = package.open(tmp_path)["words"].onset.sel(stimulus="LJ001-0001").dropna("position")
    expected = features.read_words(data / "speech/ljspeech/LJ001-0001.TextGrid").onset
    assert np.median(abs(aligned.values - expected)) < 0.04
