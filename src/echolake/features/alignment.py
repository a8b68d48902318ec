"""Forced alignment of a transcript to speech, with a CTC model over letters."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.special
from numpy.typing import NDArray

from echolake import hub
from echolake.features import text
from echolake.networks.families import Wav2Vec2
from echolake.schemas.problems import InputError
from echolake.schemas.settings import WordSettings

SPIKE_DELAY = 0.04  # seconds by which a CTC model marks a word's first letter after the word has begun
MAX_SECONDS = 900  # the table of the best paths grows with the square of the duration


@lru_cache(maxsize=1)
def _load(pretrained: hub.Pretrained) -> tuple[Wav2Vec2, dict[str, int], int | None]:
    tokenizer = pretrained.preprocessor("Wav2Vec2CTCTokenizer")
    letters = {token.casefold(): index for token, index in tokenizer.get_vocab().items() if len(token) == 1}
    return Wav2Vec2(pretrained, "AutoModelForCTC"), letters, letters.pop(tokenizer.word_delimiter_token, None)


def require_alignable(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise InputError(f"the aligner takes at most {MAX_SECONDS} s of speech. Give word timings in 'words'.")


def align(
    audio: NDArray, sfreq: float, transcript: str, model: str | Path | hub.Pretrained = WordSettings().aligner
) -> pd.DataFrame:
    """Time each word of `transcript` in `audio`: `word`, `onset`, `offset` in seconds.

    A word with none of the model's letters, such as a number in digits, matches whatever is said in its place.
    """
    require_alignable(len(audio) / sfreq)
    words = [word[0] for word in text.split(transcript)]
    if not words:
        raise InputError("the transcript has no words. Fill it in.")
    network, letters, delimiter = _load(hub.resolve(model))
    (logits,), stamps = network.run(network.prepared(audio, sfreq), network.compute_logits)
    scores = scipy.special.log_softmax(logits, axis=1)
    blank, anything = network.model.config.pad_token_id, scores.shape[1]
    # Matching anything costs a little, so that it never takes frames from a word that is spelled out.
    scores = np.column_stack([scores, scores.max(axis=1) - 0.1])

    tokens: list[int] = []
    spans = []
    for word in words:
        folded = "".join(letter if letter in letters else text.plain(letter) for letter in word.casefold())
        spelling = [letters[letter] for letter in folded if letter in letters]
        spelling = spelling if spelling and not any(map(str.isdigit, word)) else [anything]
        tokens += [delimiter] if tokens and delimiter is not None else []
        spans.append((len(tokens), len(tokens) + len(spelling)))
        tokens += spelling
    states = viterbi(scores, tokens, blank)
    spoken = scores[:, :anything].argmax(axis=1) != blank
    onsets, offsets = [], []
    for first, stop in spans:
        frames = np.arange(*np.searchsorted(states, [2 * first + 1, 2 * stop]))
        if tokens[first] == anything and spoken[frames].any():
            frames = frames[spoken[frames]]
        onsets.append(max(0.0, stamps[frames[0]] - SPIKE_DELAY - network.hop / network.sfreq / 2))
        offsets.append(stamps[frames[-1]] + network.hop / network.sfreq / 2)
    ends = np.minimum(offsets, [*onsets[1:], len(audio) / sfreq])
    return pd.DataFrame({"word": words, "onset": onsets, "offset": ends})


def viterbi(scores: NDArray, tokens: list[int], blank: int) -> NDArray:
    """The state in each frame on the best CTC path: 2k + 1 for token k, even numbers for the blanks between.

    >>> viterbi(np.log([[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]]), [1, 2], blank=0)
    array([0, 1, 3])
    """
    labels = np.full(2 * len(tokens) + 1, blank)
    labels[1::2] = tokens
    # A blank may be skipped, except between two equal tokens.
    skip = np.where(labels[2:] != labels[:-2], 0.0, -np.inf)
    best = np.full(len(labels), -np.inf)
    best[0] = 0.0
    moves = np.empty((len(scores), len(labels)), np.int8)
    options = np.full((3, len(labels)), -np.inf)
    for frame, row in enumerate(scores):
        options[0], options[1, 1:], options[2, 2:] = best, best[:-1], best[:-2] + skip
        moves[frame] = options.argmax(axis=0)
        best = options.max(axis=0) + row[labels]
    state = len(labels) - 2 + int(best[-2:].argmax())
    if best[state] == -np.inf:
        raise InputError("the transcript is too long to have been said in this audio. Check that they belong together.")
    states = np.empty(len(scores), int)
    for frame in reversed(range(len(scores))):
        states[frame] = state
        state -= int(moves[frame, state])
    return states
