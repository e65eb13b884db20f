import pytest

from app.settings import Settings, parse
from model.errors import UserError


def test_flags_win_over_the_environment_and_a_bad_value_names_both(monkeypatch):
    monkeypatch.setenv("DETECTOR_MAX_BATCH", "3")
    assert (parse([]).max_batch, parse(["--max-batch", "5"]).max_batch) == (3, 5)
    with pytest.raises(UserError, match="--device or DETECTOR_DEVICE"):
        parse(["--device", "tpu"])


def test_flags_take_their_values_as_text():
    settings = parse(["--default-model", "false", "--cors-origins=http://a,http://b", "--store", "12", "--poll", "0.5"])
    assert (settings.default_model, settings.cors_origins) == (False, "http://a,http://b")
    assert (settings.store, settings.poll_seconds) == ("12", 0.5)


def test_every_setting_but_the_secrets_has_a_flag(capsys):
    with pytest.raises(SystemExit):
        parse(["--help"])
    text = " ".join(capsys.readouterr().out.split())
    assert [name for name in Settings.model_fields if f"--{name.replace('_', '-')} " not in text] == [
        "api_key",
        "admin_token",
        "label_studio_token",
    ]
    assert "2 on a CPU, 8 on a GPU" in text
    with pytest.raises(SystemExit):
        parse(["--api-key", "k3y"])
