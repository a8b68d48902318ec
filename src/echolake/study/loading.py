"""Assemble a study from its folder. This reads no recording, and is quick enough to precede every command."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from echolake import hub, media
from echolake.lake.fingerprint import Hasher
from echolake.lake.store import stores
from echolake.networks.loading import Description
from echolake.networks.named import Named
from echolake.networks.precomputed import Precomputed
from echolake.schemas.features import BUILT_IN, WORD_COLUMNS
from echolake.schemas.ordering import in_order
from echolake.schemas.problems import InputError, Problems, listing, suggest
from echolake.schemas.settings import FeatureSettings, Settings
from echolake.schemas.study import Study
from echolake.schemas.tables import UNREAD, Stimulus, Trial
from echolake.study.rows import read_stimuli, read_trials
from echolake.study.settings import FILE, read_settings, table_path
from echolake.study.trials import trial_table

MIN_SECONDS, MAX_SECONDS = 0.25, 4 * 3600


def load(
    folder: Path, problems: Problems, hasher: Hasher, trusted: Collection[str] = (), without: Collection[str] = ()
) -> Study:
    """The study, less whatever is faulty; that goes into `problems`. `without` names participants to leave out.

    No file is opened that only `trusted` stages read. What it would have told comes from the lake.
    """
    root = folder.absolute()
    settings = read_settings(root, problems)
    stimuli: dict[str, Stimulus] | None = None
    faulty: set[str] = set()
    trials: list[Trial] = []
    with problems.at():
        stimuli, faulty = stimuli_of(root, settings, problems, trusted)
    with problems.at():
        table, path = trial_table(root, settings, trusted, without, problems)
        trials, named = read_trials(table, path, stimuli, problems, trusted)
        if unused := [name for name, row in (stimuli or {}).items() if row.heard and name not in named]:
            problems.add(
                settings.stimuli,
                f"{settings.trials} has no trial of {listing(unused)}. Add trials, remove the rows, or mark them "
                "heard: false to get predictions.",
            )
    stimuli = {name: stimuli[name] for name in in_order(stimuli)} if stimuli else {}

    features = settings.features
    if features is None:
        filled = [name for name, entry in BUILT_IN.items() if any(row.has(*entry.columns) for row in stimuli.values())]
        features = dict.fromkeys(filled, FeatureSettings())
    if "embeddings" in trusted:
        stimuli, durations = _as_recorded(stimuli, root)
    else:
        stimuli, durations = _with_items(stimuli, hasher), {}
        for name, row in stimuli.items():
            if name not in faulty:
                with problems.at(f"{settings.stimuli}, stimulus '{name}'"):
                    durations[name] = _duration(row, features)
    settings = settings.resolve_time_scales([seconds for name, seconds in durations.items() if stimuli[name].heard])
    study = Study(root, settings, stimuli, tuple(trials), features, durations, frozenset(trusted))
    if stimuli and not faulty:
        _check_features(study, problems)
    _check_components(study, problems)
    for place, (source, revision) in sources(study).items():
        with problems.at(f"{FILE}, {place}"):
            _resolve(study, place, source, revision)
    return study


def stimuli_of(
    root: Path, settings: Settings, problems: Problems, trusted: Collection[str] = ()
) -> tuple[dict[str, Stimulus], set[str]]:
    own = {("feature", name): entry.column for name, entry in (settings.features or {}).items() if entry.column}
    own |= {("model", name): entry.column for name, entry in settings.models.items() if entry.column}
    return read_stimuli(table_path(root, settings, "stimuli"), own, problems, trusted)


def _as_recorded(stimuli: dict[str, Stimulus], root: Path) -> tuple[dict[str, Stimulus], dict[str, float]]:
    """The stimuli with their items, and their durations, as the first finished store recorded them."""
    facts = next((store.attributes()["provenance"]["stimuli"] for store in stores(root / "lake") if store.seal()), None)
    if facts is None:
        raise InputError(f"--from needs the earlier stores, and {root} has none. Get them with `dvc pull`.")
    if unknown := [name for name in stimuli if name not in facts]:
        raise InputError(f"the lake holds nothing of the stimuli {listing(unknown)}. Run without --from.")
    rows = {name: row.model_copy(update={"item": row.item or facts[name]["item"]}) for name, row in stimuli.items()}
    return rows, {name: facts[name]["seconds"] for name in stimuli}


def _duration(row: Stimulus, features: dict[str, FeatureSettings]) -> float:
    if sound := row.audio or row.speech or row.noise:
        seconds = media.audio_duration(sound)
    elif row.own:
        seconds = min(len(media.read_array(path, name)) / (features[name].sfreq or 1) for name, path in row.own.items())
    elif row.video:
        seconds = media.video_duration(row.video)
    else:
        raise InputError("nothing says how long it is. Give it 'speech', 'audio', 'video' or a feature of your own.")
    if not MIN_SECONDS <= seconds <= MAX_SECONDS:
        raise InputError(f"it lasts {seconds:g} s, outside the limits of {MIN_SECONDS} s and 4 hours. Check its file.")
    return seconds


def _with_items(stimuli: dict[str, Stimulus], hasher: Hasher) -> dict[str, Stimulus]:
    """Stimuli with no `item` that have the same speech, by content, form one, named after the first of them."""
    groups = defaultdict(list)
    for name, row in stimuli.items():
        file = row.speech or row.audio or next(iter(row.own.values()), None)
        groups[hasher.content(file) if file else name].append(row)
    items = {
        row.stimulus: row.item or next((other.item for other in group if other.item), group[0].stimulus)
        for group in groups.values()
        for row in group
    }
    return {name: row.model_copy(update={"item": items[name]}) for name, row in stimuli.items()}


def _check_features(study: Study, problems: Problems) -> None:
    settings, rows = study.settings, study.stimuli.values()
    if not study.features and settings.features is None:
        problems.add(settings.stimuli, "no column gives a feature. Add 'speech' or 'audio', or define your own.")
    for name in study.built_in:
        columns = BUILT_IN[name].columns
        if not any(row.has(*columns) for row in rows):
            problems.add(f"{FILE}, features.{name}", f"no stimulus has {' or '.join(columns)}. Fill that column.")
    for place, names in (
        ("trf.features", settings.trf.features),
        ("responses.remove", settings.responses.remove),
    ):
        for name in names or ():
            if name not in study.features:
                problems.add(
                    f"{FILE}, {place}",
                    f"'{name}' is no feature of this study. {suggest(name, study.features)}",
                )
    for row in rows:
        place = f"{settings.stimuli}, stimulus '{row.stimulus}'"
        if study.worded and row.has("speech", "audio") and not row.has(*WORD_COLUMNS):
            problems.add(
                place,
                "it has speech but no 'words' or 'transcript'. Add one, or list features without words.",
            )
        if row.stimulus in study.worded and not row.has("words", "speech", "audio"):
            problems.add(place, "its transcript cannot be aligned without 'speech' or 'audio'. Add one, or 'words'.")
        if any(entry.source for entry in settings.models.values()) and not row.has("speech", "audio", "noise"):
            problems.add(place, "the networks need its sound. Fill 'speech' or 'audio'.")


def _check_components(study: Study, problems: Problems) -> None:
    for participant, recordings in study.recordings.items():
        own, files = study.own(participant), [recording.name for recording in recordings]
        for file in own.remove_components | own.keep_components:
            if files.count(file) != 1 and (file or len(files) > 1):
                problems.add(
                    f"{FILE}, participants.{participant}",
                    f"components belong to one recording, of {listing(files)}. Give them as {{{files[0]}: [1, 2]}}.",
                )
        if any(len(dict(recording.components)) < len(set(recording.components)) for recording in recordings):
            problems.add(f"{FILE}, participants.{participant}", "a component is both removed and kept. Choose one.")


def sources(study: Study) -> dict[str, tuple[str, str | None]]:
    """Each pretrained model that the study needs, with its revision, by the setting that names it."""
    models = study.settings.models.items()
    found = {f"models.{name}": (entry.source, entry.revision) for name, entry in models if entry.source}
    if "word_surprisal" in study.built_in:
        found["features.word_surprisal.model"] = study.features["word_surprisal"].model, None
    if any(study.stimuli[name].words is None for name in study.worded):
        found["words.aligner"] = study.settings.words.aligner, None
    return found


def _resolve(study: Study, place: str, source: str, revision: str | None) -> hub.Pretrained:
    if ("embeddings" if place.startswith("models.") else "words") in study.trusted:
        return hub.Pretrained(source=UNREAD, commit=UNREAD)
    return hub.resolve(source, revision, study.root, checkpoint=place.startswith("models."))


def pretrained(study: Study) -> dict[str, hub.Pretrained]:
    return {place: _resolve(study, place, *source) for place, source in sources(study).items()}


def named(study: Study, model: str) -> Named:
    settings = study.settings.models[model]
    return Named.of(_resolve(study, f"models.{model}", str(settings.source), settings.revision), settings, study.root)


def precomputed(study: Study, model: str) -> dict[str, Precomputed]:
    """By stimulus; none if the model is a network that runs here."""
    sfreq, rows = study.settings.models[model].sfreq, study.stimuli.items()
    return {
        name: Precomputed(path=row.embeddings[model], sfreq=sfreq)
        for name, row in rows
        if sfreq and model in row.embeddings
    }


def _described_by_files(study: Study, model: str) -> Description:
    shapes, problems = dict[tuple[int, ...], Path](), Problems()
    for name, own in precomputed(study, model).items():
        with problems.at():
            if name in study.durations:
                shapes.setdefault(own.frames(study.durations[name]).shape[::2], own.path)
    if len(shapes) > 1:
        kinds = listing(f"{path.name} has {layers} of {width}" for (layers, width), path in shapes.items())
        problems.add("", f"its files differ in their layers or dimensions: {kinds}. Save them alike.")
    problems.raise_any()
    layers, width = next(iter(shapes), (0, 0))
    return Description(layers, width, ("precomputed",))


def described(study: Study, model: str) -> Description:
    settings = study.settings.models[model]
    found = _described_by_files(study, model) if settings.column else named(study, model).describe(study.root)
    if (settings.depth or 0) > found.layers:
        raise InputError(f"it has {found.layers} layers, so no layer {settings.depth}. Lower its depth.")
    return replace(found, layers=settings.depth or found.layers)
