"""The example with a guard and two teams, through the command line and the function."""

import json
from pathlib import Path

import pytest

from rig.events import launched
from rig.world import everywhere, merged, now, on

EXAMPLE = Path(__file__).resolve().parents[3] / "infra/policies/delegated"
NAMES = ["guard", "policy", "teams/ml", "teams/payments"]
ALLOWED_KEYS = (EXAMPLE / "guard.yaml").read_text().split("AllowedTagKeys=")[1].splitlines()[0]
BILLING = {"CostCenter": "1001", "Environment": "prod"}


def link(stack, name):
    links = json.loads(stack.cli("doctor", "--output", "json").stdout)["links"]
    return next((link for link in links if link["link"] == name), None)


@pytest.fixture
def ml(world):
    world.function.env["NODETAG_ALLOWED_KEYS"] = ALLOWED_KEYS
    web, ml = world.nodegroup("web"), world.nodegroup("ml-train", labels={"accelerator": "a10"})
    payments = world.nodegroup("default", kind="karpenter", cluster="payments-prod")
    world.clusters["prod"], world.clusters["payments-prod"] = dict(BILLING), dict(BILLING)
    for name in NAMES:
        pushed = world.cli("policy", "push", str(EXAMPLE / f"{name}.yaml"), "--name", name, "--yes")
        assert pushed.returncode == 0 and "warning" not in pushed.stderr, pushed
    assert world.converge() == merged(
        everywhere(web, {**BILLING, "Project": "shared"}),
        everywhere(ml, {**BILLING, "Project": "research", "ml:accelerator": "a10"}),
        on([*payments.instances, *payments.volumes], {**BILLING, "Project": "checkout", "payments:pci": "in-scope"}),
    )
    assert world.replay(all=True)["findings"] == []
    return ml


def test_explain_names_the_grant_and_why_another_teams_does_not_fit(world, ml):
    explained = world.cli_json("explain", ml.instances[0].id)
    grants = {tag["key"]: tag["grant"] for tag in explained["tags"]}
    assert "/nodetag/guard:" in grants["Project"] and grants["CostCenter"] is None
    reasons = {rule["source"]: rule["reason"] for rule in explained["rules"]}
    assert "grant `teams/payments`" in reasons["/nodetag/teams/payments"] and "`payments-*`" in reasons["/nodetag/teams/payments"]


def test_a_stopped_team_shows_in_each_command_and_is_rolled_back(world, ml, stack):
    world.policy("tgas: {Project: llm}", "teams/ml")
    for command in (["plan"], ["coverage"], ["explain", ml.asg.id], ["apply", "--yes"]):
        result = world.cli(*command)
        assert result.returncode == 0 and "/nodetag/teams/ml:1:1" in result.stdout + result.stderr, result
    assert world.cli("plan", "--fail-on", "invalid-parameter").returncode == 2
    assert link(stack, "policy")["state"] == "broken" and "--name /nodetag/teams/ml" in link(stack, "policy")["fix"]

    (late,) = ml.launch(new=True)
    assert world.converge(launched(ml)) == on(late.volumes, BILLING)
    assert world.cli("policy", "rollback", "--name", "teams/ml", "--yes").returncode == 0
    assert world.converge() == on(late.volumes, {"Project": "research", "ml:accelerator": "a10"})


def test_a_teams_bad_push_is_undone(world, ml):
    before, start = world.snapshot(), now()
    world.policy("remove: [Project, 'ml:accelerator', Environment]\ntags: {'ml:x': y}", "teams/ml")
    assert world.converge() == everywhere(ml, {"Project": None, "ml:accelerator": None, "ml:x": "y"})
    assert world.cli("policy", "rollback", "--name", "teams/ml", "--yes").returncode == 0
    assert world.cli("undo", "--since", start, "--yes").returncode == 0
    world.converge()
    assert world.since(before) == {}


@pytest.mark.parametrize("text", ["protect: Project", "delegate: {'teams/*': {keys: '*'}}", "spellings: {Project: [CostCenter]}"])
def test_push_refuses_what_only_the_platform_may_say(world, ml, text):
    stored = dict(world.parameters)
    result = world.cli("policy", "push", world.file(text), "--name", "teams/ml", "--yes")
    assert result.returncode == 1 and f"`{text.split(':')[0]}`" in result.stderr and world.parameters == stored


def test_a_rollback_cannot_take_the_last_delegate_away(world):
    world.policy("tags: {Team: web}")
    world.policy("tags: {Team: web}\ndelegate: {teams/ml: {keys: Project}}")
    world.policy("tags: {Project: llm}", "teams/ml")
    result = world.cli("policy", "rollback", "--yes")
    assert result.returncode == 1 and "/nodetag/teams/ml" in result.stderr and "delegate" in world.parameters["/nodetag/policy"]


def test_a_teams_rules_are_not_set_free_by_way_of_a_file(world, ml):
    shown = world.cli("policy", "show").stdout
    assert "ml:accelerator" in shown
    changes = world.cli_json("plan", "--policy", world.file(shown))["changes"]
    assert not [change for change in changes if change["new"] in ("research", "checkout") and change["old"] == "shared"]
    as_files = world.cli("plan", "--policy", str(EXAMPLE / "guard.yaml"), "--policy", str(EXAMPLE / "teams/ml.yaml"))
    assert "`delegate` limits stored parameters, not files" in as_files.stderr


def test_doctor_compares_the_allowed_keys_with_the_policy(world, ml, stack):
    assert link(stack, "keys") is None
    stack.parameters["AllowedTagKeys"] = ALLOWED_KEYS
    assert link(stack, "keys")["state"] == "ok"
    stack.parameters["AllowedTagKeys"] = "CostCenter,Environment,Project,ml:*"
    assert "`payments:pci`" in link(stack, "keys")["detail"] and "Project,ml:*,payments:pci'" in link(stack, "keys")["fix"]


def test_a_key_that_is_not_allowed_fails_a_replay_and_the_rest_is_written(world, ml):
    world.policy("tags: {Owner: ops, Project: all}\nmatch: {nodegroup: web}", "more")
    before = world.snapshot()
    reply = world.function.invoke({"all": True})
    assert reply.body["errorType"] == "Denied" and "AllowedTagKeys" in reply.body["errorMessage"]
    assert world.since(before) == everywhere(world.nodegroups[0], {"Project": "all"})


def test_a_team_has_no_say_in_which_keys_coverage_counts(world, ml):
    assert world.cli("coverage", "--fail-under", "100").returncode == 0
    for text in ("require: ['ml:owner']", "remove: Project", "tags: {'ml:x': '{label:absent}'}"):
        world.policy(text, "teams/ml")
        assert world.cli_json("coverage", "--cluster", "prod", "--nodegroup", "ml-train")["keys"] == [
            "CostCenter",
            "Environment",
            "Project",
        ]


def test_the_first_delegate_warns_of_the_parameters_that_it_switches_off(world):
    world.policy("tags: {Backup: daily}", "platform/backup")
    world.policy("tags: {Project: llm}", "teams/ml")
    result = world.cli("policy", "push", world.file("delegate: {teams/ml: {keys: Project}}"), "--name", "guard", "--yes")
    assert result.returncode == 0 and "no grant names /nodetag/platform/backup, so" in result.stderr


def test_replacing_a_guard_that_cannot_be_read_warns_of_the_teams(world, ml):
    world.policy("delegate: {teams/ml: {keys: [Project}}", "guard")
    result = world.cli("policy", "push", world.file("protect: CostCenter"), "--name", "guard", "--dry-run")
    assert "/nodetag/teams/ml, /nodetag/teams/payments can change every tag" in result.stderr
