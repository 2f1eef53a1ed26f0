"""A bad policy, and the way back."""

import json

import pytest

from rig.account import MARKER
from rig.events import launch_failed, launched
from rig.function import environment
from rig.world import everywhere, now, on

GOOD = "match: {kind: '*'}\ntags: {Cluster: '{cluster}'}\n"
BAD = "match: {kind: '*'}\ntags: {Cluster: '{cluster}', CostCenter: '9999'}\nremove: [Legacy]\n"


def codes(report):
    return {finding["code"] for finding in report["findings"]}


@pytest.fixture
def web(world):
    web = world.nodegroup("web", size=0)
    web.tag_asg({"CostCenter": "1001", "Legacy": "yes"})
    web.launch(2)
    world.nodegroup("default", kind="karpenter", size=1, template_tags={"CostCenter": "3003"})
    return web


def saved(world, *arguments):
    return world.file(json.dumps(world.cli_json(*arguments, "--yes")), "report.json")


@pytest.mark.parametrize("prune", ["true", "false"])
def test_an_hour_under_a_bad_policy_is_taken_back_with_the_node_that_launched_in_it(world, web, prune):
    world.policy(GOOD + f"prune: {prune}")
    world.converge()
    before, markers, since = world.snapshot(), {id: r.tags.get(MARKER) for id, r in world.resources.items()}, now()
    world.policy(BAD + f"prune: {prune}")
    world.converge()
    (late,) = web.launch()
    world.converge(launched(web))
    rollback = world.cli("policy", "rollback", "--yes")
    assert world.parameters["/nodetag/policy"] == GOOD + f"prune: {prune}" and "nodetag undo --since" in rollback.stdout + rollback.stderr
    world.converge()
    assert world.cli("undo", "--since", since, "--yes").returncode == 0
    assert world.since(before) == {} and all(world.resources[id].tags.get(MARKER) == marker for id, marker in markers.items())
    assert late.tags["CostCenter"] == "1001" and "CostCenter" not in late.volumes[0].tags and late.volumes[0].tags["Cluster"] == "prod"
    assert world.converge() == {} and world.cli_json("undo", "--since", since, "--yes")["changes"] == []


def test_undo_does_not_fight_the_stored_policy(world, web):
    since = now()
    world.policy(BAD)
    world.converge()
    report = world.cli_json("undo", "--since", since, "--yes")
    assert report["changes"] == [] and codes(report) == {"still-wanted"}


def test_the_window_and_the_key_narrow_it(world):
    web = world.nodegroup("web")
    world.policy("tags: {First: a}")
    world.converge()
    since = now()
    world.policy("tags: {First: a, Second: b, Other: b}")
    world.converge()
    until = now()
    world.policy("tags: {First: a, Second: b, Other: b, Third: c}")
    world.converge()
    world.policy("# no rules")
    undo, before = ("undo", "--since", since, "--until", until), world.snapshot()
    assert {change["key"] for change in world.cli_json(*undo, "--dry-run")["changes"]} == {"Second", "Other"}
    assert world.cli(*undo).returncode == world.cli(*undo, "--yes", "--max-changes", "9").returncode == 1 and world.since(before) == {}
    assert world.cli("undo", "--since", "1h", "--key", "Second", "--yes").returncode == 0
    assert world.since(before) == everywhere(web, {"Second": None})


def test_apply_saves_a_report_that_undoes_it_and_the_undo_can_be_undone(world, web):
    before = world.snapshot()
    result = world.cli("apply", "--policy", world.file(BAD), "--yes")
    (receipt,), applied = (world.folder / "state/nodetag").rglob("*.json"), world.snapshot()
    assert str(receipt) in result.stdout + result.stderr
    undone = saved(world, "undo", str(receipt))
    assert world.since(before) == {} and not [resource for resource in world.resources.values() if MARKER in resource.tags]
    assert world.cli("undo", undone, "--yes").returncode == 0 and world.since(applied) == {}


