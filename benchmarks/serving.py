"""The service with the default model: throughput, large photos, probes, start-up and memory."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.network import network_input
from benchmarks.server import photo, service
from benchmarks.timing import Samples, interleaved, milliseconds, report, state
from model.inference.saved_model import SavedModelBackend
from model.store.manifest import read_manifest


def run(version: Path, device: str) -> None:
    small, large, began = photo(500, 375), photo(4000, 3000), time.perf_counter()
    # Eighty clients would overflow the default queue, and a refusal is no answer.
    with service(version.parent, device, "--max-queue", 128) as server:
        state("Start to ready, s", Samples([time.perf_counter() - began]))
        detector, feed = SavedModelBackend(version, compiled=device == "gpu"), network_input(read_manifest(version))
        bare = milliseconds(lambda: [detector(*feed) for _ in range(8)])

        ours, loop = interleaved(5, lambda: server.images_per_second(small, 8, 24), lambda: 8000 / bare())
        report(
            "`/detect`, 8 clients, beside the bare SavedModel, images/s", ours, loop, ours.median / loop.median, 0.92
        )
        big, plain = interleaved(9, lambda: server.detect(large), lambda: server.detect(small))
        report("`/detect`, 12 megapixels beside 500x375, ms", big, plain, big.median / plain.median, most=1.4)

        probe, probes = milliseconds(lambda: server.call("/readyz")), []
        with ThreadPoolExecutor(1) as pool:
            crowd = pool.submit(server.images_per_second, small, 80, 80)
            while not crowd.done():
                probes.append(probe())
                time.sleep(0.2)
        report(
            "`/detect`, 80 clients beside 8, images/s", Samples([crowd.result()]), ours, crowd.result() / ours.median
        )
        state("`/readyz` under those 80 clients, ms", Samples(probes))
        state("Resident afterwards: web process, worker, MiB", ", ".join(f"{m:.0f}" for m in server.resident_mib()))
