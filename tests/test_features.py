import av
import numpy as np
import pytest
import scipy.ndimage
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM, AutoTokenizer

from echolake import InputError, features, hub, media, simulate
from echolake.schemas.tables import Sound


@given(snr=st.floats(-30, 30), noise_length=st.integers(100, 9000), level=st.floats(0.01, 1))
def test_a_mixture_has_its_snr_and_does_not_clip(snr, noise_length, level):
    rng = np.random.default_rng(0)
    mixed = features.mix(level * rng.uniform(-1, 1, 4000), rng.standard_normal(noise_length), 8000, snr)
    assert 10 * np.log10(np.mean(mixed.speech**2) / np.mean(mixed.noise**2)) == pytest.approx(snr, abs=1e-6)
    np.testing.assert_allclose(mixed.audio, mixed.speech + mixed.noise, atol=1e-12)
    assert len(mixed.audio) == 4000
    assert np.abs(mixed.audio).max() <= 1


def test_the_played_audio_is_kept_and_stands_in_for_missing_speech(tmp_path, rng):
    for name, shape, sfreq in (("audio", 16000, 16000), ("speech", (44100, 2), 44100), ("noise", 3000, 8000)):
        soundfile.write(tmp_path / f"{name}.wav", rng.uniform(-0.1, 0.1, shape), sfreq)
    played = features.read_audio(tmp_path / "audio.wav")[0]
    full = media.read_sound(Sound(**{name: tmp_path / f"{name}.wav" for name in ("audio", "speech", "noise")}, snr=6))
    assert (full.audio == played).all()
    assert full.speech.std() / full.noise.std() == pytest.approx(2, rel=0.01)
    assert (media.read_sound(Sound(audio=tmp_path / "audio.wav")).speech == played).all()


@pytest.mark.parametrize("sfreq", [8000, 22050, 96000])
def test_the_envelope_follows_modulation_and_clicks(sfreq):
    time = np.arange(12 * sfreq) / sfreq
    envelope = features.envelope((0.5 + 0.3 * np.sin(2 * np.pi * 4 * time)) * np.sin(2 * np.pi * 997 * time), sfreq)
    middle = envelope.sel(time=slice(2, 10))
    assert len(envelope) == 300
    np.testing.assert_allclose(middle, 2 / np.pi * 0.3 * np.sin(2 * np.pi * 4 * middle.time), atol=0.003)
    assert features.envelope(1.0 * (abs(time - 7) < 0.001), sfreq).idxmax() == 7.0


@given(st.lists(st.floats(0, 3.999), max_size=30))
def test_impulses_keep_their_sum_and_their_times(onsets):
    series = features.impulses(onsets, 100)
    assert series.sum() == len(onsets)
    assert all(series.sel(time=min(onset, 3.96), method="nearest") or onset * 25 % 1 == 0.5 for onset in onsets)


def test_an_own_feature_is_resampled_in_place():
    wave = np.column_stack([np.sin(2 * np.pi * 3 * np.arange(400) / 100) + 7, np.arange(400) == 200])
    series = features.own_feature(wave, 100, 100)
    np.testing.assert_allclose(series[10:-10, 0], np.sin(2 * np.pi * 3 * series.time[10:-10]) + 7, atol=0.01)
    assert series[:, 1].idxmax() == 2.0
    assert (features.own_feature(wave[:100], 25, 100) == wave[:100]).all()
    with pytest.raises(InputError, match="Check the feature's sfreq"):
        features.own_feature(wave, 50, 100)


def write_video(path, fps, shifts):
    texture = scipy.ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((96, 128)), 2, mode="wrap")
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", rate=fps, width=128, height=96, pix_fmt="gray")
        for shift in shifts:
            picture = np.roll(128 + 40 * texture / texture.std(), shift, axis=1).clip(0, 255).astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="gray")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("fps", [10, 25, 50])
