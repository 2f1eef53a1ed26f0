"""What each command says of a held change, and how `protect` meets undo, `adopt`, a rename and a restart."""

import json
import shlex

import pytest

from rig.events import launched, sweep
from rig.world import everywhere, now, on

APPLY = "nodetag apply --region us-west-2"
BAD = "tags: {CostCenter: '9999'}"


@pytest.fixture
def web(world):
    world.policy("protect: [CostCenter]", "guard")
    world.policy("tags: {CostCenter: '1001'}")
    web = world.nodegroup("web", size=3)
    assert world.converge() == everywhere(web, {"CostCenter": "1001"})
    return web


def test_push_and_plan_give_the_command_that_makes_the_change(world, web):
    pushed = world.cli("policy", "push", world.file(BAD), "--yes")
    assert "~ CostCenter = 1001 -> 9999" in pushed.stdout and "! held CostCenter" in pushed.stdout
    advice = pushed.stdout.split("Stored /nodetag/policy")[1]
    assert "7 changes to `CostCenter`" in advice and APPLY in advice and APPLY in world.cli("plan").stderr
    assert world.converge() == {}

    command, before = world.told("held")[-1]["detail"].split("`")[5], world.snapshot()
    applied = world.cli(*shlex.split(command)[1:], "--yes")
    assert applied.returncode == 0 and "7 changes to what `protect` covers: `CostCenter`" in applied.stderr
    assert world.since(before) == everywhere(web, {"CostCenter": "9999"})
    assert "held" not in world.cli("plan").stdout


def test_a_pull_request_can_fail_on_it(world, web):
    assert world.cli("policy", "push", world.file(BAD), "--dry-run", "--fail-on", "held").returncode == 2
    harmless = world.file("tags: {CostCenter: '1001', Team: web}")
    assert world.cli("policy", "push", harmless, "--dry-run", "--fail-on", "held").returncode == 0


def test_a_rollback_after_an_apply_waits_for_a_person_too(world, web):
    world.policy(BAD)
    world.cli("apply", "--yes")
    result = world.cli("policy", "rollback", "--yes")
    assert result.returncode == 0 and "! held CostCenter" in result.stdout
    advice = result.stdout.split("Stored /nodetag/policy")[1]
    assert "7 changes to `CostCenter`" in advice and APPLY not in advice and "nodetag undo --since" in advice.splitlines()[-1]
    assert APPLY in world.cli("plan").stderr
    assert world.converge() == {}


def test_explain_says_who_would_change_it(world, web):
    world.policy(BAD)
    node = web.instances[0].id
    assert "CostCenter = 1001: held, `nodetag apply` would update it" in world.cli("explain", node).stdout
    (tag,) = world.cli_json("explain", node, "--key", "CostCenter")["tags"]
    assert (tag["value"], tag["wanted"], tag["findings"]) == ("1001", "9999", ["held"])


def test_doctor_points_to_apply_only_when_that_is_why_the_alarm_fires(world, web, stack):
    def alarms():
        links = json.loads(stack.cli("doctor", "--output", "json").stdout)["links"]
        return next(link for link in links if link["link"] == "alarms")

    stack.firing_alarms = ["nodetag-failed"]
    assert "apply" not in alarms()["fix"]
    world.policy(BAD)
    assert alarms()["fix"] == APPLY and "holds 7 changes to `CostCenter`" in alarms()["detail"]
    world.aws.fail("autoscaling:DescribeAutoScalingGroups", "AccessDenied", status=403)
    assert alarms()["state"] == "broken" and "apply" not in alarms()["fix"]


def test_a_replay_succeeds_and_alarms_but_not_in_a_report_only_stack(world, web):
    world.policy(BAD)
    world.function.kill()
    world.function.env["NODETAG_DRY_RUN"] = "true"
    assert world.function.deliver(sweep()) == [] and world.told("held") and world.metric("Failed") == 0
    world.function.kill()
    del world.function.env["NODETAG_DRY_RUN"]
    report = world.replay(all=True)
    assert report["changes"] == [] and [finding["code"] for finding in report["findings"]] == ["held"] and world.metric("Failed") > 0


def test_a_restart_does_not_make_a_node_new(world):
    world.policy("match: {kind: karpenter}\ntargets: [instances]\ntags: {CostCenter: '1001'}\nprotect: CostCenter")
    pool = world.nodegroup("default", kind="karpenter", size=0, template_tags={"CostCenter": "theirs"})
    pool.launch(restarted=True)
    new = pool.launch(new=True)
    assert world.converge() == on(new, {"CostCenter": "1001"})


