"""The commands of docs/guides/stackset.md, as the page has them."""

import json
from contextlib import closing
from types import SimpleNamespace

import pytest
from api_model import mistakes
from cloud import CODE_KEY, ROOT
from recipe import BASELINE, SECTIONS, Recipe
from stack_sets import values

from rig.account import ACCOUNT, REGION
from rig.endpoint import model
from rig.events import sweep

PILOT, OTHER, FAILING = {"444455556666", "777788889999"}, "222233334444", "555566667777"
REGIONS = [REGION, "eu-west-1"]
PLACES = {(account, region) for account in (*PILOT, OTHER) for region in REGIONS}
POLICY = "tags: {Team: web}\nprune: true\n"
FIRST, STOP = SECTIONS["The first deployment"], SECTIONS["Stopping in an emergency"]
OPERATIONS = {"CreateStackInstances", "UpdateStackInstances", "UpdateStackSet", "DeleteStackInstances"}


def new_recipe(folder):
    recipe = Recipe(folder)
    for place in sorted(PLACES):
        recipe.org.place(*place).nodegroup("web", size=1)
    recipe.world.file(POLICY)
    return recipe


def writing(stacks):
    return {place for place, parameters in stacks.items() if parameters["ReportOnly"] == "false"}


def stored(recipe, name="/nodetag/policy"):
    return {place: account.parameters[name] for place, account in recipe.org.places.items() if name in account.parameters}


def requests(recipe, operations):
    return [request for action, request in recipe.aws.calls if action.partition(":")[2] in operations]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """Every block has run, with one account failing. `after` has what each printed and left behind."""
    with closing(new_recipe(tmp_path_factory.mktemp("recipe"))) as recipe:
        recipe.org.place(FAILING)
        recipe.aws.failing.add(FAILING)
        recipe.after = {}
        others = [block for blocks in SECTIONS.values() for block in blocks if block not in FIRST]
        for block in FIRST + others:
            if block in STOP:
                # As a fix of doctor's leaves it.
                recipe.aws.sets["nodetag"].overrides[OTHER, REGION] = {"ReportOnly": "false", "EnableStorage": "true"}
            printed = recipe.run(block)
            for_new_accounts = recipe.aws.sets["nodetag"].parameters if recipe.stacks() else None
            recipe.after[block] = SimpleNamespace(printed=printed, stacks=recipe.stacks(), stored=stored(recipe), new=for_new_accounts)
        yield recipe


def test_the_policy_and_the_code_are_there_before_the_stacks(page):
    before = page.after[FIRST[2]]
    assert before.stacks == {} and before.stored == dict.fromkeys(PLACES | {(FAILING, region) for region in REGIONS}, POLICY)
    assert page.aws.objects == {f"/acme-nodetag-{region}/{CODE_KEY}" for region in REGIONS}


def test_first_no_place_writes_then_the_pilot_and_then_all(page):
    deployed, pilot, everywhere = (page.after[block] for block in FIRST[3:])
    assert deployed.stacks.keys() == PLACES and writing(deployed.stacks) == set()
    assert writing(pilot.stacks) == {place for place in PLACES if place[0] in PILOT}
    assert writing(everywhere.stacks) == PLACES and everywhere.new["ReportOnly"] == "false"


def test_the_emergency_stop_beats_an_override_and_holds_for_new_accounts(page):
    stopped = page.after[STOP[0]]
    assert stopped.stacks.keys() == PLACES and writing(stopped.stacks) == set() and stopped.new["ReportOnly"] == "true"


def test_no_failure_stops_an_operation(page):
    preferences = [request["OperationPreferences"] for request in requests(page, OPERATIONS)]
    assert {(each["FailureTolerancePercentage"], each["RegionConcurrencyType"]) for each in preferences} == {("100", "PARALLEL")}


@pytest.mark.parametrize("block", [FIRST[3], STOP[0], SECTIONS["Your settings"][0]], ids=["deploying", "stopping", "later"])
def test_only_the_failed_account_is_listed(page, block):
    listed = [line.split("\t") for line in page.after[block].printed.splitlines() if "\t" in line]
    assert {(line[0], line[-1]) for line in listed} == {(FAILING, page.aws.FAILURE)}


def test_every_parameter_is_given_every_time(page):
    given = [request for request in requests(page, {"CreateStackSet", "UpdateStackSet"}) if request["StackSetName"] == "nodetag"]
    assert {frozenset(values(request["Parameters"])) for request in given} == {frozenset(page.aws.sets["nodetag"].parameters)}


def test_an_upgrade_keeps_the_parameters(page):
    before, upgraded = page.after[SECTIONS["New accounts"][0]], page.after[SECTIONS["Upgrading"][0]]
    assert upgraded.stacks == before.stacks and before.new["OrganizationPolicy"] and before.new["AlarmTopicArn"]


def test_the_workflows_role_for_pull_requests_can_only_read(page):
    trusted = {name: page.aws.sets[name].parameters["WorkflowRoleArn"].partition("/")[2] for name in ("nodetag-reader", "nodetag-operator")}
    assert trusted == {"nodetag-reader": "nodetag-plan", "nodetag-operator": "nodetag-push"}


def test_removing_leaves_no_stack(page):
    assert {name: each.stacks() for name, each in page.aws.sets.items() if each.stacks()} == {}


