"""Compare what the lake holds with what the study asks for. This imports neither Prefect nor torch."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from echolake.flows.graph import STAGES, Partition, before, stage_of
from echolake.flows.reasons import changes
from echolake.lake import fingerprint
from echolake.lake.results import Results, store_named
from echolake.lake.store import Mark, Store, contradicted, stores
from echolake.schemas.problems import InputError, Problems, listing
from echolake.schemas.study import Study
from echolake.study.loading import load

_PACKAGES = "echolake numpy scipy xarray zarr mne python-picard soxr av opencv-python-headless torch transformers"


@dataclass
class Target:
    """One store: the marks that it should have, and those that it has."""

    stage: str
    store: Store | Results
    partitions: dict[str, Partition]
    wanted: dict[str, Mark]
    found: dict[str, Mark]
    attributes: dict[str, Any]
    fingerprint: str  # of the whole store
    ancestors: dict[str, str]  # the fingerprints of all stores that it rests on

    @cached_property
    def stale(self) -> list[str]:
        return [
            label
            for label, mark in self.wanted.items()
            if self.found.get(label, {}).get("fingerprint") != mark["fingerprint"]
        ]

    @property
    def current(self) -> bool:
        return not self.stale and self.attributes.get("fingerprint") == self.fingerprint

    @cached_property
    def upstream(self) -> list[str]:
        return list(dict.fromkeys(store for partition in self.partitions.values() for store in partition.reads))


@dataclass
class Plan:
    study: Study
    targets: dict[str, Target]  # by store, each after those that it reads
    hasher: fingerprint.Hasher

    def needed(self, until: str | None = None) -> list[Target]:
        """The stores of the stage `until` and all that they rest on, short of the trusted; by default, every store."""
        names = {name for name, target in self.targets.items() if until in (None, target.stage)}
        for name, target in reversed(self.targets.items()):
            if target.stage in self.study.trusted:
                names.discard(name)
            elif name in names:
                names.update(target.upstream)
        # Else a later run would clean every recording again for the sake of its quality store.
        stages = {self.targets[name].stage for name in names}
        names |= {name for name, own in self.targets.items() if own.stage in stages and STAGES[own.stage].jointly}
        return [target for name, target in self.targets.items() if name in names]

    def outdated(self, until: str | None = None) -> list[Target]:
        return [target for target in self.needed(until) if not target.current]

    def orphans(self) -> list[Store]:
        """Stores that the study no longer asks for, such as those of a model that was removed."""
        found = stores(self.study.root / "lake")
        return [own for own in found if own.name not in self.targets and stage_of(own.name) not in self.study.trusted]

    def status(self, target: Target) -> str:
        """Whether a store is stale, and why."""
        if target.stage in self.study.trusted:
            return "trusted" if target.attributes else "absent"
        if target.current:
            return "current"
        if not target.stale:
            return "stale, with nothing to compute: a run relabels or closes it"
        reasons: dict[str, None] = {}
        for label in target.stale:
            if label in target.found:
                reasons |= dict.fromkeys(self._changes(target, label, target.wanted[label]["inputs"]))
            else:
                reasons["not computed"] = None
        which = f" ({listing(target.stale, most=5)})" * (len(target.stale) < len(target.wanted))
        return f"{len(target.stale)} of {len(target.wanted)} stale{which}: {listing(reasons, most=5)}"

    def _changes(self, target: Target, label: str, now: dict[str, Any]) -> list[str]:
        return list(changes(target.found[label]["inputs"], now, target.partitions[label].arguments, self.hasher.names))

    def seal(self, target: Target) -> None:
        """Declare a store complete, and record in it what made it."""
        inputs = {label: mark["inputs"] for label, mark in target.wanted.items()}
        first, *rest = inputs.values()
        shared = {key: value for key, value in first.items() if all(other.get(key) == value for other in rest)}
        commits = dict(_commits(inputs))
        for name in target.upstream:
            commits |= self.targets[name].store.attributes()["provenance"].get("commits", {})
        provenance = {
            "stage": target.stage,
            "packages": {name: version(name) for name in _PACKAGES.split()},
            "commits": dict(sorted(commits.items())),
            "stimuli": _stimuli(self.study),
            "upstream": target.ancestors,
            "inputs": shared,
            "partitions": {
                label: {key: value for key, value in own.items() if key not in shared} for label, own in inputs.items()
            },
        }
        attributes = {"fingerprint": target.fingerprint, "simulated": self.study.settings.simulated}
        target.store.set_seal(attributes | {"provenance": provenance})

    def require_trusted(self, until: str | None) -> None:
        """The trusted stores that will be read must be whole, and must be what the report will say they are."""
        read = {name for target in self.needed(until) for name in target.upstream}
        trusted = {name: own for name, own in self.targets.items() if name in read and own.stage in self.study.trusted}
        seals = {name: target.attributes for name, target in trusted.items()}
        problems = Problems()
        for name, target in trusted.items():
            place, recorded = f"lake/{name}.zarr", target.attributes.get("provenance", {})
            if "fingerprint" not in target.attributes or target.found.keys() != recorded["partitions"].keys():
                problems.add(place, f"it is absent or unfinished. Get it with `dvc pull {place}`.")
                continue
            reasons = [f"{label} added" for label in target.partitions if label not in target.found]
            reasons += [f"{label} removed" for label in target.found if label not in target.partitions]
            reasons += changes({"stimuli": recorded["stimuli"]}, {"stimuli": _stimuli(self.study)}, {}, {})
            for label in target.found.keys() & target.partitions.keys():
                # Each stage may have a seed of its own.
                arguments = {key: value for key, value in target.partitions[label].arguments.items() if key != "seed"}
                reasons += self._changes(target, label, self.hasher.describe(arguments, read=False))
            if name in contradicted(seals):
                reasons.append("the stores that it was made from changed")
            if reasons:
                remedy = f"Change that back, or run --from {target.stage}."
                problems.add(place, f"since it was made, {listing(dict.fromkeys(reasons), most=5)}. {remedy}")
        problems.raise_any()


def _commits(inputs: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The models from the hub that are named anywhere in these, each with its commit."""
    if inputs.get("commit") and "source" in inputs:
        yield inputs["source"], inputs["commit"]
    for value in inputs.values():
        yield from _commits(value) if isinstance(value, dict) else ()


