"""Runs Karpenter's controller as a local process, with the environment of its installed Deployment."""

import subprocess

from eks_karpenter.settings.charts import KARPENTER


class Controller:
    """The controller's process.

    The controller listens on every address, so start it only in a network namespace that has nothing but
    loopback.
    """

    def __init__(self, program, plane, aws_url, folder):
        self._program, self._plane, self._aws_url, self._folder = program, plane, aws_url, folder
        self._log = folder / "karpenter.log"
        self._log.touch()
        self._process = None

    def restart(self):
        self.stop()
        with self._log.open("a") as log:
            self._process = subprocess.Popen([self._program], env=self._environment(), stdout=log, stderr=log)

    def stop(self):
        if self._process:
            # On SIGTERM the controller releases its leader lease, so the next one need not wait for the lease
            # to expire.
            self._process.terminate()
            try:
                self._process.wait(60)
            finally:
                self._process.kill()
                self._process = None

    def check(self):
        """Fails with the end of the controller's log if the controller has exited unexpectedly."""
        assert not self._process or self._process.poll() is None, self._log.read_text()[-4000:]

    def last_errors(self):
        errors = [line for line in self._log.read_text().splitlines() if '"level":"ERROR"' in line]
        return "\n".join([f"The last errors in {self._log}:", *errors[-5:]])

    def _environment(self):
        namespace = f"--namespace={KARPENTER.namespace}"
        pod = self._plane.get("deployment", KARPENTER.name, namespace)["spec"]["template"]["spec"]
        account = self._plane.get("serviceaccount", pod["serviceAccountName"], namespace)["metadata"]
        token = self._plane.kubectl("create", "token", account["name"], namespace).strip()
        # Variables that use `valueFrom` are left out, because there is no pod for them to refer to. The
        # controller has defaults for them.
        given = {each["name"]: each["value"] for each in pod["containers"][0]["env"] if "value" in each}
        return given | {
            "HOME": str(self._folder),
            "KUBECONFIG": str(self._plane.write_kubeconfig(self._folder / "karpenter.kubeconfig", token)),
            "LEADER_ELECTION_NAMESPACE": KARPENTER.namespace,
            "AWS_ENDPOINT_URL": self._aws_url,
            "AWS_ACCESS_KEY_ID": account["annotations"]["eks.amazonaws.com/role-arn"],
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_EC2_METADATA_DISABLED": "true",
            # Make the controller ask the EKS stand-in for the Kubernetes version. That version follows the
            # stack's settings, whereas the version of the test's API server is fixed.
            "EKS_CONTROL_PLANE": "true",
        }
