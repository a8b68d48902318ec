"""Say, before any work, which tests a design cannot have, and which of its settings have no effect."""

from collections.abc import Iterator, Mapping

from echolake import rsa
from echolake.schemas.blocks import MIN_BLOCKS
from echolake.schemas.problems import listing
from echolake.schemas.scopes import MIN_PARTICIPANTS, TOO_FEW_BLOCKS, explain_no_cluster_test
from echolake.schemas.study import Study
from echolake.study.settings import as_written


def _list_condition_limits(
    study: Study, condition: str, participant_count: int, sets: list[rsa.Windows]
) -> Iterator[str]:
    blocks, location = study.blocks, f" in {condition}" * (len(study.conditions) > 1)
    if len({block for name in study.conditions[condition] for block in blocks.indices[name]}) < MIN_BLOCKS:
        yield f"TRFs, layers or contrasts{location}, over stimuli: {TOO_FEW_BLOCKS}"
    elif sets:
        window_blocks = {block for windows in sets for block in windows.find_blocks(blocks)}
        if len(window_blocks) < MIN_BLOCKS:
            yield f"Representational similarity{location}, over stimuli: its windows lie in {TOO_FEW_BLOCKS}"
    if participant_count < MIN_PARTICIPANTS:
        reason = f"fewer than {MIN_PARTICIPANTS} participants, so tests are over stimuli only"
        yield f"Generalisation over participants{location}: {reason}"
    if sets and (reason := sets[0].untestable()):
        yield f"The grand average's similarity{location}: {reason}"


def list_missing_tests(
    study: Study, participant_counts: Mapping[str, int], window_sets: Mapping[str, list[rsa.Windows]]
) -> Iterator[str]:
    """Yield each test that the study cannot have, with the reason.

    Args:
        study: A study without problems.
        participant_counts: For each condition, the number of participants with a trial.
        window_sets: For each condition, the sets of windows of RSA; empty without models.
    """
    settings = study.settings
    for condition in study.conditions:
        yield from _list_condition_limits(
            study, condition, participant_counts[condition], window_sets.get(condition, [])
        )
    trf_count = len(study.fitted) * len(study.conditions)
    if reason := explain_no_cluster_test(max(participant_counts.values()), trf_count, settings.stats):
        yield f"Clusters of the TRFs: {reason}"
    if not study.controlled:
        return
    if untrained := [model for model in study.controlled if len(study.networks_of(model)) == 1]:
        reason = "the embeddings are precomputed" if settings.controls.untrained else "controls.untrained is false"
        yield f"Trained against untrained weights of {listing(untrained)}: {reason}"
    if all(study.kind(name) != "linguistic" for name in study.features):
        yield "Acoustic against linguistic shared variance: there is no linguistic feature"


def list_unused_settings(study: Study) -> Iterator[str]:
    """Yield the settings of the analysis that `study.yaml` gives and that nothing reads, with the reason."""
    settings, given = study.settings, as_written(study.root)
    names = {f"{section}.{name}" for section, entries in given.items() if isinstance(entries, dict) for name in entries}
    unused_prefixes: dict[str, tuple[str, ...]] = {}
    if not settings.models:
        unused_prefixes["there are no models"] = ("rsa.", "encoding.", "controls.untrained")
    elif not study.controlled:
        unused_prefixes["controls.enabled is false"] = ("encoding.", "controls.untrained")
    if settings.models and settings.rsa.window != "clip":
        unused_prefixes["rsa.window is not clip"] = ("rsa.span",)
    if settings.stats.tests != "paper":
        paper_names = ("starting_model", "zero_insignificant", "drop_last_layer")
        unused_prefixes["stats.tests is not paper"] = tuple(f"stats.{name}" for name in paper_names)
    for reason, prefixes in unused_prefixes.items():
        if unused := sorted(name for name in names if name.startswith(prefixes)):
            yield f"{listing(unused)}: {reason}"
