"""`billing`: its keys, its question, and each way that Cost Explorer says no. UPDATE_GOLDEN=1 rewrites the golden files."""

import json
import shlex

import pytest
from test_output import assert_golden, in_a_terminal

from rig.function import environment
from rig.services import AwsError

LIST, UPDATE, COSTS = "ce:ListCostAllocationTags", "ce:UpdateCostAllocationTagsStatus", "ce:GetTags"
NOT_ENABLED = "User not enabled for cost explorer access"
TEAM = ("billing", "--key", "Team")


def states(result):
    return {entry["key"]: entry["state"] for entry in json.loads(result.stdout)["keys"]}


def refuse(world, action, message, code="AccessDeniedException"):
    def hook(called, _):
        if called == action:
            raise AwsError(code, message)

    world.aws.hooks.append(hook)


@pytest.fixture
def bill(world):
    world.policy("inherit: [Team, Owner]\ndefaults: {Project: none}\nrequire: [Cost centre, Environment]")
    world.nodegroup("web", template_tags={"Team": "web", "owner": "me"})
    world.cost_tags = {"Team": "Active", "owner": "Active", "OWNER": "Inactive", "Cost centre": "Inactive", "Environment": "Inactive"}


@pytest.mark.parametrize("form", ["text", "markdown", "csv"])
def test_each_form(world, bill, form):
    assert_golden(f"billing-{form}", world.cli("billing", "--output", form).stdout)
    assert world.aws.count()[LIST] == 1 and UPDATE not in world.aws.count()


def test_a_member_prints_a_command_that_works_in_the_management_account(world, bill):
    world.is_member = True
    result = world.cli("billing", "--activate", "--yes")
    assert result.returncode == 1 and "only the management account" in result.stderr and UPDATE not in world.aws.count()
    assert_golden("billing-member", result.stdout)
    world.is_member, world.parameters = False, {}
    command = shlex.split(result.stdout.partition("fix: nodetag")[2].partition("--profile")[0])
    assert_golden("billing-activated", world.cli(*command, "--yes").stdout)
    assert [key for key, status in world.cost_tags.items() if status == "Inactive"] == ["OWNER"]


def test_a_member_reads_every_page_of_its_costs(world):
    keys = [f"Key{n:02}" for n in range(25)]
    world.nodegroup("web", template_tags=dict.fromkeys(keys, "x"))
    world.is_member, world.cost_tags = True, dict.fromkeys(keys, "Active")
    assert world.cli("billing", "--key", keys[-1], "--activate").returncode == 0


def test_the_keys_are_those_that_the_policy_names_for_what_is_billed(world):
    world.policy(
        """
        inherit: ["*", Team]
        spellings: {CostCenter: [cost-center]}
        remove: [Legacy]
        autoscaler: {labels: {a: b}}
        delegate: {teams/ml: {match: {nodegroup: ml-*}, keys: [Project]}}
        rules:
          - {targets: [asg], tags: {OnlyOnTheGroup: x}}
          - {match: {kind: storage}, targets: [snapshots], defaults: {Retention: x}}
        """
    )
    world.policy("tags: {Project: llm, NotGranted: x}", "teams/ml")
    assert list(states(world.cli("billing", "--output", "json"))) == ["CostCenter", "Project", "Retention", "Team"]


@pytest.mark.parametrize(("policy", "told"), [(None, "--policy"), ("inherit: '*'", "names no key")])
def test_no_key_is_an_error_and_costs_nothing(world, policy, told):
    if policy:
        world.policy(policy)
    result = world.cli("billing")
    assert result.returncode == 1 and told in result.stderr and "--key" in result.stderr and LIST not in world.aws.count()


def test_the_management_account_needs_neither_a_stored_policy_nor_a_region(world):
    world.cost_tags = {"Team": "Active"}
    env = {name: value for name, value in environment(world.aws).items() if "REGION" not in name}
    for arguments in (["--policy", world.file("require: [Team]")], ["--key", "Team", "--key", "Team"]):
        assert "1 of 1 key" in world.cli("billing", *arguments, env=env).stdout
    assert set(world.aws.count()) == {"sts:GetCallerIdentity", LIST}


