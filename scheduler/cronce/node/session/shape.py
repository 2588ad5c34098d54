"""What this node's configuration says about pipelines and alerts, worked out once for each reload."""

from collections.abc import Callable

from cronce.config.job import Config


class Shape:
    def __init__(self, config: Callable[[], Config]) -> None:
        self._config = config
        self._of: Config | None = None
        self._has_joins = self._has_alerts = self._holds_alerts = self._has_pings = False
        self._followed: frozenset[str] = frozenset()

    def has_joins(self) -> bool:
        self._refresh()
        return self._has_joins

    def followed(self) -> frozenset[str]:
        """The jobs that have followers."""
        self._refresh()
        return self._followed

    def has_alerts(self) -> bool:
        self._refresh()
        return self._has_alerts

    def holds_alerts(self) -> bool:
        """A job with followers has some."""
        self._refresh()
        return self._holds_alerts

    def has_pings(self) -> bool:
        self._refresh()
        return self._has_pings

    def _refresh(self) -> None:
        if (config := self._config()) is not self._of:
            specs = [job.spec for job in config.jobs.values() if job.spec.after]
            self._of, self._has_joins = config, any(spec.is_join for spec in specs)
            self._followed = frozenset(parent for spec in specs for parent in spec.parents)
            self._has_alerts = any(job.spec.notify for job in config.jobs.values())
            self._has_pings = any(job.keys.ping for job in config.jobs.values())
            self._holds_alerts = any(config.jobs[job].spec.notify for job in self._followed)
