"""Timings of echolake beside its peers, on simulated data."""
