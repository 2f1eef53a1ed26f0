"""Spellings and `{tag:KEY}` beside refusals, launches, `adopt`, `apply` and `undo`."""

import pytest

from rig.account import MARKER
from rig.events import launched
from rig.world import everywhere, merged, now, numbered, on, on_asg

SPELLINGS = "spellings: {CostCenter: [cost-center], Environment: {values: {production: [prd]}}}\n"
RENAME = SPELLINGS + "remove: [cost-center]\n"
RENAMED = {"cost-center": None, "CostCenter": "0042"}


def tagged_at_launch(world, tags, size=2):
    group = world.nodegroup("web", size=0)
    group.tag_asg(tags)
    group.launch(size)
    return group


def test_a_refused_right_key_leaves_the_asg_launching_with_the_old_one(world):
    web = tagged_at_launch(world, {"cost-center": "0042"})
    world.refused_pairs.add(("CostCenter", "0042"))
    world.policy(RENAME)
    before = world.snapshot()
    world.function.deliver({"all": True})
    assert world.since(before) == on_asg(web, {"CostCenter": "0042"}, propagate=False) and web.launch_failure() is None
    assert {line["key"] for line in world.told("not-renamed")} == {"cost-center"}
    world.refused_pairs.clear()
    assert world.converge() == merged(on_asg(web, RENAMED), on(web.instances, RENAMED))


@pytest.mark.parametrize("size", [0, 2])
def test_a_propagating_value_is_respelt_only_once_an_instance_accepts_it(world, size):
    web = tagged_at_launch(world, {"Environment": "PRD"}, size)
    world.refused_pairs.add(("Environment", "production"))
    world.policy(SPELLINGS)
    before = world.snapshot()
    world.function.deliver({"all": True})
    assert world.since(before) == {} and world.told("launch-risk")
    world.refused_pairs.clear()
    web.launch()
    right = {"Environment": "production"}
    assert world.converge(launched(web)) == merged(on_asg(web, right), on(web.instances, right))
    assert MARKER not in web.asg.tags


@pytest.mark.parametrize("adopt", ["false", "true"])
@pytest.mark.parametrize("tags", [{"cost-center": "0042", "Environment": "PRD"}, {"CostCenter": "0042", "Environment": "production"}])
def test_an_asg_stays_the_source_of_what_is_inherited_from_it(world, tags, adopt):
    web = tagged_at_launch(world, tags)
    world.policy(RENAME + f"inherit: {{asg: [CostCenter, Environment]}}\nprune: true\nadopt: {adopt}")
    world.converge()
    assert MARKER not in web.asg.tags
    for held in (web.launch_tags(), *(node.tags for node in web.instances + web.volumes)):
        assert (held["CostCenter"], held["Environment"], held.get("cost-center")) == ("0042", "production", None)


def test_a_rename_does_not_undo_a_self_managed_groups_match(world):
    group = world.nodegroup("workers", kind="self-managed", size=0)
    group.tag_asg({"cost-center": "0042"})
    group.launch()
    world.policy(RENAME + "match: {kind: self-managed, tags: {CostCenter: '0042'}}\ntags: {Team: web}")
    assert world.converge() == merged(everywhere(group, {"Team": "web"}), on_asg(group, RENAMED), on(group.instances, RENAMED))
    assert world.findings("unmatched") == set()


def test_one_free_slot_is_enough_for_two_renames(world):
    tags = {"cost-center": "0042", "squad": "web"} | numbered("k", 47)
    (volume,) = world.nodegroup("default", kind="karpenter", size=1).volumes
    volume.tags = dict(tags)
    world.policy("match: {kind: karpenter}\nspellings: {CostCenter: cost-center, Team: squad}\nremove: [cost-center, squad]")
    assert world.converge() == on([volume], RENAMED | {"squad": None, "Team": "web"})


def test_a_rename_is_applied_shown_and_undone_from_its_report(world):
    web = tagged_at_launch(world, {"cost-center": "0042"})
    before = world.snapshot()
    applied = world.cli("apply", "--policy", world.file(RENAME), "--yes")
    assert "[was cost-center]" in applied.stdout and world.since(before) == merged(on_asg(web, RENAMED), on(web.instances, RENAMED))
    (late,) = web.launch()
    assert world.cli("undo", applied.stdout.split()[-1], "--yes").returncode == 0
    assert world.since(before) == {} and (late.tags.get("cost-center"), late.tags.get("CostCenter")) == ("0042", None)


