import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from model.inference import saved_model


def test_threads_call_a_saved_model_one_at_a_time(spotter, monkeypatch):
    inside = []

    def count_callers(*_):
        inside.append(None)
        time.sleep(0.05)
        callers = len(inside)
        inside.pop()
        return callers

    monkeypatch.setattr(saved_model, "_run", count_callers)
    backend, pixels = saved_model.SavedModelBackend(spotter), np.zeros((1, 96, 128, 3), np.uint8)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: backend(pixels, [(96, 128)]), range(4))) == [1] * 4
