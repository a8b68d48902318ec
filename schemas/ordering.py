"""The order of labels."""

import re
from collections.abc import Iterable


def in_order(labels: Iterable[str]) -> list[str]:
    """The distinct labels, sorted as people count, so that no result depends on the order of rows.

    >>> in_order(["P10", "P2", "P2"])
    ['P2', 'P10']
    """
    return sorted(set(labels), key=lambda text: (re.sub(r"\d+", lambda run: run[0].zfill(20), text), text))
