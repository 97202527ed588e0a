"""Prometheus metrics. No label takes a value from a request, so their cardinality is bounded."""

import os
from collections.abc import Collection
from functools import cache
from time import perf_counter
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from linkmine.serve.middleware import get_route_path

DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_LATENCY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    """One application's metrics, shared with other workers if `DIRECTORY_VARIABLE` is set."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        options: dict[str, Any] = {"namespace": "linkmine", "registry": self._registry}
        self.requests = Counter("requests", "HTTP requests.", ["route", "status"], **options)
        self.latency = Histogram(
            "request_duration_seconds",
            "Time from a request's headers to its response.",
            ["route"],
            buckets=_LATENCY_BUCKETS,
            **options,
        )
        self.lists = Counter("lists", "Lists returned.", **options)
        self.short_lists = Counter("short_lists", "Lists of fewer than n items.", **options)
        self.fallback_lists = Counter("fallback_lists", "Lists with a fallback item.", **options)
        self.events = Counter("events", "Events acknowledged.", ["outcome"], **options)
        self.reloads = Counter("reloads", "Reload attempts.", ["source", "outcome"], **options)
        self.is_stale = Gauge(
            "stale",
            "1 if the latest reload failed in any worker.",
            ["source"],
            multiprocess_mode="livemax",
            **options,
        )
        self.load_time = Gauge(
            "load_timestamp_seconds",
            "Unix time of the latest load, in the worker where that is earliest.",
            ["source"],
            multiprocess_mode="livemin",
            **options,
        )
        self.eligible_items = Gauge(
            "eligible_items", "Items that can be listed.", multiprocess_mode="livemin", **options
        )
        self.unlearnt_events = Gauge(
            "unlearnt_events",
            "Logged events that the model has not learnt.",
            multiprocess_mode="livemostrecent",
            **options,
        )
        self.workers = Gauge("workers", "Running workers.", multiprocess_mode="livesum", **options)

    def render(self) -> bytes:
        """Return the metrics of all workers in the Prometheus text format."""
        registry = self._registry
        if DIRECTORY_VARIABLE in os.environ:
            MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
        return generate_latest(registry)


class MetricsMiddleware:
    """Counts and times requests. A path outside ``routes`` gets the label ``other``."""

    def __init__(self, app: ASGIApp, metrics: Metrics, routes: Collection[str]) -> None:
        self._app, self._routes = app, routes
        self._get_counter = cache(metrics.requests.labels)
        self._get_histogram = cache(metrics.latency.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        route = path if (path := get_route_path(scope)) in self._routes else "other"
        start_time, is_recorded = perf_counter(), False

        def record_request(status: int) -> None:
            nonlocal is_recorded
            is_recorded = True
            self._get_counter(route, status).inc()
            self._get_histogram(route).observe(perf_counter() - start_time)

        async def record_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                record_request(message["status"])
            await send(message)

        try:
            await self._app(scope, receive, record_and_send)
        except Exception:
            if not is_recorded:
                record_request(500)
            raise
