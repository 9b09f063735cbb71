"""The test bed, which runs real agents and real etcd on this machine as the synthesized stack describes.

A drill is a test that harms a cluster on the bed and checks that it heals. A drill takes the fixture `bed`,
`shared_bed` or `new_bed` from tests/etcd/conftest.py, causes a fault, and ends with `bed.verify()`. Start
reading at `Bed` in cluster.py, whose attributes lead to the stand-ins for AWS:

- `stack` creates the stack's bucket, keys, secrets and task role in the AWS emulator.
- `scheduler` starts and stops tasks as ECS does. Each `Task` is an agent with its etcd.
- `gateway` carries the tasks' calls to AWS, and can make any service fail.
- `network` gives each task an address, and can partition the tasks.
- `dns` and `balancer` stand in for Cloud Map and the Network Load Balancer.

As root, each task gets its own network namespace, container and cgroup. Without root, tasks are plain
processes on loopback addresses, and a drill that calls `bed.need_vpc()` is skipped, or fails in CI.
"""

import pytest

pytest.register_assert_rewrite("tests.etcd.bed.cluster", "tests.etcd.bed.clients")
