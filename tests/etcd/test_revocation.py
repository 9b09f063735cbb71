"""Tests that a revoked or removed client loses its open connections, and can never connect again."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.etcd.clients import gateway
from tests.etcd.clients.gateway import admitted
from tests.support.observing import connections_cut, ever_had_problems, problems, watch_until_cut

pytestmark = pytest.mark.drill


def test_revoke_cuts_every_connection_and_no_restore_or_recovery_lets_the_key_back(new_bed):
    bed = new_bed(clients=["ops", "app"]).start()
    leaked = bed.until(lambda: bed.stack.secret("app"), "the secret")
    tasks, before = bed.tasks, bed.status(bed.leader()).header.revision
    assert "nothing was changed" in bed.command("revoke", "--client", "app", answer="no\n", status=2)
    assert "--client must be one of: app, ops" in bed.command("revoke", "--client", "x", "--yes", status=2)
    assert admitted(bed, leaked) == tasks

    with ThreadPoolExecutor(3) as pool:
        watches = [watch_until_cut(pool, leaked, task) for task in tasks]
        bed.command("revoke", "--client", "app", answer="yes\n")
        assert all(watch.done() and watch.result() for watch in watches)
    assert not admitted(bed, leaked)
    assert admitted(bed, bed.stack.secret("app")) == admitted(bed, bed.secret()) == tasks
    assert len([line for line in bed.lines("decision") if line["action"] == "cut_connections"]) == 3
    assert not ever_had_problems(bed)
    bed.verify()

    bed.command("restore", "--revision", before, "--yes")
    bed.settle()
    assert not admitted(bed, leaked)
    bed.lose_all()
    bed.settle()
    assert not admitted(bed, leaked)
    assert admitted(bed, bed.stack.secret("app")) == bed.tasks


def test_a_revoked_password_stays_out_through_a_restore_and_while_its_secret_cannot_be_renewed(new_bed):
    access = {"ops": {"admin": True}, "web": {"admin": True, "http": True}}
    bed = new_bed(members=1, clients=list(access), access=access).start()
    leaked = bed.until(lambda: bed.stack.secret("web"), "the secret")
    token = bed.until(lambda: gateway.log_in(bed, leaked), "a token")
    bed.until(lambda: bed.lines("snapshot taken"), "a snapshot with the password")
    bed.more_writes()
    before = bed.status(bed.leader()).header.revision

    bed.command("revoke", "--client", "web", "--yes")
    new = bed.stack.secret("web")
    bed.until(lambda: gateway.log_in(bed, new), "the new password")
    assert gateway.post(bed, new, "auth/user/list", {}, token).status == 401
    for restore in (False, True):
        if restore:
            bed.command("restore", "--revision", before, "--yes")
        assert not admitted(bed, leaked)
        assert not gateway.log_in(bed, new | {"password": leaked["password"]})
        assert gateway.log_in(bed, new)

    def accepted(secret):
        """Returns whether etcd accepts the secret's password along with another client's certificate."""
        return not bed.etcdctl("user", "list", f"--user=web:{secret['password']}", check=False).returncode

    def reported(words):
        bed.until(lambda: any(words in each for each in problems(bed) or ()), f"a problem with {words}")

    assert accepted(new)
    bed.until(lambda: connections_cut(bed.record), "the restart")
    bed.gateway.faults["kms"] = "failing"
    changes = len(bed.lines("password changed"))
    bed.vault.update(lambda record: record.with_revoked({"web"}))
    bed.until(lambda: len(bed.lines("password changed")) > changes, "another password")
    bed.until(lambda: connections_cut(bed.record), "the restart")
    assert not accepted(new)
    bed.gateway.faults["secretsmanager"] = "denying"
    bed.command("restore", "--revision", before, "--yes")
    assert not accepted(leaked)
    assert not accepted(new)

    iam, role = bed.aws.client("iam"), {"RoleName": bed.stack.name, "PolicyName": "deny"}
    deny = {"Effect": "Deny", "Action": "secretsmanager:PutSecretValue", "Resource": "*"}
    iam.put_role_policy(**role, PolicyDocument=json.dumps({"Version": "2012-10-17", "Statement": [deny]}))
    listed = len(bed.record.certificates)
    bed.gateway.faults.clear()
    reported("PutSecretValue")
    assert "the secret of client web holds a revoked certificate" in bed.command("status", status=1)
    assert ever_had_problems(bed)
    iam.delete_role_policy(**role)
    bed.until(lambda: problems(bed) == () and accepted(bed.stack.secret("web")), "the new password")
    assert len(bed.record.certificates) == listed + 1


def test_a_certificate_that_the_record_lacks_is_revoked_and_so_is_a_removed_clients(new_bed):
    clients = ["ops", "app", "gone"]
    bed = new_bed(members=1, clients=clients).start()
    app, gone = (bed.until(lambda n=name: bed.stack.secret(n), "the secret") for name in clients[1:])
    bed.vault.update(lambda record: record.replace(certificates=()))
    said = bed.command("revoke", "--client", "app", "--yes")
    assert f"No key will change in the stack {bed.stack.name} (account 000000000000, us-east-1)." in said
    assert not admitted(bed, app)
    assert admitted(bed, bed.stack.secret("app"))
    assert admitted(bed, gone)

    bed.deploy(clients=clients[:2])
    assert bed.until(lambda: bed.lines("certificates revoked"), "the revocation")[0]["clients"] == ["gone"]
    bed.until(lambda: connections_cut(bed.record), "the restart")
    assert not admitted(bed, gone)
    bed.verify()
