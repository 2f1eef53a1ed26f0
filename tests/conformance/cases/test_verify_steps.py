"""What `verify` says of a broken chain, and when it refuses to start."""

import csv
import json
import os
import re
import time

import pexpect
import pytest
from test_output import assert_golden

from rig.live import VERIFYS_WRITES, LiveStack
from rig.services import AwsError
from rig.world import now, numbered

KEY = "NodetagCheck"
ALL_OK = dict.fromkeys(("policy", "eks", "asg", "log", "delete"), "ok")
# For a case in which some step waits in vain. The others must still end in time on a busy machine.
SHORT = "8s"


@pytest.fixture
def web(world):
    world.policy("tags: {Team: web}")
    return world.nodegroup("web")


@pytest.fixture
def deploy(world, web):
    """Called once the account is set up."""
    stacks = []

    def deploy():
        stacks.append(LiveStack(world, web))
        return stacks[-1]

    yield deploy
    for stack in stacks:
        stack.close()


def verified(stack, *arguments, timeout="15s"):
    """The document of a run, which must leave nothing behind."""
    before = stack.state()
    result = stack.cli("--yes", "--output", "json", *arguments, timeout=timeout)
    document = json.loads(result.stdout)
    assert result.returncode == (states(document) != ALL_OK), result
    assert document["cleanup"]["state"] == "ok" and stack.settled_state() == before
    return document


def states(document):
    return {step["step"]: step["state"] for step in document["steps"]}


def step(document, name):
    return next(step for step in document["steps"] if step["step"] == name)


def causes(document, name):
    return [cause["cause"] for cause in step(document, name)["causes"]]


def steady(text):
    text = re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z", "2026-03-04T10:15:00Z", text)
    text = re.sub(r"[ \d]\d\.\d s\b", " 0.0 s", text)
    return re.sub(r"\| \d+\.\d \|", "| 0.0 |", text)


def test_what_a_sound_stack_prints(deploy):
    result = deploy().cli("--yes")
    assert result.returncode == 0
    assert_golden("verify", steady(result.stderr + result.stdout))


def test_the_markdown_of_a_broken_one_is_evidence(deploy):
    stack = deploy()
    stack.bus.broken.add("asg")
    result = stack.cli("--yes", "--output", "markdown", timeout=SHORT)
    assert result.returncode == 1 and "broken   asg" in result.stderr
    assert_golden("verify-markdown", steady(result.stdout))


def test_csv_has_a_row_for_each_step(deploy):
    rows = csv.DictReader(deploy().cli("--yes", "--output", "csv").stdout.splitlines())
    assert {row["step"]: row["state"] for row in rows if float(row["seconds"]) >= 0} == ALL_OK


def test_it_asks_in_a_terminal_and_shows_each_step_while_it_waits(world, deploy):
    stack = deploy()
    before, world.used_cli = stack.state(), True
    for answer, status in (("n", 1), ("y", 0)):
        env = {**stack.env, "TERM": "xterm"}
        terminal = pexpect.spawn(os.environ["NODETAG"], stack.arguments(), env=env, encoding="utf-8", timeout=60, dimensions=(40, 100))
        terminal.expect(r"Go ahead\?.*\[y/N\]")
        assert "ssm:PutParameter" not in world.aws.count()
        terminal.sendline(answer)
        terminal.expect("cancelled" if answer == "n" else r"(?s)\ds cleanup Removes.*A launch")
        terminal.read()
        assert terminal.wait() == status
    assert stack.settled_state() == before


def test_a_key_that_is_taken_while_it_asks_is_not_overwritten(world, web, deploy):
    stack = deploy()
    world.used_cli = True
    terminal = pexpect.spawn(os.environ["NODETAG"], stack.arguments(), env=stack.env, encoding="utf-8", timeout=60)
    terminal.expect(r"\[y/N\]")
    web.volumes[0].tags[KEY] = "theirs"
    terminal.sendline("y")
    assert f"is in use on {web.volumes[0].id}" in terminal.read() and "ssm:PutParameter" not in world.aws.count()


POLICIES = {
    "none at all": {},
    "a wildcard that passes the key on to interfaces": {"policy": 'inherit: "*"\ntargets: [asg, instances, volumes, interfaces]'},
    "pruning and adoption": {"policy": 'inherit: ["*", Team]\nprune: true\nadopt: true\nautoscaler: true'},
    "confined teams": {
        "guard": 'protect: [Team]\ndelegate: {"teams/*": {keys: "*"}}',
        "teams/web": 'inherit: "*"\nprune: true',
    },
}