def test_what_changed_since_is_left(world):
    web = world.nodegroup("web", template_tags={"Team": "old"})
    report = saved(world, "apply", "--policy", world.file("targets: instances\ntags: {Team: web}"))
    web.instances[0].tags["Team"] = "theirs"
    before = world.snapshot()
    assert codes(world.cli_json("undo", report, "--yes")) == {"changed-since"}
    assert world.since(before) == on(web.instances[1:], {"Team": "old"})


def test_a_report_is_not_trusted(world):
    web, (stranger,) = (
        world.nodegroup("web", size=1),
        world.nodegroup("bastion", kind="other", size=1, template_tags={"Team": "web"}).instances,
    )
    report = world.cli_json("apply", "--policy", world.file("targets: instances\ntags: {Team: web}"), "--yes")
    (change,), before = report["changes"], world.snapshot()
    forged = [{**change, "resource": stranger.id}, {**change, "key": "eks:nodegroup-name", "new": web.name}]
    world.cli("undo", world.file(json.dumps({**report, "changes": forged}), "forged.json"), "--yes")
    of_first_release = {name: value for name, value in change.items() if name not in ("kind", "old_owner")}
    altered = ({"account": "444455556666"}, {"truncated": True}, {"changes": [of_first_release]})
    for wrong in (*(json.dumps(report | fields) for fields in altered), "[]", "not json"):
        result = world.cli("undo", world.file(wrong, "wrong.json"), "--yes")
        assert result.returncode == 1 and "wrong.json" in result.stderr
    assert world.since(before) == {}


def test_history_and_rollback(world):
    for team in "abcde":
        world.policy(f"tags: {{Team: {team}}}")
    assert world.cli("policy", "history").stdout.count("user/pipeline") == 5
    assert world.cli("policy", "show", "--version", "2").stdout == "tags: {Team: b}"
    assert world.cli("policy", "rollback", "--to", "9", "--yes").returncode == world.cli("policy", "rollback").returncode == 1
    assert world.cli("policy", "rollback", "--to", "1", "--yes").returncode == 0
    assert world.parameters["/nodetag/policy"] == "tags: {Team: a}"


