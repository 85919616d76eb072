"""What /metrics tells Prometheus."""

import bisect
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from streamml.server.web.live_loop import RECENT_ROWS
from streamml.server.web.service import Service

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BOUNDS = (1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)


class Monitor(Collector):
    """Requests are counted in plain numbers: the client library's own counters take a lock for each."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._statuses: Counter[tuple[str, int]] = Counter()
        self._buckets: dict[str, list[int]] = defaultdict(lambda: [0] * (len(_BOUNDS) + 1))
        self._seconds: dict[str, float] = defaultdict(float)
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def count(self, path: str, status: int, seconds: float) -> None:
        self._statuses[path, status] += 1
        self._seconds[path] += seconds
        self._buckets[path][bisect.bisect_left(_BOUNDS, seconds)] += 1

    def render(self) -> bytes:
        """It may run on any thread."""
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        yield from self._requests()
        yield from self._learning()
        yield from self._scores()

    def _requests(self) -> Iterator[Metric]:
        service = self._service
        yield _counter("requests", "Requests answered.", dict(self._statuses), "path", "status")
        latency = HistogramMetricFamily("streamml_request_seconds", "Time to answer.", labels=["path"])
        for path, counts in dict(self._buckets).items():
            buckets = zip([*map(str, _BOUNDS), "+Inf"], itertools.accumulate(counts), strict=True)
            latency.add_metric([path], list(buckets), self._seconds[path])
        yield latency
        yield _counter("rows", "Rows of requests that succeeded, retries included.", service.rows, "action")
        yield _gauge("queued_requests", "Requests accepted and not yet learned.", {(): service.queued})

    def _learning(self) -> Iterator[Metric]:
        store, loop = self._service.store, self._service.loop
        assert loop.join is not None
        counts = loop.join.counts()
        yield _gauge("pending_events", "Events that wait for a label.", {(): counts.pop("pending")})
        del counts["labels_early"]  # every row of /learn may be one
        yield _counter("join", "What became of labels and events.", counts, "outcome")
        yield _counter("learned_rows", "Rows learned and scored.", {(): loop.scored})
        drifts = {name: trend.drifts for name, trend in loop.trends.items()}
        yield _counter(
            "drifts", "Rises in the loss.", {name: len(at) for name, at in drifts.items()}, "model"
        )
        since = {name: loop.scored - at[-1] for name, at in drifts.items() if at}
        yield _gauge("rows_since_drift", "Rows learned since the last drift.", since, "model")
        yield _gauge("journal_bytes", "The size of the journal.", {(): store.journal.size})
        yield _gauge("checkpoint_time_seconds", "When the checkpoint was last current.", {(): store.saved_at})

    def _scores(self) -> Iterator[Metric]:
        scorers: dict[str, Any] = self._service.loop.scorers
        for prefix, span in (("", "all rows"), ("window_", f"the last {RECENT_ROWS:,} rows")):
            scores = {name: (own.latest if prefix else own).scores() for name, own in scorers.items()}
            for key in next(iter(scores.values())):
                if key != "roc_auc_error":
                    values = {name: own[key] for name, own in scores.items()}
                    yield _gauge(prefix + key, f"The {key} of {span} learned.", values, "model")


def _counter(name: str, text: str, values: dict[Any, Any], *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"streamml_{name}", text, labels=labels), values)


def _gauge(name: str, text: str, values: dict[Any, Any], *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"streamml_{name}", text, labels=labels), values)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: dict[Any, Any]) -> Metric:
    for key, value in values.items():
        family.add_metric(list(map(str, key if isinstance(key, tuple) else [key])), value)
    return family
