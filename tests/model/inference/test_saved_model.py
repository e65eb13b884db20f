from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np

from model.inference import saved_model
from tests.support.overlap import Overlap


def test_threads_call_a_saved_model_one_at_a_time(spotter, monkeypatch):
    module, overlap, name = saved_model.load_module(spotter), Overlap(), saved_model.DEFAULT_SIGNATURE
    signatures = {name: lambda **inputs: overlap.work() or module.signatures[name](**inputs)}
    monkeypatch.setattr(saved_model, "load_module", lambda _: SimpleNamespace(signatures=signatures))
    backend, pixels = saved_model.SavedModelBackend(spotter), np.zeros((1, 96, 128, 3), np.uint8)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: backend(pixels, [(96, 128)]), range(4)))
    assert overlap.callers == [1] * 4