def test_a_saved_report_is_private_and_not_saving_it_is_a_warning(world, web):
    assert world.cli("apply", "--policy", world.file(BAD), "--yes").returncode == 0
    (receipt,) = (world.folder / "state/nodetag").iterdir()
    assert (receipt.stat().st_mode & 0o777, receipt.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    result = world.cli("undo", str(receipt), "--yes", env={**environment(world.aws), "XDG_STATE_HOME": str(receipt)})
    assert result.returncode == 0 and "was not saved" in result.stderr


def test_a_report_as_powershell_saves_it_opens_and_a_damaged_one_names_its_fault(world, web):
    before, report = world.snapshot(), world.cli("apply", "--policy", world.file(BAD), "--yes", "--output", "json").stdout
    plan = world.cli("plan", "--policy", world.file(GOOD), "--output", "json").stdout
    for text, cause in ((report[:-100], "cut short"), ("", "not a report"), ("[" * 100_000, "not a report"), (plan, "is a plan")):
        result = world.cli("undo", world.file(text, "wrong.json"), "--yes")
        assert result.returncode == 1 and cause in result.stderr and len(result.stderr.splitlines()) == 1
    with open(world.folder / "huge.json", "wb") as huge:
        huge.truncate(600 * 2**20)
    assert "larger than 512 MiB" in world.cli("undo", "huge.json").stderr
    (world.folder / "report.json").write_bytes(report.replace("\n", "\r\n").encode("utf-16"))
    assert world.cli("undo", "report.json", "--yes").returncode == 0 and world.since(before) == {}


def test_storage_and_adoption_are_taken_back(world):
    world.nodegroup("my web", kind="self-managed", size=1, template_tags={"Team": "web"}).tag_asg({"Team": "web"})
    world.snapshot_of(world.claim("shop", "data"))
    before, since = world.snapshot(), now()
    world.policy("match: {kind: [self-managed, storage]}\ntargets: [asg, instances, volumes, snapshots]\ntags: {Team: web}\nadopt: true")
    world.converge()
    world.policy("# no rules")
    assert "no longer nodetag's" in world.cli("undo", "--since", since, "--yes").stdout
    assert world.since(before) == {} and not [resource for resource in world.resources.values() if MARKER in resource.tags]


def test_a_large_group_is_logged_in_short_lines_and_a_dropped_one_is_noticed(world):
    world.policy("targets: instances\ntags: {Team: web}")
    world.nodegroup("web", size=2100)
    assert world.function.deliver({"all": True}) == []
    world.policy("# no rules")
    first, *rest = world.function.log.read_text().splitlines(keepends=True)
    assert len(json.loads(first)["resources"].split()) == 2000 and len(first) < 64_000
    world.function.log.write_text("".join(rest))
    result = world.cli("undo", "--since", "1h", "--dry-run")
    assert "lacks the lines of 2000 changes" in result.stderr and "100 to remove" in result.stdout


def test_undo_refuses_under_an_invalid_policy_and_with_a_time_that_is_none(world, web):
    world.policy(BAD)
    world.converge()
    world.policy("tgas: {}")
    before = world.snapshot()
    for since in ("1h", "yesterday", "2026-01-01T10:00:00", "90M", "2999-01-01T00:00:00Z"):
        assert world.cli("undo", "--since", since, "--yes").returncode == 1
    assert world.since(before) == {}


def test_a_rollback_keeps_a_secure_string_and_its_key(world):
    world.policy("tags: {Team: a}")
    world.policy("tags: {Team: b}")
    world.secure.add("/nodetag/policy")
    history = world.aws.services.ssm_GetParameterHistory

    def with_key(request):
        reply = history(request)
        return {**reply, "Parameters": [{**version, "KeyId": "alias/ours"} for version in reply["Parameters"]]}

    world.aws.services.ssm_GetParameterHistory = with_key
    assert world.cli("policy", "rollback", "--yes").returncode == 0
    assert [(r["Type"], r["KeyId"]) for action, r in world.aws.calls if action == "ssm:PutParameter"] == [("SecureString", "alias/ours")]


@pytest.mark.parametrize("is_still_refused", [True, False])
def test_a_tag_that_failed_launches_propagates_again_only_if_ec2_accepts_it(world, is_still_refused):
    world.policy("tags: {Env: qa}")
    web = world.nodegroup("web")
    world.converge()
    since = now()
    if is_still_refused:
        world.refused_pairs.add(("Env", "qa"))
    said = "The tag policy does not allow the specified value for the following tag key: 'Env'."
    world.function.deliver(launch_failed(web, said))
    assert "Env" not in web.asg.propagating
    world.cli("undo", "--since", since, "--yes")
    assert ("Env" in web.asg.propagating) == (not is_still_refused)


def test_a_value_that_instances_had_before_the_asg_propagated_it_is_not_taken_for_inherited(world):
    world.policy("targets: [instances]\ntags: {Team: a}")
    web = world.nodegroup("web")
    world.converge()
    since = now()
    for value in "ba":
        world.policy(f"tags: {{Team: {value}}}")
        world.converge()
    world.policy("tags: {}")
    assert world.cli("undo", "--since", since, "--yes").returncode == 0
    assert "Team" not in web.asg.tags and all(instance.tags["Team"] == "a" for instance in web.instances)


def test_what_is_still_wanted_is_reported_beside_what_is_taken_back(world, web):
    since = now()
    world.policy(BAD)
    world.converge()
    world.policy(GOOD)
    report = world.cli_json("undo", "--since", since, "--yes")
    assert {change["key"] for change in report["changes"]} == {"CostCenter", "Legacy"}
    assert {(finding["code"], finding["key"]) for finding in report["findings"]} == {("still-wanted", "Cluster")}
