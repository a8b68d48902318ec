"""Embeddings of speech networks, layer by layer, on the common clock."""

from echolake.networks.loading import load
from echolake.networks.network import Network
from echolake.networks.wrapping import wrap

__all__ = ["Network", "load", "wrap"]