def test_optical_flow_is_the_true_speed_at_the_true_time(tmp_path, fps):
    steady = write_video(tmp_path / "steady.mkv", fps, np.arange(2 * fps) * (50 // fps))
    np.testing.assert_allclose(features.optical_flow(steady, 50), 50 / 128, rtol=0.1)
    jump = write_video(tmp_path / "jump.mkv", fps, 2 * (np.arange(2 * fps) >= 1.2 * fps))
    assert features.optical_flow(jump, 50).idxmax() == 1.2


def test_a_short_video_is_refused_unless_it_loops(tmp_path):
    video = write_video(tmp_path / "short.mkv", 25, 2 * (np.arange(25) >= 10))
    with pytest.raises(InputError, match="loop: true"):
        features.optical_flow(video, 75)
    looped = features.optical_flow(video, 75, loop=True)
    assert list(np.flatnonzero(looped > 0.5 * looped.max())) == [10, 35, 60]


def test_a_variable_frame_rate_goes_by_the_time_stamps(tmp_path):
    texture = scipy.ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((96, 128)), 2, mode="wrap")
    stamps = [*range(0, 1000, 20), *range(1000, 2001, 100)]
    with av.open(tmp_path / "varying.mkv", "w") as container:
        stream = container.add_stream("ffv1", rate=1000, width=128, height=96, pix_fmt="gray")
        for stamp in stamps:
            picture = np.roll(128 + 40 * texture / texture.std(), stamp // 20, axis=1).clip(0, 255).astype(np.uint8)
            frame = av.VideoFrame.from_ndarray(picture, format="gray")
            frame.pts = stamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    np.testing.assert_allclose(features.optical_flow(tmp_path / "varying.mkv", 50), 50 / 128, rtol=0.1)


def test_real_sounds_mix_at_their_snr_and_real_videos_keep_their_time(data):
    speech = data / "words/whisper/apollo11.mp3"
    for name, seconds in {"city": 24.7, "coffee-shop": 16.7, "train": 7.2, "wind": 14.8}.items():
        assert media.audio_duration(data / f"noise/{name}.ogg") == pytest.approx(seconds, abs=0.05)
        mixed = media.read_sound(Sound(speech=speech, noise=data / f"noise/{name}.ogg", snr=-5))
        assert (mixed.sfreq, len(mixed.audio) / 8000) == (8000, pytest.approx(89, abs=0.5))
        assert 20 * np.log10(mixed.speech.std() / mixed.noise.std()) == pytest.approx(-5, abs=0.05)
        assert np.abs(mixed.audio).max() <= 1 and mixed.noise[-8000:].std() > 0.1 * mixed.noise.std()
    stereo = data / "words/textgrid_variants/bobby_16bit_16khz_2ch.wav"
    np.testing.assert_allclose(features.read_audio(stereo)[0], soundfile.read(stereo)[0].mean(1), atol=1e-6)

    for name, frames, fps in (("car-detection", 377, 12.5), ("park", 17, 29.97)):
        stamps = [time for time, _ in media.video_frames(data / f"video/{name}.mp4", 16)]
        assert (len(stamps), np.median(np.diff(stamps))) == (frames, pytest.approx(1 / fps, rel=1e-3))
    flow = features.optical_flow(data / "video/car-detection.mp4", 200).values
    # Repeating each frame to reach 25 Hz would make every other sample zero.
    assert flow[::2].mean() == pytest.approx(flow[1::2].mean(), rel=0.05)
    with pytest.raises(InputError, match=r"park\.mp4 lasts 0\.\d+ s, but its stimulus 8\.00 s"):
        features.optical_flow(data / "video/park.mp4", 200)


@pytest.fixture(scope="module")
def direct():
    """GPT-2's surprisal of the last words of a text, straight from transformers."""
    folder = hub.resolve("openai-community/gpt2").folder()
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder)

    def nats(text):
        tokens = torch.tensor([[tokenizer.bos_token_id, *tokenizer.encode(text)]])
        with torch.inference_mode():
            return model(tokens, labels=tokens).loss.item() * (tokens.shape[1] - 1) if text else 0.0

    def surprisal(context, words):
        return nats(context + words) - nats(context)

    surprisal.model = model
    return surprisal


def test_surprisal_agrees_with_gpt2_on_the_transcripts_own_spelling(direct):
    shares = ["The", " Gutenberg,", " or", ' "forty-two', " line", ' Bible"', " of", " 1455,", " isn't", " naïve."]
    timed = ["the", "gutenberg", "or", "forty-two", "line", "bible", "of", "<unk>", "isn't", "naive"]
    expected = [direct("".join(shares[:index]), share) for index, share in enumerate(shares)]
    np.testing.assert_allclose(features.surprisal(timed, "".join(shares)), expected, atol=2e-3)


def test_surprisal_without_a_transcript(direct):
    expected = [direct("", "the"), direct("the", " cat")]
    result = features.surprisal(["THE", "<unk>", "CAT"])
    np.testing.assert_allclose(result, [expected[0], np.mean(expected), expected[1]], atol=1e-3)


@pytest.mark.slow
def test_surprisal_past_the_context_scores_each_word_once(direct, rng):
    words = list(rng.choice(["the", "dog", "ran", "home", "and", "slept"], 1100))
    result = features.surprisal(words)
    assert result[1000] == pytest.approx(direct(" ".join(words[:1000]), f" {words[1000]}"), abs=0.01)
    assert result[1023:].mean() == pytest.approx(result[500:1023].mean(), rel=0.1)
    assert len(set(result)) == 1100


@pytest.mark.slow
def test_surprisal_of_a_real_podcast_agrees_with_gpt2_also_past_its_context(data, direct):
    words = features.read_words(data / "words/podcast_gpt2xl/transcript.tsv").word.tolist()[:1050]
    result, tokenizer = (
        features.surprisal(words),
        AutoTokenizer.from_pretrained(hub.resolve("openai-community/gpt2").folder()),
    )
    assert result[:100].sum() == pytest.approx(direct("", " ".join(words[:100])), abs=0.01)
    # The second window starts at token 512, counting the start token, and scores from token 1,024 on.
    tokens = [tokenizer.bos_token_id, *tokenizer.encode(" ".join(words))]
    first = next(index for index in range(700, 1050) if len(tokenizer.encode(" ".join(words[:index]))) >= 1023)
    skipped = len(tokenizer.encode(" ".join(words[:first]))) + 1 - 512
    window = torch.tensor([tokens[512:]])
    with torch.inference_mode():
        loss = direct.model(window, labels=window.masked_fill(torch.arange(window.shape[1]) < skipped, -100)).loss
    assert 1100 < len(tokens) < 1536
    assert result[first:].sum() == pytest.approx(loss.item() * (window.shape[1] - skipped), abs=0.05)


def test_untimed_words_are_context_and_clitics_join_their_word(direct):
    result = features.surprisal(["Mr", "Smith", "'s", "here"])
    np.testing.assert_allclose(result[2:], [direct("Mr Smith", "'s"), direct("Mr Smith's", " here")], atol=1e-3)


def test_the_aligner_finds_words_that_were_put_at_known_times():
    audio, onsets = np.zeros(0, np.float32), []
    for sentence in ("Good morning.", "Nineteen.", "Tomorrow is fine."):
        spoken, sfreq = simulate.speak(sentence)
        onsets.append((len(audio) + np.argmax(abs(spoken) > 0.02)) / sfreq)
        audio = np.append(audio, spoken)
    words = features.align(audio, sfreq, "Good morning! 19. Tomorrow is fine.")
    assert list(words.word) == ["Good", "morning", "19", "Tomorrow", "is", "fine"]
    np.testing.assert_allclose(words.onset[[0, 2, 3]], onsets, atol=0.08)
    with pytest.raises(InputError, match="too long to have been said"):
        features.align(audio[:sfreq], sfreq, "many words " * 30)


@pytest.mark.parametrize("clips", [6, pytest.param(32, marks=pytest.mark.slow)])
def test_the_aligner_agrees_with_the_montreal_forced_aligner(data, clips):
    errors = []
    for path in sorted((data / "speech/ljspeech").glob("*.TextGrid"))[:clips]:
        expected = features.read_words(path)
        words = features.align(
            *features.read_audio(path.with_suffix(".wav")), " ".join(expected.word).replace("<unk>", "0")
        )
        errors += list(words.onset - expected.onset)
    print(f"{len(errors)} onsets: median error {np.median(np.abs(errors)):.4f} s, bias {np.median(errors):+.4f} s")
    assert np.median(np.abs(errors)) < 0.03
