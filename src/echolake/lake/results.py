"""The folder `results/`, which is marked and sealed like a store of one partition."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from echolake.lake.store import WHOLE, Mark, Store

RESULTS = "results"


@dataclass(frozen=True)
class Results:
    path: Path
    name: str = RESULTS

    @property
    def _manifest(self) -> Path:
        return self.path / "provenance.json"

    def attributes(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._manifest.read_bytes()))
        except FileNotFoundError, json.JSONDecodeError:
            return {}

    def _put(self, path: Path, content: bytes) -> None:
        """Replace a file in one step. Writing into it could reach DVC's cache through a link."""
        draft = self.path / ".draft"
        draft.write_bytes(content)
        path.parent.mkdir(exist_ok=True)
        draft.replace(path)

    def _save(self, record: Mapping[str, Any]) -> None:
        self._put(self._manifest, json.dumps(record, indent=1).encode())

    def marks(self) -> dict[str, Mark]:
        record = self.attributes()
        whole = "mark" in record and all((self.path / name).is_file() for name in record["files"])
        return {WHOLE: record["mark"]} if whole else {}

    def holds(self, label: str, mark: Mark) -> bool:
        return self.marks().get(label) == mark

    def seal(self) -> str | None:
        return self.attributes().get("fingerprint")

    def set_seal(self, attributes: Mapping[str, Any]) -> None:
        if record := self.attributes():
            self._save({key: record[key] for key in ("files", "mark") if key in record} | dict(attributes))

    def write(self, files: Mapping[str, bytes], mark: Mark) -> None:
        """Replace the files of the last run. Others in the folder are the user's, and stay."""
        self.path.mkdir(exist_ok=True)
        for name in self.attributes().get("files", []):
            # The manifest may have come with a cloned study, so its names are held to the folder.
            if name not in files and (self.path / name).resolve().is_relative_to(self.path.resolve()):
                (self.path / name).unlink(missing_ok=True)
        self._save({"files": list(files)})
        for name, content in files.items():
            self._put(self.path / name, content)
        self._save({"files": list(files), "mark": mark})


def store_named(lake: Path, name: str) -> Store | Results:
    return Results(lake.parent / RESULTS) if name == RESULTS else Store(lake, name)
