"""The tables, the figures and the page."""

from echolake.lake.results import RESULTS, Results
from echolake.report.page import render
from echolake.report.source import Source
from echolake.report.summary import Summary
from echolake.tasks.job import Job, lake_task


@lake_task
def compute(job: Job, summary: Summary) -> None:
    (mark,) = job.marks.values()
    files = render(Source(job.read, job.upstream(RESULTS)), summary)
    job.confirm()
    Results(job.lake.parent / RESULTS).write(files, mark)
