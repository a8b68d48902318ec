"""Read sound, video and plain arrays, and mix speech with noise."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from echolake.schemas.problems import InputError, reading
from echolake.schemas.tables import Sound

MOVIES = (".mp4", ".m4a", ".m4v", ".mov", ".mkv", ".webm", ".avi")
SLACK = 0.25  # seconds by which a video or an array may fall short of its sound: encoders lose a few frames
_AUDIO = "audio (WAV, FLAC, MP3, Ogg, or a movie's)"


@dataclass(frozen=True)
class Mixture:
    """Mono signals of one length and rate. `speech` and `noise` are at their levels in `audio`."""

    audio: NDArray
    speech: NDArray
    noise: NDArray
    sfreq: float


def audio_duration(path: Path) -> float:
    if path.suffix.lower() in MOVIES:
        return _sound_track_duration(path)
    with reading(path, _AUDIO):
        return float(soundfile.info(path).duration)


def read_audio(
    path: Path | str, sfreq: float | None = None, start: float = 0.0, end: float | None = None
) -> tuple[NDArray, float]:
    """A sound file or a movie's sound as a mono signal in [-1, 1], and its rate. `start` and `end` are in seconds."""
    with reading(path, _AUDIO):
        if Path(path).suffix.lower() in MOVIES:
            samples, native = _sound_track(Path(path), min(end or np.inf, audio_duration(Path(path))))
            samples = samples[round(start * native) :]
        else:
            with soundfile.SoundFile(path) as file:
                native = file.samplerate
                first = file.seek(round(start * native)) if start else 0
                samples = file.read(round(end * native) - first if end else -1, "float32", always_2d=True)
    if not np.isfinite(samples).all():
        raise InputError(f"{path} holds NaN or infinite samples. Export it again.")
    return convert(samples, native, sfreq or native), sfreq or native


@contextmanager
def stream_of(path: Path, kind: str) -> Iterator[Any]:
    """A file's first stream of `audio` or `video`, as PyAV gives it."""
    import av

    # FFmpeg is handed the open file, so that it takes no part of a name for a protocol.
    with reading(path, kind), path.open("rb") as file, av.open(file, mode="r") as container:
        if not (streams := getattr(container.streams, kind)):
            raise InputError(f"{path} has no {kind} stream. Name a file that has one.")
        yield streams[0]


def _stamped(stream: Any) -> Iterator[Any]:
    return (packet for packet in stream.container.demux(stream) if packet.pts is not None)


def _sound_track_duration(path: Path) -> float:
    """From the time stamps. Only the decoder knows how much of the last block is filling, so a few are decoded."""
    with stream_of(path, "audio") as stream:
        first = next(packets := _stamped(stream))
        *_, last = (frame for packet in deque(chain([first], packets), 3) for frame in packet.decode())
        # What comes before time 0 only primes the decoder.
        return float((last.pts - max(first.pts, 0)) * stream.time_base + Fraction(last.samples, last.sample_rate))


def _sound_track(path: Path, seconds: float) -> tuple[NDArray, int]:
    """The first `seconds` (time, channel). Codecs fill up their last block, which is left out."""
    import av

    with stream_of(path, "audio") as stream:
        floats, length, blocks = av.AudioResampler("fltp"), round(seconds * stream.cctx.rate), []
        missing = length
        for frame in stream.container.decode(stream):
            blocks += [own.to_ndarray() for own in floats.resample(frame)]
            if (missing := missing - frame.samples) <= 0:
                break
        return np.concatenate(blocks, axis=1).T[:length], stream.cctx.rate


def convert(audio: NDArray, sfreq: float, target: float) -> NDArray:
    """Audio (time) or (time, channel) as mono float32 at another rate."""
    audio = np.asarray(audio, np.float32)
    mono = audio.mean(axis=1) if audio.ndim == 2 else audio
    return mono if sfreq == target else soxr.resample(mono, sfreq, target)


def mix(speech: NDArray, noise: NDArray, sfreq: float, snr: float = 0.0) -> Mixture:
    """Add noise, looped or cut to the speech's length, at `snr` dB of mean power over that length.

    Both are turned down together if their sum would clip.
    """
    noise = np.resize(noise, len(speech))
    speech_power, noise_power = (float(np.mean(np.square(part, dtype=np.float64))) for part in (speech, noise))
    if not (speech_power and noise_power):
        silent = "noise" if speech_power else "speech"
        raise InputError(f"the {silent} is silent, so no mixture has an SNR of {snr:g} dB. Name another file.")
    noise = noise * (speech_power / noise_power / 10 ** (snr / 10)) ** 0.5
    audio = speech + noise
    peak = max(1.0, float(np.abs(audio).max()))
    return Mixture(audio / peak, speech / peak, noise / peak, sfreq)


