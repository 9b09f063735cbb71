import dataclasses

import pytest

from platform_app.cli.commands.doctor.account.docker import check_docker
from tests.doctor.checking import new_account, run, synthesized
from tests.doctor.docker import docker

pytestmark = pytest.mark.xdist_group("doctor")


@pytest.fixture
def check(monkeypatch):
    def check(program, stacks=None):
        monkeypatch.setenv("CDK_DOCKER", program)
        return run(check_docker, new_account(), stacks=stacks or synthesized())

    return check


def test_docker_must_be_installed_and_running(check, tmp_path):
    assert "Install Docker" in check(str(tmp_path / "missing")).problems[0]
    assert "Is the docker daemon running? Start Docker" in check(docker(tmp_path, engine=None)).problems[0]
    assert check(docker(tmp_path)) == []


def test_another_architecture_needs_an_emulator(check, tmp_path):
    (problem,) = check(docker(tmp_path, engine="linux/arm64", emulates="linux/arm64, linux/arm/v7")).problems
    assert "cannot build for linux/amd64" in problem
    assert check(docker(tmp_path, engine="linux/arm64", emulates="linux/arm64*, linux/amd64")) == []


def test_a_client_that_lists_no_platforms_does_not_pass_for_another_architecture(check, tmp_path):
    found = check(docker(tmp_path, engine="linux/arm64"))
    assert found.not_made and not found.problems


def test_stacks_without_images_need_no_docker(check, tmp_path):
    stacks = [dataclasses.replace(stack, image_platforms=frozenset()) for stack in synthesized()]
    assert check(str(tmp_path / "missing"), stacks) == []
