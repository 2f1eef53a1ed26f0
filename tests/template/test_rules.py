"""The event patterns, judged by ministack's TestEventPattern."""

import json

import pytest
from deployed import ALL_KINDS

from rig.events import SAMPLES, sample

# Every sample, with the rule that takes it when all kinds are enabled.
RULES = {
    "asg-create-group-by-eks": "nodetag-asg-calls",
    "asg-create-or-update-tags": "nodetag-asg-calls",
    "asg-delete-tags": "nodetag-asg-calls",
    "asg-instance-refresh-checkpoint": None,
    "asg-instance-refresh-succeeded": None,
    "asg-launch-from-warm-pool": "nodetag-launches",
    "asg-launch-into-warm-pool": "nodetag-launches",
    "asg-launch-successful": "nodetag-launches",
    "asg-launch-successful-no-origin": "nodetag-launches",
    "asg-launch-unsuccessful": "nodetag-launches",
    "ebs-attach-volume-failed": None,
    "ebs-create-snapshot": "nodetag-storage",
    "ebs-create-volume": "nodetag-storage",
    "ec2-instance-running": "nodetag-instances",
    "eks-create-nodegroup": "nodetag-eks-calls",
    "eks-create-nodegroup-denied-null-params": None,
    "eks-create-nodegroup-failed": None,
    "eks-tag-resource": "nodetag-eks-calls",
    "eks-tag-resource-encoded-arn": "nodetag-eks-calls",
    "eks-untag-resource": "nodetag-eks-calls",
    "eks-update-nodegroup-config": "nodetag-eks-calls",
    "eks-update-nodegroup-version": "nodetag-eks-calls",
    "scheduled-rule": None,
    "scheduler-default": None,
    "ssm-parameter-change": "nodetag-policy",
    "tag-change-instance": None,
}
API_CALLS = [name for name, rule in RULES.items() if rule in ("nodetag-asg-calls", "nodetag-eks-calls")]
ASG_TAG_CALLS = ["asg-create-or-update-tags", "asg-delete-tags"]


def changed(name, /, **detail):
    event = sample(name)
    event["detail"].update(detail)
    return event


@pytest.fixture
def taken_by(cloud, stack):
    return lambda event, **parameters: [rule["Name"] for rule in cloud.matching(stack(**parameters).rules, event)]


def test_every_sample_that_eventbridge_could_carry_has_an_expectation():
    assert {path.stem for path in SAMPLES.glob("*.json") if "detail-type" in json.loads(path.read_text())} == RULES.keys()


@pytest.mark.parametrize("name", RULES)
def test_a_sample_is_taken_by_its_rule_alone(taken_by, name):
    assert taken_by(sample(name), **ALL_KINDS) == ([RULES[name]] if RULES[name] else [])


@pytest.mark.parametrize("name", API_CALLS)
def test_a_failed_call_is_left_out(taken_by, name):
    assert taken_by(changed(name, errorCode="AccessDenied")) == []


@pytest.mark.parametrize("name, call", [("eks-create-nodegroup", "DeleteNodegroup"), ("asg-delete-tags", "SetDesiredCapacity")])
def test_another_call_is_left_out(taken_by, name, call):
    assert taken_by(changed(name, eventName=call)) == []


@pytest.mark.parametrize("name", ASG_TAG_CALLS)
def test_the_functions_own_call_is_left_out(taken_by, stack, name):
    event = sample(name)
    event["detail"]["userIdentity"]["sessionContext"]["sessionIssuer"]["arn"] = stack().function["Role"]
    assert taken_by(event) == []


@pytest.mark.parametrize("name", ASG_TAG_CALLS)
@pytest.mark.parametrize("identity", [{"type": "IAMUser"}, {"type": "Root", "sessionContext": {"sessionIssuer": {}}}])
def test_a_caller_without_a_role_is_taken(taken_by, name, identity):
    assert taken_by(changed(name, userIdentity=identity)) == ["nodetag-asg-calls"]


@pytest.mark.parametrize(
    "parameters, name, taken",
    [
        ({}, "/nodetag/teams/ml", True),
        ({}, "/nodetag", False),
        ({}, "/nodetag-old/policy", False),
        ({}, "/app/nodetag/policy", False),
        ({"PolicyPath": "/platform/tags"}, "/platform/tags/policy", True),
        ({"PolicyPath": "/platform/tags"}, "/nodetag/policy", False),
    ],
)
def test_only_parameters_below_the_path_are_taken(taken_by, parameters, name, taken):
    assert taken_by(changed("ssm-parameter-change", name=name), **parameters) == (["nodetag-policy"] if taken else [])


@pytest.mark.parametrize("operation", ["Create", "Delete"])
def test_a_new_or_deleted_parameter_is_taken(taken_by, operation):
    assert taken_by(changed("ssm-parameter-change", operation=operation)) == ["nodetag-policy"]


@pytest.mark.parametrize(
    "name, switches",
    [
        ("ec2-instance-running", ["EnableSpotFleet", "EnableKarpenter", "EnableAutoMode"]),
        ("ebs-create-volume", ["EnableStorage"]),
        ("ebs-create-snapshot", ["EnableStorage"]),
    ],
)
def test_ec2s_events_are_followed_only_for_kinds_without_an_asg(taken_by, name, switches):
    assert taken_by(sample(name)) == []
    assert [switch for switch in ALL_KINDS if taken_by(sample(name), **{switch: "true"})] == switches


@pytest.mark.parametrize(
    "name, detail",
    [
        ("ebs-create-volume", {"result": "failed"}),
        ("ebs-create-volume", {"event": "deleteVolume", "result": "deleted"}),
        ("ebs-create-snapshot", {"result": "failed"}),
        ("ebs-create-snapshot", {"event": "copySnapshot"}),
    ],
)
def test_other_ebs_events_are_left_out(taken_by, name, detail):
    assert taken_by(changed(name, **detail), **ALL_KINDS) == []


@pytest.mark.parametrize("state", ["pending", "stopped", "terminated"])
def test_other_instance_states_are_left_out(taken_by, state):
    assert taken_by(changed("ec2-instance-running", state=state), **ALL_KINDS) == []


def test_every_rule_is_enabled_and_may_send_to_the_queue(stack, iam):
    deployed = stack(**ALL_KINDS)
    queue, policy = deployed.outputs["QueueArn"], json.loads(deployed.queue["Policy"])

    def may_send(rule_arn):
        return iam.allows("events.amazonaws.com", "sqs:SendMessage", queue, {"aws:SourceArn": rule_arn}, resource_policy=policy)

    assert {rule["Name"] for rule in deployed.rules} == set(RULES.values()) - {None}
    for rule in deployed.rules:
        assert rule["State"] == "ENABLED"
        assert [target["Arn"] for target in rule["Targets"]] == [queue]
        assert may_send(rule["Arn"])
        assert not may_send(rule["Arn"] + "-other")
