"""The dashboard's pages. They only read: their buttons call the API."""

from cronce.web.pages import audit, backfill, jobs, nodes, pipelines, queues, runs, schedules, timeline

ROUTERS = [
    each.router for each in (jobs, backfill, pipelines, timeline, runs, queues, schedules, nodes, audit)
]
