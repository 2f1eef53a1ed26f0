"""`verify`, against a stack whose events really follow the calls."""

import json

import pytest

from rig.live import LiveStack


@pytest.fixture
def stack(world):
    world.policy("tags: {Team: web}")
    web = world.nodegroup("web")
    world.nodegroup("bystander")
    stack = LiveStack(world, web)
    yield stack
    stack.close()


def steps(result):
    return {step["step"]: step["state"] for step in json.loads(result.stdout)["steps"]}


def test_a_sound_stack_passes_and_nothing_is_left(world, stack):
    before = stack.state()
    result = stack.cli("--yes", "--output", "json")
    assert result.returncode == 0, result
    assert steps(result) == dict.fromkeys(("policy", "eks", "asg", "log", "delete"), "ok")
    stack.bus.close()
    assert stack.state() == before


@pytest.mark.parametrize("rule", ["policy", "eks", "asg"])
def test_a_rule_that_delivers_nothing_is_named_and_nothing_is_left(world, stack, rule):
    stack.bus.broken.add(rule)
    before = stack.state()
    result = stack.cli("--yes", "--output", "json")
    assert result.returncode == 1 and [step for step, outcome in steps(result).items() if outcome == "broken"] == [rule]
    stack.bus.close()
    assert stack.state() == before


@pytest.mark.parametrize(("obstacle", "named"), [("no answer", "--yes"), ("report-only", "report-only"), ("key", "NodetagCheck")])
def test_it_does_not_start(world, stack, obstacle, named):
    stack.parameters["ReportOnly"] = str(obstacle == "report-only").lower()
    if obstacle == "key":
        stack.web.tags["NodetagCheck"] = "theirs"
    before = stack.state()
    result = stack.cli(*([] if obstacle == "no answer" else ["--yes"]))
    assert result.returncode == 1 and named in result.stderr and stack.state() == before
    assert "ssm:PutParameter" not in world.aws.count()
