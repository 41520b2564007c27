"""What Prometheus scrapes."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from flawlens.api.station import Station
from flawlens.measure.rules.verdicts import SEVERITY

SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self, station: Station, pending: Callable[[], int]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        setup = {key: station.about[key] for key in ("product_version", "model_hash", "task", "runtime")}
        Info("flawlens_model", "What inspects.", registry=registry).info(setup)
        self.images = Counter("flawlens_images", "Images in the record, by verdict.", ["verdict"], registry=registry)
        for verdict in SEVERITY:
            self.images.labels(verdict)
        self.busy = Counter("flawlens_busy", "Uploads turned away because the queue was full.", registry=registry)
        self.seconds = Histogram(
            "flawlens_seconds", "From the start of an upload to its answer.", buckets=SECONDS, registry=registry
        )
        for name, meaning, value in (
            ("pending", "Uploads that are arriving, waiting or being inspected.", pending),
            ("unfamiliar_ratio", "Share of recent images unlike the training images.", lambda: station.drift.share),
            ("drift", "1 while the drift warning stands.", lambda: station.drift.warning is not None),
        ):
            Gauge(f"flawlens_{name}", meaning, registry=registry).set_function(value)
