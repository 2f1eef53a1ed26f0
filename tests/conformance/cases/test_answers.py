"""Answers of AWS that are neither a success nor a plain failure."""

import time

import pytest

from rig.events import sweep
from rig.services import AwsError
from rig.world import everywhere, merged

TEAM = {"Team": "web"}


def sizes(world, action):
    return [len(request["ResourceId"]) for called, request in world.aws.calls if called == action]


def test_a_size_that_ec2_refuses_is_not_tried_again_in_the_run(world):
    def at_most_7(action, request):
        if action == "ec2:DeleteTags" and len(request["ResourceId"]) > 7:
            raise AwsError("ResourceCountExceeded", "You have exceeded the number of resources allowed in a single request.")

    groups = [world.nodegroup(key, size=24, template_tags={key: "x"}) for key in ("A", "B")]
    world.aws.hooks.append(at_most_7)
    world.policy("targets: instances\nremove: [A, B]")
    assert world.function.deliver(sweep(), receives=1) == []
    assert not any(group.name in instance.tags for group in groups for instance in group.instances)
    assert sizes(world, "ec2:DeleteTags").count(6) == 8 and len(sizes(world, "ec2:DeleteTags")) <= 12


def test_a_large_write_that_times_out_is_halved_at_once(world):
    respond, unanswered = world.aws.respond, []

    def slow_for_many(http, body):
        if b"Action=CreateTags" in body and body.count(b"ResourceId.") > 60:
            unanswered.append(body)
            time.sleep(11)
            return 500, {}, b""
        return respond(http, body)

    world.policy("tags: {Team: web}")
    web, before = world.nodegroup("web", size=50), world.snapshot()
    world.aws.respond = slow_for_many
    assert world.function.deliver(sweep(), receives=1) == []
    assert world.since(before) == everywhere(web, TEAM) and len(unanswered) == 1 and sizes(world, "ec2:CreateTags") == [50, 50]


def test_a_partition_without_tag_policies_has_none(world):
    world.aws.fail("organizations:DescribeEffectivePolicy", "UnsupportedAPIEndpointException")
    groups, before = [world.nodegroup("gpu", size=0), world.nodegroup("web")], world.snapshot()
    assert world.cli("apply", "--policy", world.file("tags: {Team: web}"), "--yes").returncode == 0
    assert world.since(before) == merged(*(everywhere(group, TEAM) for group in groups))


def test_every_key_that_a_control_policy_denies_is_named(world):
    keys = [f"access-{n}" for n in range(5)]
    world.policy(f"tags: {dict.fromkeys(['Team', *keys], 'x')}")
    world.nodegroup("web", size=0)
    world.guarded_keys |= {("autoscaling:CreateOrUpdateTags", key) for key in keys}
    error = world.function.invoke({"cluster": "prod"}).body
    assert error["errorType"] == "Denied" and all(key in error["errorMessage"] for key in keys) and "Team" not in error["errorMessage"]
    assert "access-" in world.cli("apply", "--yes").stderr


@pytest.mark.parametrize("action", ["eks:DescribeNodegroup", "ssm:GetParametersByPath", "ec2:DescribeVolumes"])
def test_a_read_that_a_control_policy_denies_gets_no_advice_about_iam(world, action):
    def deny(called, _):
        if called == action:
            code = "UnauthorizedOperation" if called.startswith("ec2") else "AccessDeniedException"
            raise AwsError(code, "User is not authorized because no service control policy allows the action", 403)

    world.policy("tags: {Team: web}")
    world.nodegroup("web")
    world.aws.hooks.append(deny)
    for said in (world.cli("plan").stderr, world.function.invoke({"all": True}).body["errorMessage"]):
        assert f"control policy of the organization denies {action}" in said and "IAM" not in said
