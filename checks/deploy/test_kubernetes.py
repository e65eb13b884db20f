"""Server-side dry runs against a real API server on loopback."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess

import pytest
import yaml

from tests.support.waiting import ROOT, wait_for

FOLDERS = [
    "overlays/cpu",
    "overlays/gpu",
    "overlays/bucket",
    "overlays/bucket/train",
    "jobs/train",
    "jobs/train-workers",
]


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder, token, (client, peer, port) = tmp_path_factory.mktemp("cluster"), secrets.token_hex(), free_ports(3)
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    (folder / "config").touch()
    subprocess.run(["openssl", "genrsa", "-out", folder / "key", "2048"], check=True, capture_output=True)
    etcd = f"""etcd --data-dir etcd --listen-client-urls http://127.0.0.1:{client}
        --advertise-client-urls http://127.0.0.1:{client} --listen-peer-urls http://127.0.0.1:{peer}"""
    server = f"""kube-apiserver --etcd-servers http://127.0.0.1:{client} --cert-dir certs --token-auth-file tokens
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port} --endpoint-reconciler-type none
        --service-account-issuer check --service-account-key-file key --service-account-signing-key-file key
        --service-cluster-ip-range 10.0.0.0/24"""
    options = [f"--server=https://127.0.0.1:{port}", f"--token={token}", "--insecure-skip-tls-verify"]
    options += [f"--kubeconfig={folder / 'config'}", f"--cache-dir={folder / 'cache'}"]

    def call(*arguments, text=None):
        return subprocess.run(
            ["kubectl", *options, *arguments], input=text, capture_output=True, text=True, check=False
        )

    with (folder / "log").open("w") as log:
        processes = [
            subprocess.Popen(command.split(), cwd=folder, stdout=log, stderr=log) for command in (etcd, server)
        ]
    try:
        namespace = ROOT / "k8s/base/namespace.yaml"
        wait_for(lambda: call("apply", "-f", namespace).returncode == 0, f"the API server (see {folder / 'log'})")
        call("--namespace=rcnn-serve", "create", "serviceaccount", "default")  # as a cluster's controller would
        yield call
    finally:
        for process in processes:
            process.kill()
            process.wait()


def build(folder):
    text = subprocess.run(["kubectl", "kustomize", folder], stdout=subprocess.PIPE, text=True, check=True).stdout
    return {item["kind"]: item for item in yaml.safe_load_all(text)}


def dry_run(kubectl, items):
    result = kubectl(
        "apply", "--dry-run=server", "--validate=strict", "-f", "-", text=yaml.safe_dump_all(items.values())
    )
    return result.returncode, result.stderr


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_node_pulls_a_rebuilt_image(folder):
    items = build(ROOT / "k8s" / folder)
    containers = (items.get("Deployment") or items["Job"])["spec"]["template"]["spec"]["containers"]
    assert [container["imagePullPolicy"] for container in containers] == ["Always"]


@pytest.mark.parametrize("folder", [*FOLDERS, "jobs/files", "jobs/files-shared"])
def test_it_is_admitted_without_a_warning(kubectl, folder):
    assert dry_run(kubectl, build(ROOT / "k8s" / folder)) == (0, "")


@pytest.mark.parametrize("overlay", ["cpu", "gpu", "bucket"])
def test_a_rollout_needs_no_room_for_another_pod(overlay):
    strategy = build(ROOT / "k8s/overlays" / overlay)["Deployment"]["spec"]["strategy"]
    assert strategy["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}


@pytest.mark.parametrize(
    ("first", "then", "mode"), [("files", "train", "ReadWriteOnce"), ("files-shared", "train-workers", "ReadWriteMany")]
)
def test_the_data_can_be_copied_in_before_the_job_starts(first, then, mode):
    files, training = (build(ROOT / "k8s/jobs" / name) for name in (first, then))
    assert (files.keys(), "PersistentVolumeClaim" in training) == ({"Pod", "PersistentVolumeClaim"}, False)
    assert files["PersistentVolumeClaim"]["spec"]["accessModes"] == [mode]
    ours, theirs = files["Pod"]["spec"], training["Job"]["spec"]["template"]["spec"]
    assert ours["securityContext"] == theirs["securityContext"]
    assert ours["volumes"][0] in theirs["volumes"]
    assert ours["containers"][0]["volumeMounts"][0] in theirs["containers"][0]["volumeMounts"]


def test_the_server_does_warn_about_a_pod_that_is_not_restricted(kubectl):
    items = build(ROOT / "k8s/overlays/cpu")
    del items["Deployment"]["spec"]["template"]["spec"]["securityContext"]
    assert 'would violate PodSecurity "restricted' in dry_run(kubectl, items)[1]


def test_the_components_fit_the_gpu_overlay(kubectl, tmp_path):
    k8s = os.path.relpath(ROOT / "k8s", tmp_path)
    components = [f"{k8s}/components/{name}" for name in ("autoscaling", "prometheus")]
    own = {"namespace": "rcnn-serve", "resources": [f"{k8s}/overlays/gpu"], "components": components}
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(own))
    items = build(tmp_path)
    monitor = items.pop("PodMonitor")  # its kind comes with the Prometheus Operator
    assert monitor["spec"]["selector"] == items["Deployment"]["spec"]["selector"]
    assert "replicas" not in items["Deployment"]["spec"]
    assert dry_run(kubectl, items) == (0, "")


def test_the_gpu_overlay_is_the_production_one():
    items = build(ROOT / "k8s/overlays/gpu")
    deployment = items["Deployment"]["spec"]
    (container,) = deployment["template"]["spec"]["containers"]
    assert (container["image"], container["resources"]["limits"]["nvidia.com/gpu"]) == ("rcnn-serve:serve-gpu", 1)
    assert deployment["replicas"] > 1
    assert deployment["strategy"]["rollingUpdate"]["maxSurge"] == 0
    assert items["PersistentVolumeClaim"]["spec"]["accessModes"] == ["ReadWriteMany"]
    assert items["ConfigMap"]["data"]["DETECTOR_DEFAULT_MODEL"] == "false"
    assert container["envFrom"][0]["configMapRef"]["name"] == items["ConfigMap"]["metadata"]["name"]


def test_the_workers_keep_their_gpu_image_when_the_plain_job_is_given_a_registry(tmp_path):
    jobs = shutil.copytree(ROOT / "k8s/jobs", tmp_path / "jobs")
    plain = jobs / "train/kustomization.yaml"
    plain.write_text(plain.read_text().replace("newName: rcnn-serve", "newName: registry.example/rcnn-serve"))
    (container,) = build(jobs / "train-workers")["Job"]["spec"]["template"]["spec"]["containers"]
    assert (container["image"], container["args"][-2:]) == ("rcnn-serve:train-gpu", ["--device", "gpu"])
