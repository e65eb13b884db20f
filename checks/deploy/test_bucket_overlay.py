import subprocess

import pytest
import yaml

from model.store.storage import as_url
from tests.support.waiting import ROOT


@pytest.mark.parametrize(("folder", "claims"), [("bucket", []), ("bucket/train", ["training"])])
def test_the_store_is_a_bucket_and_no_volume_is_shared(folder, claims):
    built = subprocess.run(["kubectl", "kustomize", ROOT / "k8s/overlays" / folder], stdout=subprocess.PIPE, check=True)
    items = list(yaml.safe_load_all(built.stdout))
    (pod,) = [item["spec"]["template"]["spec"] for item in items if item["kind"] in ("Deployment", "Job")]
    (container,) = pod["containers"]
    maps = {item["metadata"]["name"]: item["data"] for item in items if item["kind"] == "ConfigMap"}
    sources = [maps[source["configMapRef"]["name"]] for source in container["envFrom"] if "configMapRef" in source]
    assert as_url({name: value for source in sources for name, value in source.items()}["DETECTOR_STORE"])
    assert "PersistentVolumeClaim" not in [item["kind"] for item in items]
    assert [volume["name"] for volume in pod["volumes"] if "emptyDir" not in volume] == claims
    assert "/cache" in [mount["mountPath"] for mount in container["volumeMounts"]]
