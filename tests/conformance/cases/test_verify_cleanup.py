"""`verify` leaves the account as it was, however it ends, and removes nothing of anybody else's."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from rig.account import MARKER
from rig.live import VERIFYS_WRITES, LiveStack
from rig.services import AwsError
from rig.world import World

KEY = "NodetagCheck"
PARAMETER = "/nodetag/verify"


def deployed(world):
    """The wildcard passes the node group's tag on, also to interfaces, and `teams/web` is confined."""
    world.policy('inherit: "*"\ntargets: [asg, instances, volumes, interfaces]\ndelegate: {teams/web: {keys: Project}}')
    world.policy("tags: {Project: shop}\ntargets: [instances]", "teams/web")
    return LiveStack(world, world.nodegroup("web"))


@pytest.fixture
def stack(world):
    with closing(deployed(world)) as stack:
        yield stack


class Position:
    """Of a call: how many writes the command has sent, and how many calls since. How often it polls differs from run to run."""

    def __init__(self):
        self.now = (0, 0)

    def advance(self, action):
        writes, calls = self.now
        self.now = (writes + 1, 0) if action in VERIFYS_WRITES else (writes, calls + 1)
        return self.now


def calls_of(stack, *arguments):
    position, calls = Position(), []
    stack.on_command_call(lambda action, _: calls.append((position.advance(action), action)))
    result = stack.cli(*arguments, timeout="1m")
    assert result.returncode == 0, result
    return list(calls)


def signalled(stack, at, *arguments, with_signal=signal.SIGKILL):
    """Runs the command until that call, which AWS still carries out. Gives the ended process, and its output."""
    position, started, is_sent = Position(), threading.Event(), threading.Event()

    def send(action, _):
        if position.advance(action) >= at and not is_sent.is_set():
            started.wait()
            is_sent.set()
            process.send_signal(with_signal)

    stack.on_command_call(send)
    process = stack.start(*arguments, timeout="1m")
    started.set()
    output, _ = process.communicate(timeout=120)
    is_sent.set()
    return process, output


# The third write deletes the ASG's tag. By then both values have been everywhere.
MIDWAY = (3, 0)


def kill_midway(stack, *arguments):
    process, _ = signalled(stack, MIDWAY, "--yes", *arguments)
    assert process.returncode == -signal.SIGKILL and PARAMETER in stack.world.parameters


@contextmanager
def account(folder):
    folder.mkdir()
    with closing(World(folder)) as world, closing(deployed(world)) as stack:
        yield stack
    assert world.aws.misuses == []


@pytest.mark.parametrize("flag", ["--yes", "--cleanup"])
def test_killed_at_any_call_cleanup_leaves_the_account_as_it_was(tmp_path, flag):
    prepare = kill_midway if flag == "--cleanup" else lambda stack: None
    with account(tmp_path / "whole") as stack:
        prepare(stack)
        calls = calls_of(stack, flag)
    writes = {action for _, action in calls} & set(VERIFYS_WRITES)
    assert {"ssm:DeleteParameter", "eks:UntagResource", "autoscaling:DeleteTags"} <= writes and len(calls) > 15

    def kill_and_clean(call):
        with account(tmp_path / str(call)) as stack:
            before = stack.state()
            prepare(stack)
            process, _ = signalled(stack, call[0], flag)
            result = stack.cli("--cleanup")
            assert result.returncode == 0 and stack.settled_state() == before, (call, result)
            return process.returncode == -signal.SIGKILL

    # Most of each is waiting.
    with ThreadPoolExecutor(12) as pool:
        were_killed = list(pool.map(kill_and_clean, calls))
    assert were_killed.count(True) > 15


@pytest.mark.parametrize(
    ("with_signal", "at", "last_ok"),
    [(signal.SIGINT, (1, 0), None), (signal.SIGTERM, (2, 0), "policy"), (signal.SIGHUP, MIDWAY, "eks"), (signal.SIGINT, (4, 0), "log")],
)
def test_a_signal_skips_the_other_steps_and_not_the_cleanup(stack, with_signal, at, last_ok):
    before = stack.state()
    process, output = signalled(stack, at, "--yes", "--output", "json", with_signal=with_signal)
    document = json.loads(output)
    passed = [None] + [step["step"] for step in document["steps"] if step["state"] == "ok"]
    assert process.returncode == 1 and passed[-1] == last_ok and document["steps"][-1]["detail"] == "interrupted"
    assert document["cleanup"]["state"] == "ok" and stack.settled_state() == before


