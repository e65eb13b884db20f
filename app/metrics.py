"""Prometheus metrics."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

REQUESTS = Counter("detector_requests", "Requests answered", ["route", "status"])
REQUEST_SECONDS = Histogram("detector_request_seconds", "Time to answer a request", ["route"], buckets=_SECONDS)
DECODE_SECONDS = Histogram("detector_decode_seconds", "Time to decode an image", buckets=_SECONDS)
QUEUE_SECONDS = Histogram("detector_queue_seconds", "Time that an image waits for the model", buckets=_SECONDS)
MODEL_SECONDS = Histogram("detector_model_seconds", "Time in the model for a batch", buckets=_SECONDS)
BATCH_SIZE = Histogram("detector_batch_size", "Images in a batch", buckets=(1, 2, 4, 8, 16, 32, 64))
IN_FLIGHT = Gauge("detector_images_in_flight", "Images and tiles accepted and not yet answered")
ACTIVE_VERSION = Gauge("detector_active_version", "The version being served; 0 for none")
SWAPS = Counter("detector_swaps", "Times that traffic moved from one version to another")
REFUSALS = Counter("detector_versions_refused", "Versions refused, by the check that they failed", ["check"])
WORKER_RESTARTS = Counter("detector_worker_restarts", "Workers replaced after they died or hung")
