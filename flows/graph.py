"""The graph of stages. Runs, `status` and `dvc.yaml` all derive from it.

A stage lists its partitions: where each is stored, the arguments of its task, and the partitions that it reads.
The task is `compute` in the module `echolake.tasks.<stage>`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from echolake.lake.results import RESULTS
from echolake.lake.store import WHOLE
from echolake.report.summary import Summary
from echolake.schemas.settings import Context, FeatureSettings, ResponseSettings, RsaSettings, Settings, TrfSettings
from echolake.schemas.study import Analysis, Study
from echolake.study.loading import named, precomputed, pretrained


@dataclass(frozen=True)
class Partition:
    store: str
    label: str
    arguments: dict[str, Any]
    reads: dict[str, Sequence[str]] = field(default_factory=dict)  # labels, by store


def _eeg(study: Study) -> Iterator[Partition]:
    for participant, recordings in study.recordings.items():
        settings = study.eeg_settings(participant)
        arguments = {
            "recordings": recordings,
            "timing": study.timing(participant),
            "settings": settings,
            "clock": study.settings.clock,
            "seed": study.settings.seed if settings.clean and settings.ica_components else 0,
        }
        yield from (Partition(store, participant, arguments) for store in ("eeg", "quality"))


def _words(study: Study) -> Iterator[Partition]:
    models = pretrained(study)
    for name in study.worded:
        row = study.stimuli[name]
        arguments = {
            "timings": row.words,
            "tier": study.settings.words.tier,
            "transcript": row.transcript,
            "speech": None if row.words else row.speech or row.audio,
            "aligner": None if row.words else models["words.aligner"],
            "language_model": models.get("features.word_surprisal.model"),
        }
        yield Partition("words", name, arguments)


def _features(study: Study) -> Iterator[Partition]:
    # A feature's kind is read by the later stages alone, and its language model by `words`.
    unread = FeatureSettings().model_dump(include={"kind", "model"})
    features = {name: entry.model_copy(update=unread) for name, entry in study.features.items()}
    for name, row in study.stimuli.items():
        arguments = {
            "features": features,
            "clock": study.settings.clock,
            "length": study.lengths[name],
            "sound": row.sound,
            "video": row.video if study.reads_column("video") else None,
            "words_of": name if name in study.worded else None,
            "own": row.own,
        }
        yield Partition("features", name, arguments, {"words": [name]} if name in study.worded else {})


def _acoustics(study: Study) -> Iterator[Partition]:
    common = {"clock": study.settings.clock, "bands": study.settings.controls.bands}
    for name in study.heard if study.controlled or study.needs_acoustic_covariates else ():
        yield Partition("acoustics", name, common | {"sound": study.stimuli[name].sound, "length": study.lengths[name]})


def _embeddings(study: Study) -> Iterator[Partition]:
    for network, model in study.networks.items():
        settings = study.settings.models[model]
        files, source = precomputed(study, model), named(study, model) if settings.source else None
        for name, row in study.stimuli.items():
            arguments: dict[str, Any] = {"model": source or files.get(name), "depth": settings.depth}
            arguments |= {"rate": study.settings.clock.rate, "length": study.lengths[name]}
            if source:
                arguments |= {
                    "seed": None if network == model else study.settings.seed,
                    "context": Context(**settings.model_dump(include=set(Context.model_fields))),
                    "sound": row.sound,
                    "video": row.video if source.may_see else None,
                    "loop": settings.loop,
                }
            yield Partition(f"embeddings/{network}", name, arguments)


def _fit(study: Study, participant: str) -> tuple[dict[str, Any], dict[str, Sequence[str]]]:
    """The arguments and the reads of a regression on one participant's trials."""
    own = study.stimuli_of(participant)
    conditions = {
        condition: {name: items[name] for name in own if name in items}
        for condition, items in study.conditions.items()
        if items.keys() & own
    }
    arguments = {"participant": participant, "conditions": conditions, "fitted": study.fitted}
    return arguments | {"settings": study.settings.trf}, {"eeg": [participant], "features": own}


def _trf(study: Study) -> Iterator[Partition]:
    for participant in study.participants:
        arguments, reads = _fit(study, participant)
        blocks = study.blocks.select_segments(reads["features"])
        arguments |= {"roles": study.roles, "blocks": blocks, "seed": study.settings.seed}
        reads |= {"acoustics": reads["features"]} if study.needs_acoustic_covariates else {}
        yield Partition("trf", participant, arguments, reads)


def _simulation(study: Study) -> ResponseSettings:
    """The settings of simulated responses. Which features are removed is an argument of its own."""
    return study.settings.responses.model_copy(update={"remove": None})


def _responses(study: Study) -> Iterator[Partition]:
    for participant in study.participants:
        arguments, reads = _fit(study, participant)
        arguments |= {"removed": study.removed, "responses": _simulation(study)}
        yield Partition("responses", participant, arguments, reads | {"trf": [participant]})