def test_a_second_ctrl_c_ends_the_cleanup_and_says_how_to_finish_it(stack):
    before = stack.state()
    stack.bus.broken.add("eks")
    signals = {"eks:TagResource": signal.SIGINT, "eks:UntagResource": signal.SIGINT}
    stack.on_command_call(lambda action, _: action in signals and process.send_signal(signals.pop(action)))
    process = stack.start("--yes")
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 1 and "may be left: interrupted" in output
    command = output.partition("run: nodetag ")[2].splitlines()[0]
    assert stack.run(*command.split()).returncode == 0 and stack.settled_state() == before


def test_it_cleans_up_when_nobody_reads_its_output(stack):
    before = stack.state()
    with stack.start("--yes") as process:
        process.stdout.close()
        process.stderr.close()
    assert process.returncode == 0 and stack.settled_state() == before


def test_a_node_that_launches_meanwhile_is_cleaned_too(world, stack):
    stack.bus.broken.add("policy")
    stack.on_command_call(lambda action, _: action == "ssm:DeleteParameter" and stack.web.launch())
    assert stack.cli("--yes", timeout="8s").returncode == 1
    stack.bus.close()
    first, _, late = stack.web.instances
    assert late.tags.get(MARKER) in (None, first.tags[MARKER])
    assert [id for id, resource in world.resources.items() if KEY in resource.tags] == []


def test_a_node_that_ec2_does_not_show_yet_is_not_taken_for_clean(stack):
    kill_midway(stack)
    stack.bus.close()
    stack.web.tag_asg({KEY: "nodetag-verify-2"})
    (late,) = stack.web.launch(visible=False)
    result = stack.cli("--cleanup", "--output", "json")
    assert result.returncode == 1 and f"EC2 does not show {late.id} yet" in result.stdout
    late.visible = True
    assert stack.cli("--cleanup").returncode == 0 and KEY not in late.tags


def test_a_misspelt_group_is_not_taken_for_clean(stack):
    result = stack.run("verify", "--cleanup", "--cluster", "prod", "--nodegroup", "wbe")
    assert result.returncode == 1 and "there is no managed node group `wbe`" in result.stdout


def test_a_tag_that_an_older_run_writes_late_is_removed(stack):
    before, rounds = stack.state(), []
    kill_midway(stack)
    stack.bus.close()

    def write_late(action, _):
        rounds.extend([action] * (action == "ssm:GetParametersByPath"))
        if action == "ssm:GetParametersByPath" and len(rounds) == 3:
            stack.web.volumes[0].tags[KEY] = "nodetag-verify-2"

    stack.on_command_call(write_late)
    assert stack.cli("--cleanup").returncode == 0 and stack.state() == before and len(rounds) == 4


@pytest.mark.parametrize("action", ["eks:UntagResource", "ssm:DeleteParameter", "ec2:DeleteTags"])
def test_a_denied_cleanup_does_the_rest_and_fails_and_can_be_repeated(world, stack, action):
    before, denied = stack.state(), {action}
    kill_midway(stack)

    def deny(called, _):
        if called in denied:
            raise AwsError("UnauthorizedOperation" if called.startswith("ec2") else "AccessDeniedException", "no", 403)

    stack.on_command_call(deny)
    result = stack.cli("--cleanup")
    assert result.returncode == 1 and f"{action} was denied" in result.stdout
    assert (KEY in stack.web.tags, PARAMETER in world.parameters) == (action == "eks:UntagResource", action == "ssm:DeleteParameter")
    denied.clear()
    assert stack.cli("--cleanup").returncode == 0 and stack.settled_state() == before


