"""Released agents share a cluster with today's. Each is from `git archive <commit>:etcd_agent/runtime`."""

import json

import pytest

from tests.etcd.bed.image import RELEASES

# The released agent calls this before it first fills a secret, and only its own stack allows it.
OLD_GRANT = {"Effect": "Allow", "Action": "secretsmanager:ListSecretVersionIds", "Resource": "*"}


@pytest.mark.drill
@pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda path: path.name.partition(".")[0])
def test_a_deployment_from_a_released_agent_and_back_loses_no_write(new_bed, release):
    bed = new_bed(release=release)
    iam, policy = bed.aws.client("iam"), {"RoleName": bed.stack.name, "PolicyName": "released"}
    iam.put_role_policy(
        **policy, PolicyDocument=json.dumps({"Version": "2012-10-17", "Statement": [OLD_GRANT]})
    )
    bed.start()
    iam.delete_role_policy(**policy)
    bed.deploy(release=None).verify()
    bed.deploy(release=release).verify()

    # Today's agents also recover from what both have stored.
    shipped = bed.shipped()
    bed.lose_all()
    bed.begin_deployment(release=None)
    bed.verify(may_lose=lambda write: write.acknowledged > shipped, generations=2)