def test_undoing_an_apply_brings_back_the_value_that_the_function_then_holds(world, web):
    before = world.snapshot()
    world.policy(BAD)
    report = world.file(world.cli("apply", "--yes", "--output", "json").stdout, "report.json")
    assert world.since(before) != {} and world.cli("undo", report, "--yes").returncode == 0
    assert world.converge() == {} and world.since(before) == {} and world.findings("held") == {"CostCenter"}


def test_a_protected_key_that_a_bad_policy_added_goes_only_with_undo(world, web):
    world.policy("protect: [CostCenter, Environment]", "guard")
    before, start = world.snapshot(), now()
    world.policy("tags: {CostCenter: '1001', Environment: wrong}")
    assert world.converge() == everywhere(web, {"Environment": "wrong"})
    world.policy("tags: {CostCenter: '1001'}\nprune: true")
    (late,) = web.launch(new=True)
    world.converge(launched(web))
    assert world.findings("held") == {"Environment"} and late.volumes[0].tags["Environment"] == "wrong"
    assert world.cli("undo", "--since", start, "--yes").returncode == 0
    assert world.converge() == {} and world.since(before) == {} and world.findings("held") == set()
    assert "Environment" not in {**late.tags, **late.volumes[0].tags} and late.volumes[0].tags["CostCenter"] == "1001"


def test_drift_is_mended_on_somebody_elses_tag_only_once_it_is_adopted(world):
    policy = "match: {kind: karpenter}\ntargets: [instances]\ntags: {CostCenter: '1001'}\nprotect: CostCenter\n"
    first, second = world.nodegroup("default", kind="karpenter", template_tags={"CostCenter": "1001"}).instances
    world.policy(policy)
    assert world.converge() == {}
    first.tags["CostCenter"] = "drift"
    assert world.converge() == {} and world.findings("held") == {"CostCenter"}
    world.policy(policy + "adopt: true")
    world.converge()
    second.tags["CostCenter"] = "drift"
    assert world.converge() == on([second], {"CostCenter": "1001"})


def test_a_protected_old_key_is_copied_and_waits_for_its_deletion(world):
    spellings = "match: {kind: karpenter}\ntargets: [instances]\nspellings: {CostCenter: [cost-center]}\n"
    world.policy(spellings + "remove: [cost-center]\nprotect: '*'")
    nodes = world.nodegroup("default", kind="karpenter", template_tags={"cost-center": "0042"}).instances
    assert world.converge() == on(nodes, {"CostCenter": "0042"}) and world.findings("held") == {"cost-center"}
    before = world.snapshot()
    assert world.cli("apply", "--yes").returncode == 0 and world.since(before) == on(nodes, {"cost-center": None})
    world.policy("match: {kind: karpenter}\nprune: true")
    assert world.converge() == {}


def test_the_plan_says_where_a_held_value_is_passed_on(world):
    world.policy("tags: {CostCenter: '1001'}\nprotect: CostCenter")
    web = world.nodegroup("web", template_tags={"CostCenter": "7"})
    (passed_on,) = [finding for finding in world.cli_json("plan")["findings"] if "writes `7` here too" in finding["message"]]
    assert passed_on["resources"] == [volume.id for volume in web.volumes]
    assert on(web.volumes, {"CostCenter": "7"}).items() <= world.converge().items()


def test_coverage_does_not_promise_that_the_function_closes_a_held_gap(world, web):
    world.policy(BAD + "\nrequire: {CostCenter: '9*'}")
    assert [row["gaps"] for row in world.cli_json("coverage")["rows"]] == [{"held": 3}] * 2
    assert "The key is protected" in world.cli("coverage").stdout


def test_a_plan_that_only_a_person_can_ask_for_holds_nothing(world, web):
    world.policy("tags: {Team: web}")
    result = world.cli("plan", "--prune")
    assert "- CostCenter = 1001" in result.stdout and "held" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("CostCenter", "CostCentre", "`CostCenter`"),
        ("'*'", "Team", "`CostCenter`"),
        ("'acme:*'", "[]", "all keys"),
        ("CostCenter", "'*'", None),
    ],
)
def test_a_push_warns_when_it_ends_a_protection(world, web, old, new, named):
    world.policy(f"protect: {old}", "guard")
    result = world.cli("policy", "push", world.file(f"protect: {new}"), "--name", "guard", "--yes")
    assert result.returncode == 0 and (f"ends the protection of {named}" in result.stderr if named else "warning" not in result.stderr)
