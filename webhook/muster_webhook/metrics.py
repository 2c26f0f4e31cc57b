"""The webhook's Prometheus metrics."""

from prometheus_client import Counter, Gauge, Histogram

_LATENCIES = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)

LATENCY = Histogram(
    "muster_webhook_latency_seconds",
    "From a request's headers to its answer",
    ["path"],
    buckets=_LATENCIES,
)
REQUESTS = Counter("muster_webhook_requests", "Requests answered", ["path", "outcome"])
CERTIFICATE_EXPIRY = Gauge(
    "muster_webhook_certificate_expiry_timestamp_seconds",
    "When the certificate being served expires; 0 until one is loaded",
)


class PathMetrics:
    """One path's series, looked up once: that costs more than counting does."""

    def __init__(self, path: str) -> None:
        self.latency = LATENCY.labels(path)
        self.allowed, self.refused, self.malformed = (
            REQUESTS.labels(path, outcome) for outcome in ("allowed", "refused", "malformed")
        )
