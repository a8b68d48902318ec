"""Speech from a neural voice, and its word timings as a file."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from echolake import hub
from echolake.schemas.problems import InputError

_SOURCE = "rhasspy/piper-voices"
VOICES = {name: f"en/en_US/{name}/medium/en_US-{name}-medium.onnx" for name in ("ljspeech", "john")}
_PAUSE = 0.3  # seconds before each sentence


@cache
def _voice(name: str) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reports its use unless told before it loads
    try:
        from piper_tts import PiperVoice
    except ImportError as error:
        raise InputError(
            "the demo speaks with Piper, which is not installed. Install the `demo` extra: pip install piper-tts"
        ) from error
    return PiperVoice.load(hub.download(_SOURCE, VOICES[name]), hub.download(_SOURCE, f"{VOICES[name]}.json"))


def speak(text: str, name: str = "ljspeech") -> tuple[NDArray, int]:
    """English text as audio, and its rate. The named voice's randomness is off, so a text always sounds the same."""
    voice = _voice(name)
    from piper_tts import SynthesisConfig

    sfreq = voice.config.sample_rate
    pause = np.zeros(round(_PAUSE * sfreq), np.float32)
    sentences = voice.synthesize(text, SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0, volume=0.5))
    return np.concatenate(
        [*(part for sentence in sentences for part in (pause, sentence.audio_float_array)), pause]
    ), sfreq


def write_textgrid(words: pd.DataFrame, seconds: float, path: Path) -> None:
    """Save `word`, `onset` and `offset` as the tier `words`."""
    from praatio import textgrid

    grid = textgrid.Textgrid(0, seconds)
    entries = [
        (float(onset), float(offset), word) for word, onset, offset in words[["word", "onset", "offset"]].to_numpy()
    ]
    grid.addTier(textgrid.IntervalTier("words", entries, 0, seconds))
    grid.save(str(path), format="long_textgrid", includeBlankSpaces=True)