@pytest.mark.parametrize("parameters", POLICIES.values(), ids=POLICIES)
def test_it_passes_beside_any_policy(world, web, deploy, parameters):
    world.parameters.clear()
    web.tags["Team"], web.labels["tier"] = "web", "front"
    for name, text in parameters.items():
        world.policy(text, name)
    assert states(verified(deploy())) == ALL_OK


def test_it_follows_the_stacks_path_and_allowed_keys(world, deploy):
    world.store("/platform/tags/policy", "tags: {Team: web}")
    world.function.env |= {"NODETAG_POLICY_PATH": "/platform/tags", "NODETAG_ALLOWED_KEYS": "Team,acme:*"}
    stack = deploy()
    stack.parameters |= {"PolicyPath": "/platform/tags", "AllowedTagKeys": "Team,acme:*"}
    document = verified(stack, "--key", "acme:the check")
    assert states(document) == ALL_OK and "/platform/tags/verify" in document["cleanup"]["detail"]


def test_ignored_nodes_and_applications_volumes_are_not_waited_for(world, web, deploy):
    web.instances[0].tags["nodetag:ignore"] = "true"
    world.claim("shop", "data", node=web.instances[1])
    assert step(verified(deploy()), "policy")["detail"] == "the tag reached the ASG, 1 instance and 1 volume"


@pytest.mark.parametrize("emptied_at", ["sts:GetCallerIdentity", "ssm:PutParameter"])
def test_a_group_without_nodes_passes_and_says_what_that_leaves_out(world, web, deploy, emptied_at):
    stack = deploy()
    stack.on_command_call(lambda action, _: action == emptied_at and [world.vanish(instance) for instance in web.instances])
    document = json.loads(stack.cli("--yes", "--output", "json").stdout)
    assert states(document) == ALL_OK and document["not_checked"][0]["what"] == "Instances and volumes"


def test_afterwards_undo_has_nothing_to_take_back(world, deploy):
    stack = deploy()
    moments = [now()]
    stack.on_command_call(lambda action, _: action in VERIFYS_WRITES and moments.append(now()))
    verified(stack)
    for since in moments:
        report = world.cli_json("undo", "--since", since, "--dry-run")
        assert report["changes"] == report["findings"] == []
    assert len(moments) > 5 and world.metric("Failed") == 0


def test_a_denied_role_is_named_from_the_log(deploy):
    stack = deploy()
    stack.deny_function("ec2:CreateTags")
    document = verified(stack, timeout=SHORT)
    assert states(document) == {"policy": "broken", "eks": "skipped", "asg": "skipped", "log": "ok", "delete": "skipped"}
    assert step(document, "policy")["detail"].startswith("the tag is not on 2 instances and 2 volumes")
    (cause,) = causes(document, "policy")
    assert cause.startswith("the function logged: ec2:CreateTags was denied")


def test_a_role_that_may_not_delete_breaks_the_last_step(deploy):
    stack = deploy()
    stack.deny_function("ec2:DeleteTags", naming="vol-")
    document = verified(stack, timeout=SHORT)
    assert states(document) == {**ALL_OK, "delete": "broken"} and "ec2:DeleteTags was denied" in causes(document, "delete")[0]
    assert document["cleanup"]["detail"].endswith("the tag on 2 volumes")


def test_a_role_that_may_not_read_the_policy(deploy):
    stack = deploy()
    stack.deny_function("ssm:GetParametersByPath")
    document = verified(stack, timeout=SHORT)
    assert "ok" not in states(document).values() and "ssm:GetParametersByPath was denied" in causes(document, "policy")[0]


def test_a_failed_replay_is_not_taken_for_the_cause(world, deploy):
    stack = deploy()
    stack.bus.broken.add("policy")
    with stack.start("--yes", "--output", "json", timeout=SHORT) as process:
        while "/nodetag/verify" not in world.parameters and process.poll() is None:
            time.sleep(0.05)
        assert not world.function.invoke({"cluster": "prod", "nodegroup": "no-such-group"}).ok
        document = json.loads(process.communicate()[0])
    assert states(document)["eks"] == "ok" and causes(document, "policy")[0].startswith("the rule nodetag-policy")


