"""A network as a study names it: by paths that are relative to the study, and only with consent for any code."""

from pathlib import Path

from echolake import hub
from echolake.networks import consent, loading, wrapping
from echolake.networks.network import Network
from echolake.schemas.problems import InputError
from echolake.schemas.settings import Frozen, ModelSettings, Precision
from echolake.schemas.tables import UNREAD


def _path(text: str, root: Path) -> Path:
    return root / Path(text.replace("\\", "/")).expanduser()


class Named(Frozen):
    pretrained: hub.Pretrained
    modalities: tuple[str, ...] | None
    precision: Precision
    fairseq: str | None
    user_dir: str | None
    weights: str | None
    files: tuple[Path, ...] | str  # the user directory's code, or the weights, for the fingerprint

    @classmethod
    def of(cls, pretrained: hub.Pretrained, model: ModelSettings, root: Path) -> Named:
        files = sorted(_path(model.user_dir, root).rglob("*.py")) if model.user_dir else []
        files += [_path(model.weights, root)] if model.weights else []
        settings = model.model_dump(include=set(cls.model_fields))
        return cls(pretrained=pretrained, files=UNREAD if pretrained.source == UNREAD else tuple(files), **settings)

    @property
    def _is_script(self) -> bool:
        return self.pretrained.is_checkpoint and Path(self.pretrained.source).suffix == ".py"

    @property
    def may_see(self) -> bool:
        """Only a checkpoint can, and only loading it tells whether it does by default."""
        is_file = self.pretrained.is_checkpoint or self.pretrained.source == UNREAD
        return is_file and not self._is_script and "video" in (self.modalities or ["video"])

    def _environment(self, root: Path) -> tuple[Path | None, Path | None]:
        if not self.fairseq:
            return None, None
        consent.require(root, f"start {self.fairseq}, and fairseq runs any code in a checkpoint")
        return _path(self.fairseq, root), _path(self.user_dir, root) if self.user_dir else None

    def _script(self, root: Path) -> wrapping.Wrapped:
        consent.require(root, f"run {self.pretrained.source}")
        weights = _path(self.weights, root) if self.weights else None
        if weights and not weights.exists():
            raise InputError(f"{weights} does not exist. Correct the path.")
        return wrapping.from_script(Path(self.pretrained.source), weights)

    def describe(self, root: Path) -> loading.Description:
        if self._is_script:
            return loading.Description(*self._script(root).shape).given(self.modalities, self.pretrained)
        return loading.describe(self.pretrained, self.modalities, *self._environment(root))

    def load(self, root: Path) -> Network:
        if not self._is_script:
            return loading.load(self.pretrained, None, self.modalities, self.precision, *self._environment(root))
        network = self._script(root)
        network.precision = self.precision
        return network
