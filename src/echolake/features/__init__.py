"""Acoustic, linguistic and visual features of a stimulus, on the common clock."""

from echolake.features.alignment import align
from echolake.features.language import surprisal
from echolake.features.series import envelope, impulses, optical_flow, own_feature
from echolake.features.spectrogram import acoustics, transform_envelope
from echolake.features.words import read_words
from echolake.media import mix, read_audio

__all__ = [
    "acoustics",
    "align",
    "envelope",
    "impulses",
    "mix",
    "optical_flow",
    "own_feature",
    "read_audio",
    "read_words",
    "surprisal",
    "transform_envelope",
]