def test_a_tag_that_arrives_without_a_trail_is_doubted(deploy):
    stack = deploy()
    stack.trails = []
    doubted = [step["step"] for step in verified(stack)["steps"] if "perhaps through a sweep" in step["detail"]]
    assert doubted == ["eks", "asg"]


def test_a_function_that_never_answers(deploy):
    stack = deploy()
    stack.bus.broken.update(("policy", "eks", "asg"))
    document = verified(stack, timeout="1s")
    assert states(document) == {**dict.fromkeys(ALL_OK, "skipped"), "policy": "broken", "eks": "broken"}
    rule, function, slow = step(document, "policy")["causes"]
    assert "nodetag-policy" in rule["cause"] and "does not run" in function["cause"] and slow["fix"].endswith("--timeout 15m")
    assert [step["seconds"] is None for step in document["steps"]] == [False, False, True, True, True]


def test_what_doctor_knows_replaces_the_guesses_and_a_missing_trail_comes_first(deploy):
    stack = deploy()
    stack.bus.broken.update(("policy", "eks", "asg"))
    stack.trails, stack.rule_state = [], "DISABLED"
    document = verified(stack, timeout="1s")
    (disabled,) = step(document, "policy")["causes"]
    assert disabled["fix"] == "aws events enable-rule --name nodetag-policy --region us-west-2"
    trail, disabled = step(document, "eks")["causes"]
    assert "create-trail" in trail["fix"] and disabled["cause"] == "rules: nodetag-eks-calls is disabled"


def test_without_a_trail_both_of_its_steps_say_so(deploy):
    stack = deploy()
    stack.bus.broken.update(("eks", "asg"))
    stack.is_logging = False
    document = verified(stack, timeout=SHORT)
    assert states(document) == {**ALL_OK, "eks": "broken", "asg": "broken"}
    assert all(causes(document, name)[0].startswith("CloudTrail: audit is not logging") for name in ("eks", "asg"))
    assert step(document, "delete")["detail"] == "the tag went from 2 instances and 2 volumes"


def test_a_missing_log(world, deploy):
    stack = deploy()
    world.aws.services.function_log = None
    document = verified(stack)
    assert states(document) == {**ALL_OK, "log": "broken"} and "create-log-group" in step(document, "log")["detail"]


def test_a_log_that_has_only_an_earlier_runs_lines(world, deploy):
    stack = deploy()
    assert stack.cli("--yes").returncode == 0
    world.aws.services.function_log = world.folder / world.file(world.function.log.read_text(), "frozen.log")
    document = verified(stack, timeout=SHORT)
    assert states(document) == {**ALL_OK, "log": "broken"} and "may not write to the log" in causes(document, "log")[0]


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ("ssm:PutParameter", {**dict.fromkeys(ALL_OK, "skipped"), "policy": "broken"}),
        ("eks:TagResource", {**ALL_OK, "eks": "broken"}),
        ("logs:FilterLogEvents", {**ALL_OK, "log": "broken"}),
    ],
)
def test_a_call_that_you_are_denied_is_not_blamed_on_the_stack(world, deploy, action, expected):
    stack = deploy()
    world.aws.fail(action, "AccessDeniedException")
    document = verified(stack)
    (broken,) = [step for step in document["steps"] if step["state"] == "broken"]
    assert states(document) == expected and f"your own credentials failed: {action} was denied" in broken["detail"]


def test_a_read_that_fails_for_a_while_is_tried_again(deploy):
    stack = deploy()
    reads = []

    def fail_some(action, _):
        reads.extend([action] * (action == "ec2:DescribeVolumes"))
        if action == "ec2:DescribeVolumes" and len(reads) in range(2, 8):
            raise AwsError("Unavailable")

    stack.on_command_call(fail_some)
    assert states(verified(stack)) == ALL_OK and len(reads) > 8


def leave_stale_tags(world, stack):
    """The rule would make the group a matched one, where such a tag stops propagating."""
    world.policy("match: {nodegroup: other}\ntags: {Team: other}")


def hold_a_value_above_unread_nodes(world, stack):
    """The rule would have the function read the instances, and pass the ASG's held value on to them."""
    world.policy("targets: [asg]\ntags: {Other: x}\nprotect: Team")
    del stack.web.instances[0].tags["Team"]


def forbid_the_values(world, stack):
    world.tag_policy = {KEY.lower(): {"tag_key": KEY, "tag_value": ["yes"], "enforced_for": ["ec2:volume"]}}


