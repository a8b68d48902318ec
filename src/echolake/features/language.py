"""The surprisal of words under a causal language model."""

import bisect
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from echolake import hub
from echolake.features import text
from echolake.schemas.problems import InputError
from echolake.schemas.settings import FeatureSettings

_UNKNOWN = {"<unk>", "[unk]", "spn"}
_CLITIC = re.compile(r"(?i)('(s|d|m|re|ve|ll)|n't)\b")
_MOST_TOKENS = 1024  # of context, which bounds memory for models that could take more


@lru_cache(maxsize=1)
def _load(pretrained: hub.Pretrained) -> tuple[Any, Any]:
    return pretrained.preprocessor("AutoTokenizer"), pretrained.load("AutoModelForCausalLM")


def surprisal(
    words: Sequence[str],
    transcript: str | None = None,
    model: str | Path | hub.Pretrained = FeatureSettings().model,
) -> NDArray:
    """Each word's surprisal in nats: minus the log probability of its tokens, given a start token and all before.

    The model reads `transcript`, with its case and punctuation, or else the words themselves. Punctuation
    counts towards the word that it touches. A word that is not in the text, such as `<unk>`, gets the mean.
    """
    if transcript is None:
        known = [index for index, word in enumerate(words) if word.lower() not in _UNKNOWN]
        # A clitic that is timed apart, such as 's, still follows its word without a space.
        spelled = [" " * (not _CLITIC.match(words[index])) + words[index] for index in known]
        passage = "".join(spelled).removeprefix(" ")
        passage = passage.lower() if passage.isupper() else passage
        owners: list[int | None] = list(known)
        ends = np.cumsum([len(word) for word in spelled]) - len("".join(spelled)) + len(passage)
        starts = (ends - [len(words[index]) for index in known]).tolist()
    else:
        passage = " ".join(transcript.split())
        written = text.split(passage)
        owners = text.pair([word[0] for word in written], list(words))
        # A word's share of the text begins after the last space before it, and so takes in opening quotes.
        before = [0, *(word.end() for word in written)]
        starts = [
            passage.rfind(" ", end, word.start()) + 1 or word.start()
            for end, word in zip(before, written, strict=False)
        ]
    if all(owner is None for owner in owners):
        raise InputError("none of the words is in the text. Check the words and the transcript.")

    tokenizer, network = _load(hub.resolve(model))
    encoded = tokenizer(passage, add_special_tokens=False, return_offsets_mapping=True, split_special_tokens=True)
    opening = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    totals, seen = np.zeros(len(words)), np.zeros(len(words), bool)
    for (begin, end), nats in zip(
        encoded["offset_mapping"], _score(network, [opening, *encoded["input_ids"]]), strict=True
    ):
        last = max(begin, end - 1)
        owner = owners[max(0, bisect.bisect_right(starts, last + (passage[last : last + 1] == " ")) - 1)]
        if owner is not None:
            totals[owner] += nats
            seen[owner] = True
    return np.where(seen, totals, totals[seen].mean())


def _score(network: Any, tokens: list[int]) -> list[float]:
    """The surprisal of each token but the first, in windows that overlap by half where the context is too short."""
    import torch

    from echolake.networks.kernels import OneDnn

    context = min(getattr(network.config, "max_position_embeddings", _MOST_TOKENS), _MOST_TOKENS)
    scores: list[float] = []
    for start in range(0, len(tokens), context // 2):
        window = torch.tensor(tokens[start : start + context], device=network.device)
        done = len(scores) - start
        with torch.inference_mode(), OneDnn():
            logits = network(window[None], use_cache=False).logits[0, done:-1]
            scores += torch.nn.functional.cross_entropy(logits, window[done + 1 :], reduction="none").tolist()
        if start + context >= len(tokens):
            break
    return scores