def _stimuli(study: Study) -> dict[str, Any]:
    """What labels and sizes a store besides its partitions."""
    return {
        name: {"condition": row.condition, "item": row.item, "seconds": study.durations[name]}
        for name, row in study.stimuli.items()
    }


def make_plan(study: Study, hasher: fingerprint.Hasher) -> Plan:
    targets: dict[str, Target] = {}
    for name, stage in STAGES.items():
        by_store: dict[str, dict[str, Partition]] = {}
        for partition in stage.partitions(study):
            by_store.setdefault(partition.store, {})[partition.label] = partition
        for store_name, partitions in by_store.items():
            store = store_named(study.root / "lake", store_name)
            found, attributes = store.marks(), store.attributes()
            if name in study.trusted:
                wanted, whole = found, attributes.get("fingerprint", "")
                ancestors = attributes.get("provenance", {}).get("upstream", {})
            else:
                hasher.read_ahead(fingerprint.paths_in([own.arguments for own in partitions.values()]))
                wanted = {label: _mark(name, own, targets, hasher) for label, own in partitions.items()}
                ancestors = {}
                for upstream in sorted({other for own in partitions.values() for other in own.reads}):
                    ancestors |= targets[upstream].ancestors | {upstream: targets[upstream].fingerprint}
                marks = {label: mark["fingerprint"] for label, mark in wanted.items()}
                whole = fingerprint.digest([marks, ancestors, _stimuli(study), study.settings.simulated])
            targets[store_name] = Target(name, store, partitions, wanted, found, attributes, whole, ancestors)
    return Plan(study, targets, hasher)


def _mark(stage: str, partition: Partition, targets: dict[str, Target], hasher: fingerprint.Hasher) -> Mark:
    inputs: dict[str, Any] = hasher.describe(partition.arguments)
    inputs["code"] = fingerprint.code(f"echolake.tasks.{stage}")
    for upstream, read in partition.reads.items():
        marks = targets[upstream].wanted
        inputs[f"{upstream}.zarr"] = fingerprint.digest({key: marks.get(key, {}).get("fingerprint") for key in read})
    return {"fingerprint": fingerprint.digest(inputs), "inputs": inputs}


def read_plan(folder: Path, first: str | None = None, until: str | None = None, without: Collection[str] = ()) -> Plan:
    """The plan of the study in a folder. If its settings or tables are faulty, all its other faults are listed too.

    The stages before `first` are trusted, and the participants in `without` are left out.
    """
    if until in before(first):
        raise InputError(f"--until {until} comes before --from {first}. The order is: {listing(STAGES)}.")
    problems, hasher = Problems(), fingerprint.Hasher(folder.absolute())
    study = load(folder, problems, hasher, before(first), without)
    if problems.messages:
        from echolake.study.checking import inspect

        inspect(study, problems)
        problems.raise_any()
    plan = make_plan(study, hasher)
    plan.require_trusted(until)
    hasher.save()
    return plan
