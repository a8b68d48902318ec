"""The noisy corpus and an experiment's stimuli: tables, LRS3's layout, splits and mixing."""

import itertools
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from echolake import InputError, media
from echolake.corpus import lrs3, stimuli
from echolake.corpus.mixing import Mixer, SceneCache
from echolake.corpus.sources import read_scenes, read_speech
from echolake.corpus.splits import Corpus, deal
from echolake.lake.fingerprint import Hasher
from echolake.schemas.finetuning import CorpusSettings, Scene, Utterance
from echolake.schemas.problems import Problems
from echolake.study.loading import stimuli_of
from echolake.study.settings import Settings
from tests.corpora import tones, write_movie
from tests.studies import echolake, read_rows, write_rows


def settings(**given):
    return CorpusSettings(speech="-", scenes="-", **given)


def read(reader, path, *arguments):
    problems = Problems()
    rows = reader(path, problems, *arguments)
    problems.raise_any()
    return rows


def scene(number, kind, filmed=60):
    files = {"noise": Path(f"{number}.wav"), "video": Path(f"{number}.mp4")}
    return Scene(**files, kind=kind, recording=str(number), seconds=filmed, filmed=filmed)


@given(st.lists(st.integers(1, 60), min_size=3, max_size=400), st.integers(0, 99))
def test_groups_are_dealt_by_their_shares_in_any_order(sizes, seed):
    groups = {str(index): size for index, size in enumerate(sizes)}
    dealt = deal(groups, (75, 15, 10), seed)
    assert dealt == deal(dict(reversed(groups.items())), (75, 15, 10), seed)
    filled = np.bincount([dealt[name] for name in groups], sizes)
    assert len(filled) == 3 and filled.all()
    assert np.abs(filled - np.array([0.75, 0.15, 0.1]) * sum(sizes)).max() <= 2 * max(sizes)


