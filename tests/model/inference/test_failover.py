import pytest

from model.inference.failover import REST_SECONDS, Failover, Loaded


class Device:
    def __init__(self, name):
        self.name, self.works, self.calls = name, True, 0

    def __call__(self, pixels, sizes):
        self.calls += 1
        if not self.works or pixels == "poison":
            raise RuntimeError(f"{self.name} failed")
        return self.name


@pytest.fixture
def parts():
    card, cpu, now = Device("card"), Device("cpu"), [0]
    loaded = Loaded(card, "tensorflow", "float32", "a card", "", lambda why: Loaded(cpu, "onnx", "int8", None, why))
    return Failover(loaded, lambda: now[0]), card, now


def test_the_spare_answers_while_the_card_rests_and_the_card_comes_back(parts):
    backend, card, now = parts
    card.works = False
    assert [backend("image", []) for _ in range(3)] == ["cpu"] * 3
    assert (card.calls, backend.current.gpu, backend.current.reason) == (1, None, "RuntimeError: card failed.")
    card.works, now[0] = True, REST_SECONDS
    assert (backend("image", []), backend.current.gpu) == ("card", "a card")


def test_an_image_that_fails_everywhere_does_not_cost_the_card(parts):
    backend, _, _ = parts
    with pytest.raises(RuntimeError, match="cpu failed"):
        backend("poison", [])
    assert backend("image", []) == "card"