def _predictions(study: Study) -> Iterator[Partition]:
    arguments = {"conditions": list(study.conditions), "unheard": study.unheard, "fitted": study.fitted}
    for participant in study.participants if study.unheard else ():
        reads = {"trf": [participant], "features": study.unheard}
        yield Partition("predictions", participant, arguments | {"participant": participant}, dict(reads))


def _without(settings: RsaSettings, *names: str) -> RsaSettings:
    """Put back the defaults of settings that a stage does not read, so that a change of them leaves it current."""
    return settings.model_copy(update=RsaSettings().model_dump(include=set(names)))


def _design(study: Study) -> dict[str, Any]:
    lengths = {name: study.lengths[name] for name in study.heard}
    return {"conditions": study.conditions, "lengths": lengths, "rate": study.settings.clock.rate}


def _rdms(study: Study) -> Iterator[Partition]:
    arguments = _design(study) | {"settings": _without(study.settings.rsa, "permutations")}
    for model in study.networks:
        yield Partition(f"rdms/{model}", WHOLE, arguments | {"model": model}, {f"embeddings/{model}": study.heard})


def _comparison(study: Study, participants: list[str], *unread: str) -> tuple[dict[str, Any], dict[str, Sequence[str]]]:
    """The arguments and the reads of comparing participants' responses, with a model or with each other."""
    settings = study.settings
    analysis = Analysis(
        **_design(study),
        blocks=study.blocks,
        compared=study.responses,
        removed=study.removed,
        trf=settings.trf,
        responses=_simulation(study),
        rsa=_without(settings.rsa, "components", "standardize", *unread),
        shuffles=study.shuffles,
    )
    reads: dict[str, Sequence[str]] = dict.fromkeys(("eeg", "trf", "responses"), participants)
    return {"analysis": analysis, "seed": settings.seed}, reads | {"features": study.heard}


def _similarity(study: Study) -> Iterator[Partition]:
    for participant in study.participants if study.settings.models else ():
        arguments, reads = _comparison(study, [participant], "permutations")
        arguments["participant"] = participant
        for model in study.settings.models:
            yield Partition(f"similarity/{model}", participant, arguments, reads | {f"rdms/{model}": [WHOLE]})
        yield Partition("geometry", participant, arguments, reads)


def _group(study: Study) -> Iterator[Partition]:
    arguments, reads = _comparison(study, study.participants)
    arguments["participants"] = study.participants
    for model in study.settings.models:
        yield Partition(f"group/{model}", WHOLE, arguments, reads | {f"rdms/{model}": [WHOLE]})


def _kinds(study: Study) -> dict[str, str]:
    return {name: study.kind(name) for name in study.features}


def _encoding(study: Study) -> Iterator[Partition]:
    settings = study.settings
    trf = TrfSettings(**settings.trf.model_dump(include={"tmin", "tmax", "folds", "skip_onset"}))
    common = {"conditions": study.conditions, "settings": settings.encoding, "trf": trf, "clock": settings.clock}
    common |= {"blocks": study.blocks}
    for network, model in study.networks.items() if study.controlled else ():
        # What an untrained network shares with words and pictures is not asked.
        kinds = {name: kind for name, kind in _kinds(study).items() if network == model or kind == "acoustic"}
        reads: dict[str, Sequence[str]] = dict.fromkeys(("features", "acoustics", f"embeddings/{network}"), study.heard)
        for name in study.participants:
            arguments = common | {"network": network, "kinds": kinds, "match": network == model}
            yield Partition(f"encoding/{network}", name, arguments, reads | {"eeg": [name]})


def _windowed(study: Study) -> dict[str, Any]:
    return _design(study) | {"settings": _without(study.settings.rsa, "components", "permutations")}


def _baselines(study: Study) -> Iterator[Partition]:
    arguments = _windowed(study) | {"kinds": _kinds(study), "blocks": study.blocks, "seed": study.settings.seed}
    for model in study.controlled:
        reads: dict[str, Sequence[str]] = dict.fromkeys(("features", "acoustics"), study.heard)
        reads |= {f"rdms/{network}": [WHOLE] for network in study.networks_of(model)}
        yield from (
            Partition(f"baselines/{model}", name, arguments, reads | {"eeg": [name]}) for name in study.participants
        )


def _ceilings(study: Study) -> Iterator[Partition]:
    arguments = _windowed(study) | {"participants": study.participants, "skip_onset": study.settings.trf.skip_onset}
    if study.controlled:
        yield Partition("ceilings", WHOLE, arguments, {"eeg": study.participants})


