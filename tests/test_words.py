"""Word timings, in the files of aligners and recognisers."""

import json

import numpy as np
import pandas as pd
import pytest

from echolake import InputError, features, simulate
from echolake.cli import main
from echolake.features import read_words, text
from tests.studies import edit_settings, read_rows, write_rows

EXPECTED = pd.DataFrame({"word": ["null", "Mr", "NA"], "onset": [0.5, np.nan, 1.0], "offset": [0.9, np.nan, 1.5]})
TIMED = [{"start": 0.5, "end": 0.9}, {}, {"start": 1.0, "end": 1.5}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("german.csv", "Word;Onset;Offset\nnull;0,5;0,9\nsp;0,9;1\nMr;;\nNA;1;1,5\n"),
        ("tokens.tsv", "word\tstart\tend\nnull\t0.5\t0.9\nnull\t0.5\t0.9\nMr\tn/a\tn/a\nNA\t1\t1.5\n"),
        ("gentle.csv", "null,<unk>,0.5,0.9\r\nMr,,,\r\nNA,na,1.0,1.5\r\n"),
        ("german_gentle.csv", "\ufeffnull;<unk>;0,5;0,9\r\nMr;;;\r\nNA;na;1;1,5\r\n;;;\r\n"),
        ("gentle.json", json.dumps({"words": [{"word": w, **t} for w, t in zip(EXPECTED.word, TIMED, strict=True)]})),
        (
            "whisperx.json",
            json.dumps(
                {"segments": [{"words": [{"word": f" {w}", **t}]} for w, t in zip(EXPECTED.word, TIMED, strict=True)]}
            ),
        ),
    ],
)
def test_every_format_gives_the_same_words(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    pd.testing.assert_frame_equal(read_words(tmp_path / name), EXPECTED)


def test_silence_is_no_word_and_an_unknown_word_keeps_its_onset(tmp_path):
    labels = pd.DataFrame({"word": ["sil", "one", "sp", "<unk>", "SIL"], "onset": range(5), "offset": range(1, 6)})
    simulate.write_textgrid(labels, 6, tmp_path / "words.TextGrid")
    (tmp_path / "words.TextGrid").write_text("\ufeff" + (tmp_path / "words.TextGrid").read_text())
    assert read_words(tmp_path / "words.TextGrid").to_numpy().tolist() == [["one", 1, 2], ["<unk>", 3, 4]]


@pytest.mark.parametrize(
    ("file", "tier", "count", "first"),
    [
        ("textgrid_variants/mary.TextGrid", None, 4, ("mary", 0.315)),
        ("textgrid_variants/mary_longfile_with_negative_zero.TextGrid", None, 4, ("mary", 0.315)),
        ("textgrid_variants/bobby_words_with_newlines_longfile_elan.TextGrid", None, 4, ('"""BOBBY""" Noun', 0.065)),
        ("textgrid_variants/acoustic_corpus.TextGrid", None, 59, ("this", 1.059)),
        ("textgrid_variants/mfa_test_phones_speaker1_speaker2_yes.TextGrid", "Speaker2 - words", 3, ("ASPIRIN", 0)),
        ("gentle/align.csv", None, 275, ("Traumatic", 5.23)),
        ("whisper/large_apollo11.mp3.words.json", None, 146, ("Apollo", 0.36)),
        ("podcast_gpt2xl/transcript.tsv", None, 5136, ("Act", 3.71)),
    ],
)
def test_real_files(data, file, tier, count, first):
    words = read_words(data / "words" / file, tier)
    assert (len(words), words.word[0], round(words.onset[0], 3)) == (count, *first)
    assert words.onset.isna().sum() == 5 * ("gentle" in file)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (
            "textgrid_variants/mfa_test_phones_speaker1_speaker2_yes.TextGrid",
            r"'Speaker1 - words', 'Speaker2 - words'.*words\.tier",
        ),
        ("textgrid_variants/all_tiers_have_the_same_name.TextGrid", r"tiers 'Mary'.*words\.tier"),
        ("alice/AliceChapterOne-EEG.csv", "goes back in time at word 175.*several stimuli"),
    ],
)
def test_real_files_that_are_ambiguous(data, file, message):
    with pytest.raises(InputError, match=message):
        read_words(data / "words" / file)


def test_an_aligners_words_are_matched_to_another_transcription_by_sequence(data, tmp_path):
    """Both have times, which the matching does not see, so they check it."""
    assert sum(len(read_words(path)) for path in (data / "speech/ljspeech").glob("*.TextGrid")) == 573
    counts, errors, by_position = np.zeros(2, int), [], []
    for segment, rows in pd.read_csv(data / "words/alice/AliceChapterOne-EEG.csv", keep_default_na=False).groupby(
        "Segment"
    ):
        rows.to_csv(tmp_path / "segment.csv", index=False)
        written = read_words(tmp_path / "segment.csv")
        timed = read_words(data / f"words/alice/DownTheRabbitHoleFinal_SoundFile{segment}.TextGrid")
        counts += len(written), len(timed)
        assert not written.word.str.contains("\x1a").any()
        owners = text.pair(written.word.tolist(), timed.word.tolist())
        errors += [written.onset[index] - timed.onset[own] for index, own in enumerate(owners) if own is not None]
        by_position += list((written.onset - timed.onset).dropna())
        assert text.shared(written.word.tolist(), timed.word.tolist()) > 0.8
    assert list(counts) == [2129, 1930]
    assert len(errors) > 1900 and np.mean(np.abs(errors) < 0.2) > 0.99 > 0.5 > np.mean(np.abs(by_position) < 0.2)


def test_untimed_words_are_counted_and_a_wrong_transcript_is_refused(study, capsys):
    EXPECTED.to_csv(study / "words.csv", index=False)
    rows = read_rows(study / "stimuli.tsv").assign(words="words.csv", transcript="Null, Mr Na!")
    write_rows(study / "stimuli.tsv", rows)
    edit_settings(study, features={"word_onset": None})
    assert main(["check", str(study)]) == 0
    assert "24 timed, 12 without a time" in capsys.readouterr().out
    write_rows(study / "stimuli.tsv", rows.assign(transcript="Quite another text."))
    assert main(["check", str(study)]) == 2
    assert "only 0% of the words in words.csv are in its transcript" in capsys.readouterr().err
    assert features.impulses(EXPECTED.onset.dropna(), 50).sum() == 2
