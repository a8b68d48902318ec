"""Read the settings of a fine-tuning. This imports no torch, so a typo is reported at once."""

from pathlib import Path

from pydantic import ValidationError

from echolake.schemas.finetuning import Finetuning
from echolake.schemas.problems import InputError, Problems
from echolake.study.cells import locate
from echolake.study.parsing import parse, report


def read_settings(config: Path) -> Finetuning:
    if not config.is_file():
        raise InputError(f"{config} is no file. Name the YAML file with the settings of a fine-tuning.")
    given, problems = parse(config), Problems()
    try:
        return Finetuning.model_validate(given)
    except ValidationError as invalid:
        report(invalid, Finetuning, given, config.name, problems)
    raise InputError(*problems.messages)


def output_of(config: Path, settings: Finetuning) -> Path:
    return locate(settings.output, config.absolute().parent, needed=False)
