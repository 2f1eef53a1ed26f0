"""Undo gives the tags that there would be without the mistake, whatever the function and launches did in between."""

import json
import shlex

import pytest

from rig.account import MARKER
from rig.events import launch_failed, launched
from rig.world import now

REFUSED = "The tag policy does not allow the specified value for the following tag key: 'Env'."


@pytest.fixture
def web(world):
    web = world.nodegroup("web", size=0)
    web.tag_asg({"Owner": "ana"})
    web.launch(2)
    return web


def rewrite_log(world, change):
    lines = world.logs()
    for line in lines:
        if line.get("message") == "change":
            change(line)
    world.function.log.write_text("".join(json.dumps(line) + "\n" for line in lines))


def as_the_last_release(line):
    for field in ("planned_at", "instances_before", "launch_risk"):
        line.pop(field, None)


def push(world, *policies):
    for policy in policies:
        world.policy(policy)
        world.converge()


def undo(world, since):
    report = world.cli_json("undo", "--since", since, "--yes")
    assert world.cli_json("undo", "--since", since, "--yes")["changes"] == [], "a second undo wrote"
    return report


def test_an_applied_delete_is_undone_though_the_function_filled_the_gap_and_a_node_launched(world, web):
    push(world, "defaults: {Owner: nobody}")
    before = world.snapshot()
    report = world.cli_json("apply", "--policy", world.file("remove: Owner"), "--yes")
    world.converge()
    (late,) = web.launch()
    world.converge(launched(web))
    assert late.tags["Owner"] == late.volumes[0].tags["Owner"] == "nobody"
    undone = world.cli_json("undo", world.file(json.dumps(report), "report.json"), "--yes")
    world.converge()
    assert world.since(before) == {} and late.tags["Owner"] == late.volumes[0].tags["Owner"] == "ana"
    assert "changed-since" not in {finding["code"] for finding in undone["findings"]}


def test_an_applied_value_that_the_function_stopped_is_undone_after_the_policy_is_gone(world, web):
    push(world, "tags: {Team: web}")
    report = world.cli_json("apply", "--policy", world.file("tags: {Team: web, Owner: bob}"), "--yes")
    push(world, "tags: {Team: web}", "# no rules")
    world.cli("undo", world.file(json.dumps(report), "report.json"), "--yes")
    assert web.launch_tags()["Owner"] == web.instances[0].tags["Owner"] == "ana"


def test_a_report_does_not_restart_a_value_that_failed_launches_since(world):
    gpu = world.nodegroup("gpu", size=0)
    gpu.tag_asg({"Env": "qa"})
    world.policy("tags: {Env: qa}")
    report = world.cli_json("apply", "--policy", world.file("tags: {Env: qa}\nadopt: true"), "--yes")
    world.refused_pairs.add(("Env", "qa"))
    world.function.deliver(launch_failed(gpu, REFUSED))
    undone = world.cli_json("undo", world.file(json.dumps(report), "report.json"), "--yes")
    assert gpu.launch_failure() is None and "turn propagation on yourself" in undone["findings"][0]["message"]


def test_an_old_log_with_a_repair_in_between_starts_at_its_first_line(world, web):
    since = now()
    push(world, "targets: instances\ntags: {Owner: bob}")
    del web.instances[0].tags["Owner"]
    push(world, "targets: instances\ntags: {Owner: bob}", "targets: instances\ntags: {Owner: ana}", "# no rules")
    rewrite_log(world, as_the_last_release)
    undo(world, since)
    assert web.instances[0].tags["Owner"] == "ana" and MARKER not in web.instances[0].tags


def test_a_warm_instance_that_was_not_read_is_no_late_launch(world, web):
    (warm,) = web.launch(warm=True)
    del warm.tags["Owner"]
    since = now()
    push(world, "targets: asg\nremove: Owner", "# no rules")
    assert [change["type"] for change in undo(world, since)["changes"]] == ["asg"]


