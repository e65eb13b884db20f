import os

import pytest

from model import runtime


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({}, 64),
    ],
)
def test_threads_follow_the_containers_limit_and_not_the_node(files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert runtime.usable_cores(tmp_path) == cores


def test_onednn_is_off_even_if_the_environment_turns_it_on(monkeypatch):
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    runtime.prepare()
    assert os.environ["TF_ENABLE_ONEDNN_OPTS"] == "0"


def test_pips_cuda_compiler_wins_over_the_hosts_but_not_over_the_users_flag(tmp_path, monkeypatch):
    (compiler := tmp_path / "nvidia/cuda_nvcc/bin/ptxas").parent.mkdir(parents=True)
    compiler.touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("XLA_FLAGS", "--other")
    runtime.prepare()
    runtime.compile_sooner()
    assert f"--other --xla_gpu_cuda_data_dir='{tmp_path}/nvidia/cuda_nvcc' --xla_backend" in os.environ["XLA_FLAGS"]
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_cuda_data_dir=/theirs")
    runtime.prepare()
    assert os.environ["XLA_FLAGS"] == "--xla_gpu_cuda_data_dir=/theirs"
