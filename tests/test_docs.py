import doctest
import importlib
import re
from pathlib import Path

import pytest

from echolake.flows.graph import STAGES
from echolake.schemas.arrays import LAYOUTS
from echolake.schemas.finetuning import Finetuning
from echolake.schemas.settings import EegSettings, Settings
from echolake.study.parsing import section_of

REPOSITORY = Path(__file__).resolve().parents[1]
PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
SOURCES = {
    ".".join(["echolake", *path.relative_to(REPOSITORY / top).with_suffix("").parts]): path.read_text()
    for top, pattern in (("src/echolake", "**/*.py"), (".", "schemas/*.py"), (".", "tasks/*.py"), (".", "flows/*.py"))
    for path in sorted((REPOSITORY / top).glob(pattern))
}


def settings(model=Settings):
    for name, field in model.model_fields.items():
        inner = ".NAME" * (name in ("features", "models", "participants"))
        section = section_of(field.annotation)
        inherited = EegSettings.model_fields if name == "participants" else ()
        yield from (
            (f"{name}{inner}.{own}" for own in section.model_fields if own not in inherited) if section else [name]
        )


@pytest.mark.parametrize("name", list(settings()))
def test_every_setting_is_documented_and_read(name):
    assert f"| `{name}`" in (REPOSITORY / "docs/settings.md").read_text()
    assert re.search(rf"\.{name.rpartition('.')[2]}\b", "".join(SOURCES.values()))


def test_every_setting_of_fine_tuning_is_documented_and_read():
    text, code = (REPOSITORY / "docs/finetuning.md").read_text(), "".join(SOURCES.values())
    names = list(settings(Finetuning))
    assert not [name for name in names if f"| `{name}`" not in text or f".{name.rpartition('.')[2]}" not in code]


def test_every_stage_and_array_is_documented():
    text = (REPOSITORY / "docs/lake.md").read_text()
    rows = {kind: re.search(rf"^\| `{kind}(/MODEL)?\.zarr`.*", text, re.M)[0] for kind in LAYOUTS}
    assert not [name for kind, layout in LAYOUTS.items() for name in layout.arrays if f"`{name}`" not in rows[kind]]
    assert not [stage for stage in STAGES if f"`{stage}`" not in (REPOSITORY / "docs/running.md").read_text()]


def test_links_lead_somewhere():
    links = [page.parent / link for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links
    assert not [link for link in links if not link.exists()]


@pytest.mark.parametrize("module", [name for name, source in SOURCES.items() if ">>> " in source])
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted
    assert not failed
