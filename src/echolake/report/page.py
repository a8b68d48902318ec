"""Put the tables and figures together as the files of `results/`."""

import base64
import hashlib
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Any

import jinja2
import pandas as pd

from echolake import rsa
from echolake.report import gallery, layers, numbers, quality, tables
from echolake.report.charts import title_of
from echolake.report.findings import findings
from echolake.report.fonts import quick_font
from echolake.report.profiles import describe_network
from echolake.report.source import Source
from echolake.report.summary import Summary
from echolake.rsa.windows import list_omitted_stimuli
from echolake.schemas.settings import ALPHA
from echolake.spreadsheets import to_csv

_HERE = Path(__file__).parent


def render(source: Source, summary: Summary) -> dict[str, bytes]:
    """The files of `results/`, by their paths in it."""
    settings, eeg, timed_by = summary.settings, source["eeg"], source.kernels[0]
    results = source.tables | {"quality": quality.table(eeg, source["quality"], source["trf"], timed_by)}
    flag = {"data": "simulated"} if settings.simulated else {}
    files = {f"{name}.csv": to_csv(table.assign(**flag)) for name, table in results.items()}
    files["metrics.json"] = tables.metrics(results, eeg.sizes["participant"])

    pictures = defaultdict(list)
    with quick_font() as font:
        for picture in gallery.draw(source):
            path, chart = f"figures/{picture.name}", picture.chart
            files |= {f"{path}.{kind}": chart.to_bytes(kind) for kind in ("svg", "csv")}
            files[f"{path}.pdf"] = chart.to_bytes("pdf", font)
            data = base64.b64encode(files[f"{path}.svg"]).decode()
            pictures[picture.kind].append({"path": path, "subject": picture.subject, "data": data})

    def peaks(table: str, value: str, *by: str) -> list[Any]:
        return (
            tables.peaks(results[table], value, ["model", "condition", *by]).to_dict("records")
            if table in results
            else []
        )

    script = (_HERE / "switches.js").read_text(encoding="utf-8")
    made_by = [source[store].attrs["provenance"] for store in source.stores]
    page = (
        _templates()
        .get_template("report.html")
        .render(
            summary=summary,
            settings=settings,
            version=version("echolake"),
            packages={
                name: list(dict.fromkeys(own["packages"][name] for own in made_by)) for name in made_by[0]["packages"]
            },
            commits={name: commit for own in made_by for name, commit in own.get("commits", {}).items()},
            alpha=ALPHA,
            paper=settings.stats.tests == "paper",
            findings=findings(source),
            network_findings=list(describe_network(source)) if "p_network" in results.get("contrasts", ()) else [],
            segmented=any(len(blocks) > 1 for blocks in summary.blocks.indices.values()),
            ceiling_sources=set(source["ceilings"]["source"].values) if "ceilings" in source.stores else set(),
            has_matched_lengths=_has_matched_lengths(source),
            has_cluster_test=bool((source["clusters"]["note"] == "").any()),
            has_covariates=settings.trf.scrambling == "conditional"
            and any(role.kind == "linguistic" for role in summary.roles.values())
            and (summary.has_audio_covariates or any(role.kind == "acoustic" for role in summary.roles.values())),
            pictures=pictures,
            panels=list(layers.panels(source)),
            choices={kind: source.labels(kind) for kind in ("model", "condition")},
            depths={model: source[f"alignment/{model}"].sizes["layer"] for model in source.models},
            has_repeats=bool((eeg["repeats"] > 1).any()),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            has_positions=source.head is not None,
            channels=eeg.sizes["channel"],
            timed_by=timed_by,
            excluded=[name for name, own in settings.participants.items() if own.exclude],
            tables={
                name: table.to_dict("records")
                for name, table in results.items()
                if name not in ("channels", "lags", "components")
            },
            names=list(results),
            peaks=peaks("alignment", "rho", "response"),
            best=peaks("encoding", "r"),
            windows=_windows(summary) if settings.models else {},
        )
    )
    return files | {"report.html": page.encode()}


def _has_matched_lengths(source: Source) -> bool:
    """Whether a condition was cut to the length of another for their comparison."""
    trf = source["trf"]
    return not trf["share"].load().equals(trf["matched_share"].load())


def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": numbers.fixed,
        "p": numbers.p_value,
        "name": title_of,
        "g": _general,
        "file": _file,
    }
    environment.tests |= {"known": pd.notna, "filled": lambda column, rows: any(row[column] for row in rows)}
    return environment


def _general(value: float) -> str:
    return f"{value:,.10g}".replace("-", "\N{MINUS SIGN}")


def _file(source: str) -> str:
    """A model's name on the hub, or the last part of its path, which says nothing of the machine.

    >>> _file("openai/whisper-tiny"), _file("/home/me/base.pt")
    ('openai/whisper-tiny', 'base.pt')
    """
    path = PurePosixPath(source.replace("\\", "/"))
    return path.name if len(path.parts) > 2 else str(path)


def _windows(summary: Summary) -> dict[str, dict[str, Any]]:
    settings = summary.settings
    return {
        condition: {
            "count": sum(map(len, sets)),
            "set_count": len(sets),
            "seconds": sets[0].size / sets[0].rate,
            "turned": sets[0].turned,
            "left_out": list_omitted_stimuli(sets),
        }
        for condition, sets in rsa.cut_each(
            summary.conditions, summary.lengths, settings.clock.rate, settings.rsa
        ).items()
    }