@pytest.mark.parametrize(("answer", "status"), [("y", "Active"), ("", "Inactive")])
def test_it_asks_with_the_keys_names(world, bill, answer, status):
    terminal = in_a_terminal(world, "billing", "--activate", NO_COLOR="1")
    terminal.expect_exact("Activate 2 keys for every account on this bill: Cost centre, Environment? [y/N]")
    terminal.sendline(answer)
    terminal.read()
    assert terminal.wait() == 1 and world.cost_tags["Environment"] == status


def test_a_second_run_asks_and_writes_nothing(world):
    world.cost_tags = {"Team": "Inactive"}
    assert [world.cli(*TEAM, "--activate", *yes).returncode for yes in (["--yes"], [])] == [0, 0]
    assert world.aws.count()[UPDATE] == 1


@pytest.mark.parametrize(("active", "told"), [(0, "Try again"), (499, "quota is 500")])
def test_a_key_that_aws_refuses_stays_inactive(world, active, told):
    world.cost_tags = {"Team": "Inactive", "Gone": "Inactive", **{f"Key{n}": "Active" for n in range(active)}}
    world.aws.hooks.append(lambda action, _: action == UPDATE and world.cost_tags.pop("Gone"))
    result = world.cli(*TEAM, "--key", "Gone", "--activate", "--yes", "--output", "json")
    assert result.returncode == 1 and states(result) == {"Team": "active", "Gone": "inactive"}
    assert "Tag key not found" in result.stdout and told in result.stdout


def test_a_call_that_fails_halfway_shows_what_was_done(world):
    keys = [f"Key{n:02}" for n in range(25)]
    world.policy(f"require: {keys}")
    world.cost_tags = dict.fromkeys(keys, "Inactive")
    world.aws.fail(UPDATE, "AccessDeniedException", times=1, naming=keys[-1])
    result = world.cli("billing", "--activate", "--yes", "--output", "json")
    assert result.returncode == 1 and f"{UPDATE} was denied" in result.stderr
    assert states(result) == {key: status.lower() for key, status in world.cost_tags.items()} and "active" in states(result).values()
    assert world.cli("billing", "--activate", "--yes").returncode == 0


@pytest.mark.parametrize(
    ("message", "told"),
    [
        (f"User is not authorized to perform: {LIST}", "allow that IAM action"),
        ("User is not authorized with an explicit deny in a service control policy", "ask for this role to be exempted"),
        (NOT_ENABLED, "Cost Explorer is not enabled"),
        ("IAM user access not activated", "root user"),
    ],
)
@pytest.mark.parametrize("action", [LIST, UPDATE, COSTS])
def test_each_denial_names_its_own_cause(world, action, message, told):
    world.is_member, world.cost_tags = action == COSTS, {"Team": "Inactive"}
    refuse(world, action, message)
    result = world.cli(*TEAM, "--activate", "--yes", "--output", "json")
    assert result.returncode == 1 and told in result.stderr and ("IAM action" in result.stderr) == ("IAM action" in told)
    if action == COSTS:
        assert states(result) == {"Team": "unknown"} and "could not read its own costs" in result.stdout


def test_throttling_is_waited_out(world):
    world.cost_tags = {"Team": "Active"}
    world.aws.fail(LIST, "LimitExceededException", times=1)
    assert world.cli(*TEAM).returncode == 0
    world.aws.fail(LIST, "LimitExceededException")
    assert "try again in a minute" in world.cli(*TEAM).stderr


@pytest.mark.parametrize("key", ["=$(id) ```<b>", "-x'"])
def test_a_key_stays_text(world, key):
    world.cost_tags = {key: "Inactive"}
    text, markdown, table = (world.cli("billing", f"--key={key}", "--output", form).stdout for form in ("text", "markdown", "csv"))
    assert f"'{key}," in table and "```" * 2 not in markdown and ("````diff" in markdown) == ("`" in key)
    assert world.cli(*shlex.split(text.partition("fix: nodetag")[2]), "--yes").returncode == 0
    assert "\x1b" not in world.cli("billing", "--key", "a\x1b[2J").stdout