def _stats(study: Study) -> Iterator[Partition]:
    settings, everyone, models = study.settings, study.participants, list(study.settings.models)

    def resting_on(store: str, models: Sequence[str], reads: dict[str, Sequence[str]], kind: str = "") -> Partition:
        kind = kind or store.partition("/")[0]
        arguments = {
            "store": kind,
            "models": list(models),
            "kinds": {name: study.kind(name) for name in study.fitted if kind == "contrasts"},
            "settings": settings.stats,
            "seed": settings.seed,
        }
        return Partition(store, WHOLE, arguments, reads)

    def test(store: str, models: Sequence[str] = (), *others: str, kind: str = "") -> Partition:
        reads: dict[str, Sequence[str]] = dict.fromkeys(["trf", *others], everyone)
        for model in models:
            reads |= {f"similarity/{model}": everyone, f"group/{model}": [WHOLE]}
        return resting_on(store, models, reads, kind)

    yield test("trf_stats")
    yield test("clusters", (), "eeg")
    yield from (test(f"alignment/{model}", [model]) for model in models)
    if models:
        yield test("geometry_stats", (), "geometry")
    if models or settings.stats.tests == "standard":
        yield test("contrasts", models)
    if models and settings.stats.tests == "paper":
        yield test("anova", models, kind="contrasts")
    for model in study.controlled:
        stores = [f"baselines/{model}", *(f"encoding/{network}" for network in study.networks_of(model))]
        yield resting_on(f"controls/{model}", [model], dict.fromkeys(stores, everyone))
    if study.controlled:
        yield resting_on("encoding_contrasts", models, {f"encoding/{model}": everyone for model in models})


def _report(study: Study) -> Iterator[Partition]:
    shown = ["eeg", "quality", "trf", *(f"similarity/{model}" for model in study.settings.models)]
    shown += [f"encoding/{model}" for model in study.controlled]
    reads: dict[str, Sequence[str]] = dict.fromkeys(shown, study.participants)
    reads |= {own.store: [WHOLE] for own in (*_ceilings(study), *_stats(study))}
    yield Partition(RESULTS, WHOLE, {"summary": Summary.of(study)}, reads)


@dataclass(frozen=True)
class Stage:
    partitions: Callable[[Study], Iterator[Partition]]
    stores: str  # their names, or for those that exist once a model, their folder; separated by spaces
    reads: str  # the stages whose stores it may read
    settings: str  # the top-level settings on which its arguments depend
    reads_files: bool = False
    runs_networks: bool = False
    together: tuple[str, ...] = ()  # partitions with these arguments alike, the last not empty, share a worker
    jointly: bool = False  # none of its stores is made without the others
    batch: int | None = None  # the most labels in a job


_FITTING = "features trf preset"
_CONTROLS = "models controls preset"
_COMPARING = f"{_FITTING} responses rsa stats models clock seed"

# Each stage stands after those that it reads.
STAGES = {
    "eeg": Stage(_eeg, "eeg quality", "", "trials eeg participants clock seed", reads_files=True, jointly=True),
    "words": Stage(_words, "words", "", "words features", reads_files=True, runs_networks=True),
    "features": Stage(_features, "features", "words", "features clock", reads_files=True, together=("video",)),
    "acoustics": Stage(_acoustics, "acoustics", "", f"{_CONTROLS} features trf clock", reads_files=True),
    "embeddings": Stage(
        _embeddings,
        "embeddings/",
        "",
        f"{_CONTROLS} clock seed",
        reads_files=True,
        runs_networks=True,
        together=("model", "seed", "video"),
    ),
    "trf": Stage(_trf, "trf", "eeg features acoustics", f"{_FITTING} clock seed"),
    "responses": Stage(_responses, "responses", "eeg features trf", f"{_FITTING} responses"),
    "predictions": Stage(_predictions, "predictions", "features trf", _FITTING),
    "rdms": Stage(_rdms, "rdms/", "embeddings", f"rsa {_CONTROLS} clock"),
    "group": Stage(_group, "group/", "eeg features trf responses rdms", _COMPARING),
    "similarity": Stage(_similarity, "similarity/ geometry", "eeg features trf responses rdms", _COMPARING),
    "encoding": Stage(
        _encoding,
        "encoding/",
        "eeg features acoustics embeddings",
        f"{_CONTROLS} features trf encoding clock",
        batch=20,
    ),
    "baselines": Stage(
        _baselines, "baselines/", "eeg features acoustics rdms", f"{_CONTROLS} features rsa clock seed", batch=10
    ),
    "ceilings": Stage(_ceilings, "ceilings", "eeg", f"{_CONTROLS} trf rsa clock"),
    "stats": Stage(
        _stats,
        "trf_stats clusters alignment/ geometry_stats contrasts anova controls/ encoding_contrasts",
        "eeg trf group similarity encoding baselines",
        f"{_FITTING} stats models controls seed",
    ),
    "report": Stage(_report, RESULTS, "eeg trf similarity encoding ceilings stats", " ".join(Settings.model_fields)),
}


def stage_of(store: str) -> str:
    kind = "".join(store.partition("/")[:2])
    return next(name for name, stage in STAGES.items() if kind in stage.stores.split())


def before(stage: str | None) -> list[str]:
    return list(STAGES)[: list(STAGES).index(stage)] if stage else []