@pytest.mark.parametrize("source", ["log", "report"])
@pytest.mark.parametrize("obstacle", ["denied", "refused", "tag policy", "full", "--key"])
def test_undo_keeps_the_right_key_if_the_old_one_cannot_return(world, obstacle, source):
    web = tagged_at_launch(world, {"cost-center": "0042"})
    if source == "log":
        undo = ["--since", now()]
        world.policy(RENAME)
        world.converge()
        world.policy("# no rules")
    else:
        undo = [world.cli("apply", "--policy", world.file(RENAME), "--yes").stdout.split()[-1]]
    web.launch()
    if obstacle == "denied":
        world.guarded_keys.add(("ec2:CreateTags", "cost-center"))
    elif obstacle == "refused":
        world.refused_pairs.add(("cost-center", "0042"))
    elif obstacle == "tag policy":
        world.tag_policy = {"cost-center": {"tag_value": [], "enforced_for": ["ec2:*"]}}
    elif obstacle == "full":
        for resource in (web.asg, *web.instances):
            resource.tags |= numbered("k", 50 - sum(not key.startswith("aws:") for key in resource.tags))
    else:
        undo += ["--key", "CostCenter"]
    assert "not-renamed" in world.cli("undo", *undo, "--yes").stdout
    assert {held.get("CostCenter") for held in (web.launch_tags(), *(node.tags for node in web.instances))} == {"0042"}


def test_a_remove_renames_wherever_it_applies(world):
    (node,) = world.nodegroup("default", kind="karpenter", size=1, template_tags={"cost-center": "0042"}).instances
    world.policy(SPELLINGS)
    world.policy("match: {kind: karpenter}\nremove: [cost-center]", "pools")
    assert world.converge() == on([node], RENAMED)


def test_a_respelt_asg_tag_does_not_overrule_the_launch_template(world):
    web = world.nodegroup("web", size=0, template_tags={"CostCenter": "1001"})
    web.tag_asg({"cost-center": "0042"})
    world.policy(SPELLINGS)
    assert world.converge() == on_asg(web, {"CostCenter": "0042"}, propagate=False)


def test_a_remove_that_was_meant_as_a_rename_can_be_mended(world):
    web = tagged_at_launch(world, {"cost-center": "0042"})
    before, since = world.snapshot(), now()
    for policy in ("remove: [cost-center]", RENAME):
        world.policy(policy)
        world.converge()
    assert world.cli("undo", "--since", since, "--yes").returncode == 0
    world.converge()
    assert world.since(before) == merged(on_asg(web, RENAMED), on(web.instances, RENAMED))


def test_a_default_with_no_value_still_passes_the_asgs_tag_down(world):
    web = world.nodegroup("web")
    web.tag_asg({"cost-center": "0042"})
    world.policy(SPELLINGS + "defaults: {CostCenter: '{cluster_tag:CostCenter}'}")
    assert world.converge() == everywhere(web, {"CostCenter": "0042"}) and world.findings("missing-value") == set()


@pytest.mark.parametrize("refusal", ["tag policy", "unreadable tag policy", "control policy"])
def test_a_key_reads_the_value_that_stays(world, refusal):
    web = world.nodegroup("web", tags={"Team": "web"})
    world.policy("inherit: [Team]\ntags: {Budget: '{tag:Team}-2026'}")
    assert world.converge() == everywhere(web, {"Team": "web", "Budget": "web-2026"})
    web.tags["Team"] = "ml"
    if refusal == "tag policy":
        world.tag_policy = {"team": {"tag_key": "Team", "tag_value": ["web"], "enforced_for": ["ec2:*"]}}
    elif refusal == "control policy":
        world.guarded_keys.add(("ec2:CreateTags", "Team"))
    else:
        world.refused_pairs.add(("Team", "ml"))
    before = world.snapshot()
    world.function.deliver({"all": True})
    assert world.since(before) == {} and world.metric("Failed") > 0


def test_explain_names_the_spelling_and_coverage_counts_what_is_there(world):
    (node,) = world.nodegroup("web", size=1, template_tags={"cost-center": "0042"}).instances
    world.clusters["prod"] = {"environment": "PRD"}
    world.policy(SPELLINGS + "inherit: [Environment]")
    tags = {tag["key"]: tag for tag in world.cli_json("explain", node.id)["tags"]}
    assert tags["CostCenter"]["spelling"] == {"key": "cost-center", "value": "0042"}
    assert "`environment=PRD`" in tags["Environment"]["reason"] and "spelling of `CostCenter`" in tags["cost-center"]["reason"]
    totals = world.cli_json("coverage", "--key", "CostCenter")["totals"]
    assert [(total["tagged"], total["after"]) for total in totals if total["type"] == "instance"] == [(0, 1)]
