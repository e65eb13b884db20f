"""`python -m benchmarks.mask_memory STORE`: the service's memory for 100 masks in a photo of 48 megapixels."""

import argparse
import json
from functools import partial
from pathlib import Path

from benchmarks.server import photo, service

_CALLS = "/detect?", "/detect?masks=polygons&", "/detect?masks=rle&", "/annotate?", "/annotate?masks=polygons&"


def run(store: Path, device: str) -> None:
    body = photo(8000, 6000)
    print("| Call | Objects | Reply, MB | Peak resident: web process, worker, MiB |\n|---|---|---|---|")
    with service(store, device) as server:
        for call in _CALLS:
            (status, reply), peaks = server.peaks_during(partial(server.call, f"{call}threshold=0", body))
            if status != 200:
                raise RuntimeError(f"{call} answered {status}: {reply[:300]!r}")
            objects = len(json.loads(reply)["results"][0]["detections"]) if call.startswith("/detect") else ""
            print(f"| `{call[:-1]}` | {objects} | {len(reply) / 1e6:.1f} | {peaks} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.mask_memory")
    parser.add_argument("store", type=Path, help="whose live version has masks, such as model-store")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    run(**vars(parser.parse_args()))
