"""Deploys the pod of examples/eks_client.py to a real API server."""

from examples.eks_client import add_pod
from platform_app.app import build
from platform_app.settings import Settings
from tests.kubernetes.control_plane import control_plane
from tests.kubernetes.deployer import Deployer
from tests.support.synth import assemble, new_app


def test_its_pod_is_admitted_under_the_restricted_standard_with_a_native_sidecar(tmp_path):
    app = new_app()
    add_pod(build(app, Settings.model_validate({"contiv": {"enabled": False}})))
    with control_plane(tmp_path) as plane:
        plane.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
        Deployer(plane).deploy(assemble(app).templates["pod"])
        spec = plane.get("deployment", "etcd-client")["spec"]["template"]["spec"]
        plane.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec})
        pod = plane.get("pod", "trial")["spec"]
    (sidecar,), (client,) = pod["initContainers"], pod["containers"]
    written, read = sidecar["volumeMounts"][0], client["volumeMounts"][0]
    assert sidecar["restartPolicy"] == "Always"
    assert sidecar["command"][-1] == written["mountPath"]
    assert sidecar["startupProbe"]["exec"]["command"][-1] == f"{written['mountPath']}/client-key.pem"
    assert read["readOnly"] and read["name"] == written["name"]