def test_a_call_that_fails_once_is_made_in_the_next_round(world, stack):
    before = stack.state()
    world.aws.fail("ssm:DeleteParameter", "TooManyUpdates", times=1)
    assert stack.cli("--yes").returncode == 0 and stack.settled_state() == before


def test_the_stored_rule_names_what_to_clean_and_doctor_points_to_it(world, stack):
    before = stack.state()
    kill_midway(stack, "--key", "Other Key")
    command = "nodetag verify --cleanup --cluster prod --nodegroup web --key 'Other Key' --region us-west-2"
    for refused in (stack.run("doctor"), stack.cli("--yes")):
        assert refused.returncode == 1 and command in refused.stdout + refused.stderr
    wrong = stack.cli("--cleanup", "--key", KEY)
    assert wrong.returncode == 1 and "--key 'Other Key'" in wrong.stderr and PARAMETER in world.parameters

    assert stack.run("verify", "--cleanup").returncode == 0 and stack.settled_state() == before
    assert stack.run("doctor").returncode == 0
    assert "give --cluster and --nodegroup" in stack.run("verify", "--cleanup").stderr


def test_what_the_first_release_of_verify_left_is_still_known(world, stack):
    before = stack.state()
    world.store(PARAMETER, (Path(__file__).parent / "saved/verify-rule-1.txt").read_text())
    assert world.converge()[stack.web.volumes[0].id] == {KEY: "nodetag-verify-1"}
    stack.web.tags[KEY] = "nodetag-verify-2"
    assert stack.run("verify", "--cleanup").returncode == 0 and stack.settled_state() == before


def test_cleanup_needs_neither_the_stack_nor_the_group_nor_a_valid_policy(world, stack):
    kill_midway(stack)
    stack.bus.close()
    stack.aws.fail("cloudformation:DescribeStacks", "AccessDenied")
    world.nodegroups.clear()
    world.policy("tgas: {}")
    result = stack.cli("--cleanup")
    assert result.returncode == 0 and PARAMETER not in world.parameters, result


def test_what_it_did_not_make_stays(world, stack):
    world.policy("tags: {Verified: daily}\nmatch: {nodegroup: other}", "verify")
    stack.web.tags[KEY] = stack.web.instances[0].tags[KEY] = "theirs"
    before = stack.state()
    result = stack.cli("--cleanup", "--output", "json")
    assert result.returncode == 0 and stack.settled_state() == before
    assert json.loads(result.stdout)["cleanup"]["detail"] == (
        "there was nothing to remove; left somebody else's /nodetag/verify, "
        "somebody else's `NodetagCheck` on the node group and somebody else's `NodetagCheck` on 1 instance"
    )


def test_a_rule_that_somebody_has_edited_is_theirs(world, stack):
    kill_midway(stack)
    edited = world.parameters[PARAMETER].replace('"tags": {', '"defaults": {"Mine": "yes"}, "tags": {')
    stack.bus.close()
    world.store(PARAMETER, edited)
    stack.cli("--cleanup")
    assert world.parameters[PARAMETER] == edited


def test_a_value_that_somebody_sets_meanwhile_is_not_deleted(world, stack):
    theirs = stack.web.interfaces[0], stack.web.volumes[0]

    def set_theirs(action, _):
        if action == "logs:FilterLogEvents":
            for resource in theirs:
                resource.tags[KEY] = "theirs"

    stack.on_command_call(set_theirs)
    result = stack.cli("--yes", "--output", "json")
    assert result.returncode == 1 and "somebody else has set the key" in json.loads(result.stdout)["steps"][-1]["detail"]
    stack.bus.close()
    assert {id: resource.tags[KEY] for id, resource in world.resources.items() if KEY in resource.tags} == {
        resource.id: "theirs" for resource in theirs
    }


def test_the_loser_of_two_that_start_together_leaves_the_other_alone(world, stack):
    def start_another(action, request):
        if action == "ssm:PutParameter":
            world.store(PARAMETER, request["Value"].replace("verify at 2", "verify at 1"))

    stack.on_command_call(start_another)
    result = stack.cli("--yes")
    assert result.returncode == 1 and "left the rest to another `verify`" in result.stdout and PARAMETER in world.parameters