def test_a_later_apply_is_still_a_change_since(world, web):
    push(world, "tags: {Team: web}")
    first = world.cli_json("apply", "--policy", world.file("tags: {Owner: bob}"), "--yes")
    world.cli("apply", "--policy", world.file("tags: {Owner: eve}"), "--yes")
    world.converge()
    undone = world.cli_json("undo", world.file(json.dumps(first), "report.json"), "--yes")
    assert undone["changes"] == [] and {finding["code"] for finding in undone["findings"]} == {"changed-since"}


@pytest.mark.parametrize("is_old_log", [False, True])
def test_the_order_of_the_lines_does_not_matter(world, web, is_old_log):
    push(world, "tags: {Team: web}")
    before, since = world.snapshot(), now()
    push(world, "tags: {Team: web, Owner: bob}", "tags: {Team: web, Owner: eve}", "tags: {Team: web}\nprune: true")
    times = [line["timestamp"] for line in world.logs() if line.get("key") == "Owner" and line["message"] == "change"]

    def reverse(line):
        line["timestamp"] = times.pop() if line["key"] == "Owner" else line["timestamp"]
        if is_old_log:
            as_the_last_release(line)

    rewrite_log(world, reverse)
    undo(world, since)
    assert world.since(before) == {}


def test_a_value_that_somebody_set_under_the_bad_policy_is_the_one_that_comes_back(world, web):
    since = now()
    push(world, "targets: instances\ntags: {Owner: bob}")
    web.instances[0].tags["Owner"] = "by hand"
    world.converge()
    push(world, "# no rules")
    undo(world, since)
    assert [instance.tags["Owner"] for instance in web.instances] == ["by hand", "ana"]


def test_a_node_that_launched_while_a_tag_was_deleted_gets_it_and_an_older_one_does_not(world, web):
    older = web.instances[0]
    del older.tags["Owner"]
    since = now()
    push(world, "targets: asg\nremove: Owner")
    (late,) = web.launch()
    push(world, "# no rules")
    undo(world, since)
    assert late.tags.get("Owner") == "ana" and "Owner" not in older.tags


@pytest.mark.parametrize("is_old_log", [False, True])
def test_a_node_that_launched_under_a_bad_adoption_gives_up_the_claim(world, web, is_old_log):
    since = now()
    push(world, "targets: [asg, instances]\ntags: {Owner: ana}\nadopt: true")
    (late,) = web.launch()
    push(world, "# no rules")
    if is_old_log:
        rewrite_log(world, as_the_last_release)
    undo(world, since)
    assert late.tags["Owner"] == web.launch_tags()["Owner"] == "ana" and MARKER not in late.tags


def test_a_large_groups_older_nodes_are_not_taken_for_late_launches(world):
    web = world.nodegroup("web", size=2100)
    web.tag_asg({"Owner": "ana"})
    since = now()
    push(world, "targets: asg\nremove: Owner", "# no rules")
    (late,) = web.launch()
    assert {change["resource"] for change in undo(world, since)["changes"]} == {web.asg.id, late.id}


def test_the_value_comes_back_and_the_policy_has_the_flag(world, web):
    push(world, "tags: {Team: web}")
    since = now()
    push(world, "tags: {Team: bad}", "tags: {Env: prod}")
    undo(world, since)
    assert world.converge() == {} and web.asg.tags["Team"] == "web" and "Team" not in web.asg.propagating


@pytest.mark.parametrize("is_old_log", [False, True])
def test_a_value_that_failed_launches_comes_back_without_its_flag(world, is_old_log):
    gpu = world.nodegroup("gpu", size=0)
    push(world, "tags: {Env: qa}")
    since = now()
    world.refused_pairs.add(("Env", "qa"))
    world.function.deliver(launch_failed(gpu, REFUSED))
    push(world, "tags: {Env: other}", "# no rules")
    if is_old_log:
        rewrite_log(world, as_the_last_release)
    report = undo(world, since)
    assert gpu.asg.tags["Env"] == "qa" and gpu.launch_failure() is None
    assert [finding["code"] for finding in report["findings"]] == ["launch-risk"]