def stop_a_team(world, stack):
    world.policy('delegate: {teams/web: {keys: "*"}}', "guard")
    world.policy("tgas: {}", "teams/web")


REFUSALS = {
    "there is no stack": lambda world, stack: setattr(stack, "status", None),
    "cloudformation:DescribeStacks was denied": lambda world, stack: stack.aws.fail("cloudformation:DescribeStacks", "AccessDenied"),
    "ReportOnly=false": lambda world, stack: stack.parameters.update(ReportOnly="true"),
    "AllowedTagKeys=Team,NodetagCheck": lambda world, stack: stack.parameters.update(AllowedTagKeys="Team"),
    "ssm:GetParametersByPath was denied": lambda world, stack: world.aws.fail("ssm:GetParametersByPath", "AccessDeniedException"),
    "ec2:DescribeVolumes was denied": lambda world, stack: world.aws.fail("ec2:DescribeVolumes", "UnauthorizedOperation"),
    "the policy is invalid": lambda world, stack: world.policy("tgas: {}"),
    "/nodetag/verify is in use": lambda world, stack: world.policy("tags: {Verified: daily}", "verify"),
    "the policy names it": lambda world, stack: world.policy("match: {nodegroup: other}\nremove: [NodetagCheck]", "old"),
    "is in use: the policy": lambda world, stack: world.policy("spellings: {Check: [NodetagCheck]}", "spellings"),
    "`protect`": lambda world, stack: world.policy('protect: "Node*"', "guard"),
    "`never_touch`": lambda world, stack: world.policy('never_touch: "Node*"', "guard"),
    "/nodetag/teams/web": stop_a_team,
    "tag policy": forbid_the_values,
    "50 tags": lambda world, stack: stack.web.volumes[1].tags.update(numbered("Filler", 48)),
    "in use on the cluster": lambda world, stack: world.clusters["prod"].update({KEY: "theirs"}),
    "in use on the launch template": lambda world, stack: stack.web.template_volume_tags.update({KEY: "theirs"}),
    "in use on the ASG": lambda world, stack: stack.web.tag_asg({KEY: "theirs"}),
    "`nodetagcheck` is in use on i-": lambda world, stack: stack.web.instances[1].tags.update({KEY.lower(): "theirs"}),
    "nodetag verify --cleanup --cluster prod": lambda world, stack: stack.web.volumes[0].tags.update({KEY: "nodetag-verify-1"}),
    "would also change `Team`": leave_stale_tags,
    "also change `Team`": hold_a_value_above_unread_nodes,
    "would also change `Copy`": lambda world, stack: world.policy('tags: {Copy: "{tag:NodetagCheck}"}', "more"),
    "would also change `Seen`": lambda world, stack: world.policy('match: {tags: {NodetagCheck: "*"}}\ntags: {Seen: "yes"}', "more"),
    "nodetag:ignore": lambda world, stack: stack.web.tags.update({"nodetag:ignore": "true"}),
    "being deleted": lambda world, stack: setattr(stack.web, "status", "DELETING"),
    "no managed node group `pool`": lambda world, stack: setattr(stack, "web", world.nodegroup("pool", kind="karpenter")),
}


def assert_refused(world, stack, result, named):
    assert result.returncode == 1 and named in result.stderr and result.stdout == "", result
    assert not set(VERIFYS_WRITES) & set(world.aws.count())


@pytest.mark.parametrize("named", REFUSALS)
def test_it_refuses_to_start(world, deploy, named):
    stack = deploy()
    REFUSALS[named](world, stack)
    world.aws.calls.clear()
    assert_refused(world, stack, stack.cli("--yes"), named)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--key", "eks:check"], "reserved"),
        (["--key", "Check*"], "other than letters"),
        (["--key", "k8s.io/cluster-autoscaler/node-template/label/a"], "Cluster Autoscaler acts on"),
        (["--key", ""], "empty"),
        (["--timeout", "300"], "with its unit"),
        (["--timeout", "5M"], "up to an hour"),
        (["--ssm-path", "/elsewhere"], "the function reads /nodetag"),
    ],
)
def test_it_refuses_a_wrong_flag(world, deploy, arguments, named):
    stack = deploy()
    world.aws.calls.clear()
    assert_refused(world, stack, stack.run("verify", "--cluster", "prod", "--nodegroup", "web", "--yes", *arguments), named)
