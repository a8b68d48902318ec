"""The report's figures, drawn from an opened lake: `echolake.plot.encoding(lake, "whisper", "quiet")`.

Each returns a `Chart`, which a notebook shows. A model, condition or participant may be left out if there is only one.
"""

from echolake.report.charts import Chart
from echolake.report.controls import baselines, encoding
from echolake.report.curves import alignment, conditions, models, removal, shared, types
from echolake.report.maps import features, gain, scalp
from echolake.report.sheets import quality
from echolake.report.waves import trfs

__all__ = [
    "Chart",
    "alignment",
    "baselines",
    "conditions",
    "encoding",
    "features",
    "gain",
    "models",
    "quality",
    "removal",
    "scalp",
    "shared",
    "trfs",
    "types",
]