@pytest.mark.parametrize("is_old_log", [False, True])
def test_somebodys_tag_that_only_the_mistake_stopped_propagates_again_on_an_empty_asg(world, is_old_log):
    gpu = world.nodegroup("gpu", size=0)
    gpu.tag_asg({"Owner": "ana"})
    before, since = world.snapshot(), now()
    push(world, "tags: {Owner: ana}\nadopt: true", "tags: {}")
    assert "Owner" not in gpu.asg.propagating
    if is_old_log:
        rewrite_log(world, as_the_last_release)
    undo(world, since)
    assert world.since(before) == {}


def test_the_rollback_that_undo_advises_works_and_is_safe_to_repeat(world, web):
    push(world, "tags: {Team: web}")
    world.policy("tags: {Env: prod}", "teams/ml")
    world.converge()
    before, since = world.snapshot(), now()
    world.policy("tags: {Env: prod, Owner: bob}", "teams/ml")
    world.converge()
    (advice,) = (line for line in world.cli("undo", "--since", since, "--yes").stderr.splitlines() if "policy rollback" in line)
    assert all(advice.strip() in finding["message"] for finding in world.cli_json("undo", "--since", since, "--yes")["findings"])
    for _ in range(2):
        assert world.cli(*shlex.split(advice)[1:], "--yes").returncode == 0
    assert len(world.history["/nodetag/teams/ml"]) == 3
    undo(world, since)
    assert world.since(before) == {}


def test_no_rollback_is_advised_for_a_window_that_starts_under_the_bad_policy_or_without_the_history(world, web):
    push(world, "tags: {Team: web}", "tags: {Team: bad}")
    since = now()
    web.launch()
    push(world, "tags: {Team: web}")
    advised = world.cli("undo", "--since", since, "--dry-run")
    world.aws.fail("ssm:GetParameterHistory", "AccessDeniedException")
    for result in (advised, world.cli("undo", "--since", "1h", "--dry-run")):
        assert result.returncode == 0 and "still-wanted" in result.stdout and "rollback" not in result.stdout + result.stderr


def test_a_rollback_to_before_the_first_version_stores_no_rules(world, web):
    before, since = world.snapshot(), now()
    push(world, "tags: {Owner: bob}")
    printed = world.cli("policy", "rollback", "--before", since, "--yes").stdout.splitlines()[-1]
    assert world.converge() == {} and world.cli(*shlex.split(printed)[1:], "--yes").returncode == 0 and world.since(before) == {}
    assert "has not changed" in world.cli("policy", "rollback", "--before", now(), "--yes").stdout


def test_a_rollback_goes_ahead_when_no_group_can_be_listed_and_a_push_does_not(world, web):
    world.policy("tags: {Team: web}")
    world.policy("tags: {Team: bad}")
    world.aws.fail("autoscaling:DescribeAutoScalingGroups", "AccessDenied", status=403)
    assert world.cli("policy", "push", world.file("tags: {Team: new}"), "--yes").returncode == 1
    result = world.cli("policy", "rollback", "--to", "1", "--yes")
    assert result.returncode == 0 and "warning" in result.stderr and world.parameters["/nodetag/policy"] == "tags: {Team: web}"


def test_a_name_must_exist_but_need_not_have_changes(world, web):
    world.nodegroup("pool", kind="karpenter", size=1)
    report = world.file(json.dumps(world.cli_json("apply", "--policy", world.file("tags: {Team: web}"), "--yes")), "report.json")
    names = (("--asg", "typo"), ("--cluster", "prod", "--nodegroup", "wbe"), ("--cluster", "prod", "--nodegroup", "pool"))
    assert [world.cli("undo", report, *name, "--yes").returncode for name in names] == [1, 1, 0]