@pytest.fixture
def recipe(tmp_path):
    with closing(new_recipe(tmp_path)) as recipe:
        yield recipe


def test_a_delegated_administrator_deploys_stops_and_resumes(recipe):
    recipe.org.management, recipe.org.without_role = "999900001111", {"999900001111"}
    recipe.org.place("999900001111")
    recipe.settings = recipe.settings.replace("call_as=SELF", "call_as=DELEGATED_ADMIN")
    recipe.settings = recipe.settings.replace(f"management={ACCOUNT}", "management=999900001111")
    recipe.run("".join([*FIRST[:2], FIRST[3], *STOP, FIRST[-1]]))
    assert writing(recipe.stacks()) == stored(recipe).keys() == PLACES | {(ACCOUNT, region) for region in REGIONS}
    assert {request.get("CallAs") for _, request in recipe.aws.calls} == {"DELEGATED_ADMIN"}


def test_a_policy_leaves_organization_policy_only_once_it_is_pushed_everywhere(recipe):
    recipe.run(FIRST[0] + f"parameter OrganizationPolicy '{POLICY}'\n" + FIRST[3])
    place = recipe.org.place(OTHER)
    place.policy("prune: true", "guard")
    place.policy("tags: {Team: overruled}", "local")
    function = recipe.org.deploy(recipe.world.function.command, recipe.folder, OTHER)
    assert function.deliver(sweep()) == [] and place.nodegroups[0].asg.tags["Team"] == "web"
    written = recipe.org.writes()

    recipe.org.without_role.add(OTHER)
    with pytest.raises(RuntimeError, match="failed: nodetag policy push"):
        recipe.run(SECTIONS["Upgrading"][1])
    assert stored(recipe, BASELINE) == dict.fromkeys(PLACES, POLICY)

    recipe.org.without_role.clear()
    recipe.run(SECTIONS["Upgrading"][1])
    assert stored(recipe, "/nodetag/org") == dict.fromkeys(PLACES, POLICY) and stored(recipe, BASELINE) == {}
    assert function.deliver(sweep()) == [] and recipe.org.writes() == written


def test_removing_takes_back_what_a_teams_parameter_wrote(recipe):
    recipe.org.roles = {"nodetag-operator"}
    place = recipe.org.place(OTHER)
    before = place.snapshot()
    place.policy("delegate: {teams/web: {keys: [Project]}}")
    place.policy("tags: {Project: shop}", "teams/web")
    function = recipe.org.deploy(recipe.world.function.command, recipe.folder, OTHER)
    assert function.deliver(sweep()) == [] and place.snapshot() != before
    recipe.run(SECTIONS["Removing"][0])
    assert function.deliver(sweep()) == [] and place.snapshot() == before


@pytest.mark.parametrize("policy", ["tags: {Cluster: ours}", "inherit: [Cluster]", 'inherit: "*"'])
def test_the_baseline_gives_way_to_the_pushed_policy(page, recipe, policy):
    world = recipe.world
    group = world.nodegroup("web", tags={"Cluster": "ours"})
    world.policy(page.after[SECTIONS["New accounts"][0]].new["OrganizationPolicy"], "organization")
    world.converge()
    assert group.instances[0].tags["Cluster"] == "prod"
    world.policy(policy)
    world.converge()
    assert group.instances[0].tags["Cluster"] == "ours"


EXAMPLES = ROOT / "infra/policies"


@pytest.mark.parametrize("example", [*sorted(EXAMPLES.glob("*.yaml")), EXAMPLES / "delegated"], ids=lambda path: path.name)
def test_doctor_finds_the_recipes_stack_ok_with_each_example(page, recipe, example):
    place = recipe.org.place(ACCOUNT)
    files = {str(path.relative_to(example).with_suffix("")): path for path in example.rglob("*.yaml")} or {"policy": example}
    for name, path in (files | {table.name: table for table in EXAMPLES.glob("*.csv")}).items():
        place.policy(path.read_text(), name)
    recipe.deployments.deploy(ACCOUNT, **page.after[FIRST[3]].stacks[OTHER, REGION])
    checkup = json.loads(recipe.run("nodetag doctor --output json"))
    links = {link["link"]: link["state"] for link in checkup["links"]}
    assert (checkup["state"], links["kinds"], links["policy"]) == ("ok", "ok", "ok")


@pytest.mark.parametrize(
    "members, mistake",
    [
        ({"CallAs": "ADMIN"}, ".CallAs cannot be ADMIN"),
        ({"Region": "us-west-2"}, " has no Region"),
        ({"DeploymentTargets": {"Accounts": ["1234"]}}, ".DeploymentTargets.Accounts cannot be 1234"),
        ({"OperationPreferences": {"MaxConcurrentCount": "all"}}, ".OperationPreferences.MaxConcurrentCount cannot be all"),
        ({"OperationPreferences": {"MaxConcurrentPercentage": "101"}}, ".OperationPreferences.MaxConcurrentPercentage is out of range"),
        ({"Regions": None}, " lacks Regions"),
    ],
)
def test_the_model_finds_a_mistake(members, mistake):
    request = {name: value for name, value in {"StackSetName": "nodetag", "Regions": [REGION], **members}.items() if value}
    assert list(mistakes(model("cloudformation").operation_model("UpdateStackInstances").input_shape, request, "")) == [mistake]
