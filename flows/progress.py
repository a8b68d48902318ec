"""Show a run's progress: bars on a terminal, and a line for each finished stage in a log."""

import time
from typing import Self

import rich.progress
from rich.console import Console


class Progress:
    def __init__(self, jobs: dict[str, int]) -> None:
        self._console = Console(stderr=True, highlight=False)
        self._bars = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}"),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeElapsedColumn(),
            console=self._console,
            disable=not self._console.is_terminal,
        )
        self._jobs, self._left = jobs, dict(jobs)
        self._ids = {stage: self._bars.add_task(stage, total=count) for stage, count in jobs.items() if count}
        self._start = time.monotonic()

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bars.stop()

    def advance(self, stage: str) -> None:
        self._bars.advance(self._ids[stage])
        self._left[stage] -= 1
        if not self._left[stage] and not self._console.is_terminal:
            count = self._jobs[stage]
            self._console.print(f"{stage:<12}{count}/{count} done at {time.monotonic() - self._start:.0f} s")