def read_sound(sound: Sound) -> Mixture:
    """What a listener heard, and its parts. Without a `speech` file, `audio` stands for the speech."""
    path = sound.audio or sound.speech or sound.noise
    if path is None:
        raise InputError("the stimulus has no sound. Fill its 'speech' or 'audio' column.")
    played, sfreq = read_audio(path)
    silence = np.zeros_like(played)
    if not (sound.audio or sound.speech):
        return Mixture(played, silence, played, sfreq)
    speech = played
    if sound.audio and sound.speech:
        speech = np.concatenate([read_audio(sound.speech, sfreq)[0], silence])[: len(played)]
    if sound.noise is None:
        return Mixture(played, speech, silence, sfreq)
    mixed = mix(speech, read_audio(sound.noise, sfreq)[0], sfreq, sound.snr)
    return Mixture(played, mixed.speech, mixed.noise, sfreq) if sound.audio else mixed


def video_duration(path: Path) -> float:
    """Seconds from the first frame to the end of the last, from the time stamps and with no decoding."""
    with stream_of(path, "video") as stream:
        spans = [(packet.pts, packet.pts + (packet.duration or 0)) for packet in _stamped(stream)]
        return float((max(end for _, end in spans) - min(start for start, _ in spans)) * stream.time_base)


def video_frames(path: Path | str, width: int) -> Iterator[tuple[float, NDArray]]:
    """Stream a video's grey frames, at most `width` pixels wide, each with its seconds from the first."""
    from av.video.reformatter import VideoReformatter

    with stream_of(Path(path), "video") as stream:
        origin, reformat = None, VideoReformatter().reformat
        for frame in stream.container.decode(stream):
            origin = frame.time if origin is None else origin
            scale = min(1, width / frame.width)
            size = round(frame.width * scale), max(1, round(frame.height * scale))
            yield frame.time - origin, reformat(frame, *size, "gray", interpolation="AREA", threads=1).to_ndarray()


def video_at(path: Path | str, width: int, rate: float, count: int, loop: bool = False) -> Iterator[NDArray]:
    """Stream the `count` grey frames that are on the screen at the middles of samples at `rate` Hz.

    The last frame holds after the video's end, unless it was played in a `loop`.
    """
    period = video_duration(Path(path)) if loop else np.inf
    turns, moments = np.divmod((np.arange(count) + 0.5) / rate, period or np.inf)
    for turn in np.unique(turns):
        frames = video_frames(path, width)
        shown = upcoming = next(frames, None)
        if shown is None:
            raise InputError(f"{path} has no frames. Name another video.")
        for moment in moments[turns == turn]:
            while upcoming is not None and upcoming[0] <= moment:
                shown, upcoming = upcoming, next(frames, None)
            yield shown[1]


def is_as_long(seconds: float, needed: float) -> bool:
    """Whether an array that lasts `seconds` can be that of a stimulus."""
    return needed - SLACK <= seconds <= 1.05 * needed + 1


def read_array(path: Path, name: str = "eeg") -> NDArray:
    """Numbers (time) or (time, column) from a `.npy`, or called `name` in a `.npz` or `.mat`."""
    return as_numbers(read_variable(path, name), path)


def read_variable(path: Path, name: str) -> Any:
    """Nothing is unpickled. A MATLAB structure is a dictionary, and a cell array a list."""
    with reading(path, "an array of numbers"):
        if path.suffix.lower() == ".npy":
            return np.load(path, mmap_mode="r", allow_pickle=False)
        from pymatreader import read_mat

        contents = read_mat(path) if path.suffix.lower() == ".mat" else np.load(path, allow_pickle=False)
        if name not in contents:
            found = ", ".join(key for key in contents if not key.startswith("__"))
            raise InputError(f"{path} has no array called '{name}', only: {found}. Save it under that name.")
        return contents[name]


def as_numbers(variable: Any, path: Path) -> NDArray:
    with reading(path, "an array of numbers"):
        array = np.asarray(variable)
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{path} holds {array.dtype} of shape {array.shape}. Save real numbers, time by column.")
    if array.ndim == 2 and array.shape[1] > array.shape[0]:
        raise InputError(f"{path} has shape {array.shape}, so it is cut short, or time is not its first axis. Mend it.")
    return array