def test_no_speaker_or_recording_is_in_two_splits(rng):
    speakers = rng.zipf(1.6, 500).clip(max=40).repeat(1).tolist()
    speech = [
        Utterance(speech=Path(f"{name}-{clip}"), end=3, speaker=str(name), transcript="Don\u2019t, Zoë!")
        for name, count in enumerate(speakers)
        for clip in range(count)
    ]
    speech += [speech[0].model_copy(update=change) for change in ({"end": 20.1}, {"transcript": "..."})]
    scenes = [scene(f"r{number // 2}", "ab"[number < 40]) for number in range(80)]
    corpus = Corpus.of(speech, scenes, settings(leave_out=["7", "r0"]), 500)
    assert corpus.dropped == {"named in leave_out": speakers[7], "longer than 20 s": 1, "without words": 1}
    splits = corpus.splits.values()
    for names, total in (
        ([{own.speaker for own in split.utterances} for split in splits], 499),
        ([{own.recording for own in split.scenes} for split in splits], 39),
    ):
        assert sum(map(len, names)) == len(set().union(*names)) == total
    clips = np.array([len(split.utterances) for split in splits])
    np.testing.assert_allclose(clips / clips.sum(), [0.75, 0.15, 0.1], atol=0.002)
    assert all({own.kind for own in split.scenes} == {"a", "b"} for split in splits)
    assert corpus.splits["test"].utterances[0].transcript == "don't zoë"
    assert (
        Corpus.of(speech, scenes, settings(leave_out=["7", "r0"], seed=1), 500).splits["test"] != corpus.splits["test"]
    )
    with pytest.raises(InputError, match="need noise recordings of their own, and there are 2"):
        Corpus.of(speech, scenes[:4], settings(), 500)
    with pytest.raises(InputError, match="no video is incongruent"):
        Corpus.of(speech, scenes[:8], settings(video="incongruent"), 500)
    with pytest.raises(InputError, match="'r00', which is no speaker or recording"):
        Corpus.of(speech, scenes, settings(leave_out="r00"), 500)


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """Scenes of 50 frames. A frame's grey level and the sign pattern of its noise tell the scene and the frame."""
    folder, rows = tmp_path_factory.mktemp("scenes"), []
    noises = np.random.default_rng(1).choice([-0.2, 0.2], (4, 50, 640))
    for number, noise in enumerate(noises):
        frames = np.broadcast_to((50 * number + np.arange(50, dtype=np.uint8))[:, None, None], (50, 16, 16)).copy()
        write_movie(folder / f"{number}.mkv", noise.ravel(), frames)
        rows.append({"video": f"{number}.mkv", "class": ["road", "=yard"][number // 2]})
    write_rows(folder / "scenes.tsv", rows)
    return folder, noises.reshape(200, 640)


@pytest.mark.parametrize("video", ["congruent", "incongruent"])
def test_a_clip_has_the_stated_snr_and_the_stated_video(marked, tmp_path, video):
    folder, noises = marked
    scenes = read(read_scenes, folder / "scenes.tsv")
    cache = SceneCache(tmp_path, {own.noise: own.noise.stem for own in scenes})
    for own in scenes:
        cache.fill(own, True)
    soundfile.write(tmp_path / "speech.wav", speech := tones(["low", "high"] * 8), 16000, "FLOAT")
    levels, starts = [], set()
    for seed in range(24):
        # Some are longer than a scene.
        utterance = Utterance(speech=tmp_path / "speech.wav", start=0.16, end=[0.8, 2.4][seed % 2])
        clean = speech[2560 : round(utterance.end * 16000)]
        seeing, deaf, quiet = (
            Mixer(scenes, cache, settings(snr=(3, 9), video=video), sees).clip(
                utterance, np.random.default_rng(seed), noisy
            )
            for sees, noisy in ((True, 1), (False, 1), (True, 0))
        )
        np.testing.assert_array_equal(seeing.audio, deaf.audio)
        np.testing.assert_array_equal(seeing.pictures, quiet.pictures)
        np.testing.assert_allclose(quiet.audio, clean, atol=1e-7)
        noise = seeing.audio - clean
        levels.append(10 * np.log10(np.mean(clean**2) / np.mean(noise**2)))
        heard, seen = (noise.reshape(-1, 640) @ noises.T).argmax(1), seeing.pictures[:, 48, 48]
        starts.add(heard[0])
        assert (heard == seen).all() if video == "congruent" else (heard // 100 != seen // 100).all()
    assert 3 <= min(levels) < 5 and 7 < max(levels) <= 9
    assert len(starts) > 10


def test_scenes_that_share_a_file_are_one_recording_and_all_faults_are_listed(marked, tmp_path):
    folder = marked[0]
    rows = [(0, 0, "a"), (1, 1, "a"), (1, 2, "b"), (3, 3, "c")]
    table = [
        {"noise": folder / f"{n}.mkv", "video": folder / f"{v}.mkv", "class": "NA", "recording": r} for n, v, r in rows
    ]
    write_rows(tmp_path / "scenes.tsv", table)
    assert [own.recording for own in read(read_scenes, tmp_path / "scenes.tsv")] == ["a", "a", "a", "c"]

    soundfile.write(tmp_path / "a.wav", tones(["low"] * 8), 16000)
    lines = ["Speech;Speaker;Transcript;Start;End", "a.wav;01;one;0;0,5", "a.wav;01;one;0;0,6", "b.wav;01;two;;"]
    (tmp_path / "speech.csv").write_text("\n".join([*lines, "a.wav;;three;0,6;", "a.wav;02;four;700;900"]))
    with pytest.raises(InputError) as raised:
        read(read_speech, tmp_path / "speech.csv", ["transcript", "speaker"])
    faults = [
        "row 3: this stretch",
        "row 4, speech: the file 'b.wav'",
        "row 5, speaker: the cell is empty",
        "row 6: a.wav lasts 1.20",
    ]
    assert [sum(fault in message for message in raised.value.args) for fault in faults] == [1] * len(raised.value.args)


@pytest.mark.parametrize("kind", ["mp4 aac", "mkv aac", "mp4 mp3", "mkv mp3", "webm libopus", "mkv flac"])
def test_a_movies_sound_is_as_long_as_it_was_before_its_last_block_was_filled(tmp_path, rng, kind):
    suffix, codec = kind.split()
    with av.open(path := tmp_path / f"movie.{suffix}", "w") as movie:
        sound = movie.add_stream(codec, 48000, layout="mono")
        block = av.AudioFrame.from_ndarray(rng.uniform(-0.1, 0.1, (1, 21700)).astype(np.float32), "fltp", "mono")
        block.sample_rate, block.pts = 48000, 0
        movie.mux([*sound.encode(block), *sound.encode()])
    assert media.audio_duration(path) == pytest.approx(21700 / 48000, abs=0.001)
    assert len(media.read_audio(path)[0]) == 21700


def test_lrs3_is_read_as_it_is_distributed_and_long_clips_are_cut_at_pauses(tmp_path, rng):
    short = tones(["low", "high", "middle"])
    write_movie(tmp_path / "trainval/-talkA/50001.mp4", short)
    (tmp_path / "trainval/-talkA/50001.txt").write_text(
        "Text:  LOW {LG} HIGH MIDDLE\nConf:  4\n\nFRAME \tX \tY \tW \tH\n"
    )
    onsets = np.arange(40) * 0.5 + (np.arange(40) >= 17)
    timings = "".join(f"W{index} {onset:.2f} {onset + 0.45:.2f} 9.1\n" for index, onset in enumerate(onsets))
    write_movie(tmp_path / "pretrain/-talkA/00001.mp4", 0.1 * rng.standard_normal(21 * 16000), fps=1)
    (tmp_path / "pretrain/-talkA/00001.txt").write_text(f"Text:  MANY\nConf:  3\n\nWORD START END ASDSCORE\n{timings}")
    first, second, third = read(read_speech, tmp_path)
    assert {own.speaker for own in (first, second, third)} == {"-talkA"}
    assert [own.transcript.split() for own in (first, second)] == [
        [f"W{n}" for n in part] for part in (range(17), range(17, 40))
    ]
    assert (first.start, first.end, second.start, second.end) == pytest.approx((0, 8.65, 9.3, 20.95))
    assert len(media.read_audio(second.speech, 16000, second.start, second.end)[0]) == 186400
    # AAC delays the sound and fills up its last block. Neither may show.
    assert (third.transcript, third.seconds) == ("LOW HIGH MIDDLE", pytest.approx(0.45, abs=0.001))
    assert np.abs(media.read_audio(third.speech)[0] - short).max() < 0.05
    assert len(read(read_speech, tmp_path / "trainval")) == 1
    with pytest.raises(InputError, match="holds no clips"):
        lrs3.clips(tmp_path / "trainval/-talkA")


@given(st.integers(1, 8), st.integers(0, 4), st.integers(0, 99))
def test_each_video_is_shown_once_with_its_noise_and_once_with_another_classs(half, spare, seed):
    speech = [Utterance(speech=Path(str(number)), end=50 + number / 2) for number in range(2 * half)]
    scenes = [scene(number, "ab"[number % 2]) for number in range(2 * (half + spare))] + [scene("short", "a", 5)]
    heard, seen = zip(*stimuli.pair(speech, scenes, np.random.default_rng(seed)), strict=True)
    assert len(set(heard)) == len(speech)
    assert set(heard) == set(seen) and scenes[-1] not in heard
    assert all(own.kind != other.kind for own, other in zip(heard, seen, strict=True))


def test_stimuli_are_built_for_playing_and_for_a_study(marked, tmp_path):
    folder, noises = marked
    rows = []
    for number in range(4):
        soundfile.write(tmp_path / f"-{number}.wav", 3 * tones(["low", "high"] * (number + 2)), 16000)
        rows.append({"speech": f"-{number}.wav", "transcript": "=low high"})
    write_rows(tmp_path / "speech.tsv", rows)
    (tmp_path / "stimuli.tsv").write_text("stimulus\tspeech\n")
    arguments = "stimuli", tmp_path / "speech.tsv", folder / "scenes.tsv", tmp_path, "--snr", "-5", "5"
    assert "Wrote 8 stimuli" in echolake(*arguments).stdout
    assert "has stimuli already" in echolake(*arguments, status=2).stderr

    problems = Problems()
    built, _ = stimuli_of(tmp_path, Settings(), problems)
    table = read_rows(tmp_path / "stimuli.tsv").set_index("stimulus")
    assert not problems.messages and len({own.trigger for own in built.values()}) == 8
    assert not table.map(lambda cell: cell.startswith(("=", "-."))).any(axis=None)
    for name, row in built.items():
        played, speech, noise = (media.read_audio(path)[0] for path in (row.audio, row.speech, row.noise))
        assert -5 <= row.snr <= 5 and row.transcript == "=low high"
        assert 10 * np.log10(np.mean(speech**2) / np.mean((played - speech) ** 2)) == pytest.approx(row.snr, abs=0.01)
        movie = tmp_path / table.movie[name]
        np.testing.assert_array_equal(media.read_audio(movie)[0], played)
        seen = np.array([frame[0, 0] for _, frame in media.video_frames(movie, 16)])
        assert len(seen) == np.ceil(len(played) / 640)
        heard = (noise[: len(noise) // 640 * 640].reshape(-1, 640) @ noises.T).argmax(1)
        assert (
            (heard == seen[: len(heard)]).all() if row.condition == "congruent" else heard[0] // 100 != seen[0] // 100
        )
        assert Hasher(tmp_path).content(row.video) == Hasher(tmp_path).content(folder / f"{seen[0] // 50}.mkv")


def test_real_scenes_make_movies_that_play_to_their_end(data, tmp_path):
    pairs = (("city", "car-detection", "road"), ("wind", "park", "park"))
    rows = [{"noise": data / f"noise/{n}.ogg", "video": data / f"video/{v}.mp4", "class": kind} for n, v, kind in pairs]
    write_rows(tmp_path / "scenes.tsv", rows)
    for name in "ab":
        soundfile.write(tmp_path / f"{name}.wav", tones(["low"] * 4), 16000)
    write_rows(tmp_path / "speech.tsv", [{"speech": "a.wav"}, {"speech": "b.wav"}])
    for row in stimuli.build(tmp_path / "speech.tsv", tmp_path / "scenes.tsv", tmp_path / "new").itertuples():
        ours, theirs = (
            list(itertools.islice(media.video_frames(tmp_path / "new" / own, 64), 8)) for own in (row.movie, row.video)
        )
        np.testing.assert_allclose([time for time, _ in ours], [time for time, _ in theirs], atol=0.001)
        np.testing.assert_array_equal([frame for _, frame in ours], [frame for _, frame in theirs])
        assert media.video_duration(tmp_path / "new" / row.movie) < 1

    soundfile.write(tmp_path / "b.wav", np.ones(16000 * 100) / 2, 16000)
    with pytest.raises(InputError, match=r"no video lasts the 100\.0 s"):
        stimuli.build(tmp_path / "speech.tsv", tmp_path / "scenes.tsv", tmp_path / "none")
    assert not (tmp_path / "none").exists()
