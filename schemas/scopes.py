"""What a test generalises over, as the column `scope` says it, and the smallest designs that have a test."""

from echolake.schemas.blocks import MIN_BLOCKS, MIN_SEGMENT_SECONDS
from echolake.schemas.settings import ALPHA, StatsSettings

PARTICIPANTS = "participants"
STIMULI = "stimuli"
PARTICIPANTS_AND_STIMULI = "participants and stimuli"

MIN_PARTICIPANTS = 3  # to generalise over participants; fewer are tested over stimuli alone
TOO_FEW_BLOCKS = f"fewer than {MIN_BLOCKS} items or segments of {MIN_SEGMENT_SECONDS:g} s"
_MIN_CLUSTER_PARTICIPANTS = {"standard": 6, "paper": 3}  # fewer have too few permutations to reach p = 0.05


def explain_no_cluster_test(participant_count: int, trf_count: int, settings: StatsSettings) -> str:
    """Return why a cluster test of `trf_count` TRFs cannot reach significance, or an empty string if it can."""
    minimum = _MIN_CLUSTER_PARTICIPANTS[settings.tests]
    if participant_count < minimum:
        return f"fewer than {minimum} participants"
    flip_count = min(settings.cluster_permutations, 2 ** (participant_count - 1))
    if settings.tests == "standard" and trf_count > ALPHA * flip_count:
        return f"{flip_count} sign flips are too few to correct for {trf_count} TRFs"
    return ""
