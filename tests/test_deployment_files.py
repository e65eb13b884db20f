"""The deployment files against the application's own names."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from prometheus_client import REGISTRY

from app.__main__ import server_config
from app.service import create_app
from app.settings import Settings
from model.errors import CRASHED, LostWorkerError, TemporaryError, UserError
from model.network.dinov2 import WEIGHTS as DINOV2
from model.presets import DETR_TRUNK
from model.pretrained import WEIGHTS_VARIABLE
from model.store.live import HeldBackError
from tests.support.waiting import ROOT
from training.options import run_parser

DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()
FILES = [ROOT / "compose.yaml", *(ROOT / "docker").iterdir(), *(ROOT / "k8s").rglob("*.yaml")]
TEXT = "\n".join(path.read_text() for path in FILES)
STORE = re.search(r"DETECTOR_STORE=(\S+)", DOCKERFILE)[1]
DEFAULTS = Settings()


def read(name):
    return next(yaml.safe_load_all((ROOT / name).read_text()))


POD = read("k8s/base/deployment.yaml")["spec"]["template"]["spec"]
(CONTAINER,) = POD["containers"]
SERVICES = read("compose.yaml")["services"]


def test_every_variable_is_a_setting_with_a_valid_value():
    known = {f"DETECTOR_{name.upper()}" for name in Settings.model_fields} | {WEIGHTS_VARIABLE}
    assert {"DETECTOR_DEVICE"} < set(re.findall(r"DETECTOR_[A-Z_]+", TEXT)) <= known
    for name, value in re.findall(r"DETECTOR_(?!WEIGHTS)([A-Z_]+)(?:=|: )([\w./-]+)", TEXT):
        Settings(**{name.lower(): value})


def test_every_setting_reaches_the_container_and_an_unset_one_keeps_the_images_value():
    passed, in_image = SERVICES["detector"]["environment"], dict(re.findall(r"(DETECTOR_\w+)=(\S+)", DOCKERFILE))
    for name in (f"DETECTOR_{name.upper()}" for name in Settings.model_fields):
        assert f"${{{name}:" in passed.get(name, ""), f"compose.yaml does not pass {name} on"
        if name in in_image:
            assert passed[name] == f"${{{name}:-{in_image[name]}}}"


def test_a_checkout_that_asks_for_crlf_gets_a_script_that_starts(tmp_path):
    shutil.copy(ROOT / ".gitattributes", tmp_path)
    script = Path(shutil.copy(ROOT / "docker/as-store-owner", tmp_path))
    for command in ("init -q", "add .", "-c core.autocrlf=true checkout-index --prefix out/ -a"):
        subprocess.run(["git", *command.split()], cwd=tmp_path, check=True)
    assert (tmp_path / "out" / script.name).read_bytes() == script.read_bytes()


def test_compiled_programs_outlive_a_container_and_a_pod():
    assert f"cache:{SERVICES['detector']['environment']['XDG_CACHE_HOME']}" in SERVICES["detector"]["volumes"]
    (settings,) = read("k8s/overlays/gpu/kustomization.yaml")["configMapGenerator"]
    assert f"XDG_CACHE_HOME={STORE}/.cache" in settings["literals"]


def test_every_port_is_the_services():
    assert set(re.findall(r"EXPOSE (\d+)", DOCKERFILE)) == {str(DEFAULTS.port)}
    port = SERVICES["detector"]["environment"]["DETECTOR_PORT"]
    assert port == f"${{DETECTOR_PORT:-{DEFAULTS.port}}}"
    assert SERVICES["detector"]["ports"][0].endswith(f":{port}:{port}")
    assert CONTAINER["ports"] == [{"name": "http", "containerPort": DEFAULTS.port}]
    assert read("k8s/base/service.yaml")["spec"]["ports"][0]["targetPort"] == "http"
    assert f"or {DEFAULTS.port})" in (ROOT / "app/probe.py").read_text()


def test_every_probe_and_scrape_is_a_route():
    probes = [CONTAINER[f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "readiness", "liveness")]
    scrape = read("k8s/components/prometheus/pod-monitor.yaml")["spec"]["podMetricsEndpoints"][0]["path"]
    check = re.search(r'"GET", "(.+?)"', (ROOT / "app/probe.py").read_text())[1]
    assert {*probes, scrape, check} <= create_app(DEFAULTS).openapi()["paths"].keys()


def test_the_autoscaler_reads_a_gauge_that_exists():
    name = read("k8s/components/autoscaling/autoscaler.yaml")["spec"]["metrics"][0]["pods"]["metric"]["name"]
    assert {family.name: family.type for family in REGISTRY.collect()}[name] == "gauge"


def test_the_alerts_and_the_dashboard_read_metrics_that_exist():
    text = "".join(path.read_text() for path in (ROOT / "monitoring").iterdir())
    endings = {"counter": ["_total"], "histogram": ["_bucket", "_count", "_sum"]}
    known = {family.name + end for family in REGISTRY.collect() for end in endings.get(family.type, [""])}
    assert {"detector_images_total"} < set(re.findall(r"detector_\w+", text)) <= known


def test_the_store_is_mounted_where_the_image_looks_and_hides_nothing():
    assert set(re.findall(r"DETECTOR_STORE=(\S+)", TEXT)) == {STORE}
    assert all(f"./{DEFAULTS.store}:{STORE}" in service["volumes"] for service in SERVICES.values())
    for pod in (POD, read("k8s/jobs/train/job.yaml")["spec"]["template"]["spec"]):
        assert {"name": "store", "mountPath": STORE} in pod["containers"][0]["volumeMounts"]
    assert not any(path.startswith(STORE) for path in re.findall(r"DETECTOR_\w+_DIR=(\S+)", DOCKERFILE))


@pytest.mark.parametrize("source", [DETR_TRUNK, DINOV2], ids=["trunk", "dinov2"])
def test_only_the_training_image_holds_the_hubs_files(source):
    stages = {re.search(r" AS (\S+)", text)[1]: text for text in DOCKERFILE.split("\nFROM ")[1:]}
    assert f"models--{source.repository.replace('/', '--')}/snapshots/*/{source.filename}" in stages["training-weights"]
    assert f"${WEIGHTS_VARIABLE}/{source.repository}/{source.filename}" in stages["training-weights"]
    assert [name for name, text in stages.items() if "--from=training-weights" in text] == ["train"]


def test_a_build_step_without_tensorflow_imports_none():
    stages = {re.search(r" AS (\S+)", text)[1]: text for text in DOCKERFILE.split("\nFROM ")[1:]}
    lean = "".join(text for text in stages.values() if not text.startswith("train-libraries"))
    imports = [f"import {name}.__main__" for name in re.findall(r"python -m (model[\w.]+)", lean)]
    imports += re.findall(r'python -c "([^;"]+)', lean)
    assert "import model.bundled.__main__" in imports
    code = "; ".join(["import sys", "sys.modules['tensorflow'] = sys.modules['keras'] = None", *imports])
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def test_bind_opens_only_the_service_which_is_told_of_it():
    (published,) = SERVICES["detector"]["ports"]
    assert published.startswith(SERVICES["detector"]["environment"]["DETECTOR_PUBLISHED_ON"] + ":")
    others = [port for name, service in SERVICES.items() if name != "detector" for port in service.get("ports", [])]
    assert others == ["127.0.0.1:6006:6006"]


def test_no_file_chooses_to_have_no_key_and_the_scrape_sends_the_pods():
    code = re.sub(r"#.*", "", TEXT)
    assert re.findall(r"DETECTOR_ALLOW_NO_KEY\W+(\S+)", code) == ["DETECTOR_ALLOW_NO_KEY:-}"]
    assert set(re.findall(r"secretRef: (.*detector-secrets.*)", code)) == {"{name: detector-secrets}"}
    (scrape,) = read("k8s/components/prometheus/pod-monitor.yaml")["spec"]["podMetricsEndpoints"]
    assert scrape["authorization"]["credentials"] == {"name": "detector-secrets", "key": "DETECTOR_API_KEY"}


def test_every_build_target_exists():
    assert set(re.findall(r"target: ([a-z-]+)\}", TEXT)) == {"serve-cpu", "serve-gpu", "train"}
    assert {"serve-cpu", "serve-gpu", "train"} < set(re.findall(r" AS (\S+)", DOCKERFILE))


def test_grace_periods_cover_the_longest_drain_that_the_server_allows():
    in_pod = Settings(request_timeout=re.search(r"DETECTOR_REQUEST_TIMEOUT=(\d+)", TEXT)[1])
    pod_drain, compose_drain = (server_config(settings).timeout_graceful_shutdown for settings in (in_pod, DEFAULTS))
    pause = int(CONTAINER["lifecycle"]["preStop"]["exec"]["command"][1])
    assert in_pod.request_timeout < pod_drain < POD["terminationGracePeriodSeconds"] - pause
    assert DEFAULTS.request_timeout < compose_drain < int(SERVICES["detector"]["stop_grace_period"].removesuffix("s"))


def test_kubernetes_does_not_overwrite_the_port_setting_with_a_service_link():
    assert POD["enableServiceLinks"] is False


def test_the_job_has_valid_flags_resumes_from_a_volume_and_retries_only_what_may_pass():
    job = read("k8s/jobs/train/job.yaml")["spec"]
    arguments = run_parser().parse_args(job["template"]["spec"]["containers"][0]["args"])
    assert Path(arguments.run_dir).is_relative_to("/training")
    eviction, mistakes = job["podFailurePolicy"]["rules"]
    assert (eviction["action"], mistakes["action"], mistakes["onExitCodes"]["operator"]) == ("Ignore", "FailJob", "In")
    with pytest.raises(SystemExit) as wrong_flag:
        run_parser().parse_args(["--no-such-flag"])
    final = mistakes["onExitCodes"]["values"]
    assert final == [UserError.exit_code, wrong_flag.value.code, HeldBackError.exit_code]
    assert not {LostWorkerError.exit_code, TemporaryError.exit_code, CRASHED} & {*final}


def test_tf_config_lists_every_pod_of_the_indexed_job():
    job, service = (read(f"k8s/jobs/train-workers/{name}.yaml") for name in ("job", "network"))
    pod, port = job["spec"]["template"]["spec"], service["spec"]["ports"][0]["port"]
    index, template = pod["containers"][0]["env"]
    hosts = [f"{job['metadata']['name']}-{n}.{service['metadata']['name']}" for n in range(job["spec"]["completions"])]
    assert pod["subdomain"] == service["metadata"]["name"]
    assert json.loads(template["value"].replace(f"$({index['name']})", "1")) == {
        "cluster": {"worker": [f"{host}:{port}" for host in hosts]},
        "task": {"type": "worker", "index": 1},
    }


def test_the_workers_job_has_the_plain_jobs_flags_and_insists_on_a_gpu():
    plain, workers = (
        vars(
            run_parser().parse_args(
                read(f"k8s/jobs/{name}/job.yaml")["spec"]["template"]["spec"]["containers"][0]["args"]
            )
        )
        for name in ("train", "train-workers")
    )
    assert workers == plain | {"device": "gpu"}


def test_the_gpu_containers_find_gkes_driver_and_have_room_for_nccl():
    gpu_stage = DOCKERFILE.partition("AS gpu-libraries")[2].partition("\nFROM ")[0]
    assert "LD_LIBRARY_PATH=/usr/local/nvidia/lib64" in gpu_stage
    assert read("docker/compose.gpu.yaml")["services"]["train"]["shm_size"] == "1gb"


def test_an_init_process_may_signal_the_user_that_its_command_becomes():
    assert ["KILL" in service["cap_add"] for service in SERVICES.values() if service.get("init")] == [True]


def test_the_pod_has_the_default_memory_budget():
    assert re.findall(r"DETECTOR_MEMORY_BUDGET_MIB=(\d+)", TEXT) == [str(DEFAULTS.memory_budget_mib)]
