"""Nothing says that all is well when it is not."""

import pytest

from rig.events import sweep

FORMATS = ("text", "json", "csv", "markdown")


def found(world, code, *arguments):
    return [finding for finding in world.cli_json("plan", *arguments)["findings"] if finding["code"] == code]


def test_coverage_counts_the_nodes_of_a_plain_asg_in_the_selected_cluster_only(world):
    world.nodegroup("joined", kind="other", size=3, template_tags={"aws:eks:cluster-name": "prod", "Team": "web"})
    world.nodegroup("elsewhere", kind="other", template_tags={"kubernetes.io/cluster/dev": "owned"})
    for kind in ("managed", "karpenter", "auto-mode", "spot-fleet"):
        world.nodegroup(kind, kind=kind, size=1, template_tags={"aws:eks:cluster-name": "prod"})
    rows = world.cli_json("coverage", "--key", "Team", "--cluster", "prod")["rows"]
    others = [(row["cluster"], row["nodegroup"], row["type"], row["tagged"], row["gaps"]) for row in rows if row["kind"] == "other"]
    assert others == [("prod", None, "instance", 3, {}), ("prod", None, "volume", 0, {"no-group": 3})]
    assert "no-group" in world.cli("coverage", "--key", "Team").stdout


def test_nodes_are_not_taken_for_other_nodes_when_their_groups_cannot_be_listed(world):
    world.nodegroup("web")
    world.aws.fail("autoscaling:DescribeAutoScalingGroups", "AccessDenied", status=403)
    result = world.cli("coverage", "--key", "Team", "--output", "csv")
    assert result.returncode == 1 and "no-group" not in result.stdout


@pytest.mark.parametrize(("flags", "status"), [(["--fail-on", "changes"], 0), (["--fail-on", "no-policy", "--cluster", "prdo"], 1)])
def test_without_a_policy_a_gate_gives_one_status_in_every_format(world, flags, status):
    world.nodegroup("web")
    assert {world.cli("plan", *flags, "--output", form).returncode for form in FORMATS} == {status}
    world.aws.fail("autoscaling:DescribeAutoScalingGroups", "AccessDenied", status=403)
    assert {world.cli("plan", "--fail-on", "no-policy", "--output", form).returncode for form in FORMATS} == {2}


def test_fail_under_needs_a_key_only_where_there_is_something_to_count(world):
    world.policy("autoscaler: true")
    assert world.cli("coverage", "--fail-under", "1").returncode == 0
    world.claim("shop", "data")
    assert {world.cli("coverage", "--fail-under", "1", "--output", form).returncode for form in (*FORMATS, "html")} == {1}


def test_a_forbidden_tag_of_ours_alarms_only_where_it_propagates(world):
    web = world.nodegroup("web")
    world.policy("tags: {Env: qa}\nrules: [{targets: asg, tags: {Tier: old}}, {targets: volumes, tags: {Backup: never}}]")
    world.converge()
    world.tag_policy = {key.lower(): {"tag_key": key, "tag_value": [], "enforced_for": ["ec2:*"]} for key in ("Env", "Tier", "Backup")}
    assert {finding["key"] for finding in found(world, "non-compliant")} == {"Env", "Tier", "Backup"}
    world.policy("tags: {Team: web}")
    about_env = [finding for finding in world.cli_json("plan")["findings"] if finding["key"] == "Env"]
    assert [finding["code"] for finding in about_env if web.asg.id in finding["resources"]] == ["stale", "tag-policy"]
    world.policy("match: {cluster: dev}\ntags: {Team: web}")
    assert [{finding["key"] for finding in found(world, code)} for code in ("tag-policy", "non-compliant")] == [{"Env"}, {"Tier"}]
    world.function.deliver(sweep())
    assert world.metric("Failed") > 0
    world.tag_policy = None  # A case must end with every group able to launch.


def test_a_key_that_the_organization_requires_is_missed_only_on_its_types_in_matched_groups(world):
    world.tag_policy = {"owner": {"tag_key": "Owner", "report_required_tag_for": ["ec2:volume"]}}
    web = world.nodegroup("web", template_volume_tags={"owner": "ana"})
    world.nodegroup("api")
    world.policy("match: {nodegroup: web}\ntags: {Team: web}")
    (finding,) = found(world, "non-compliant")
    assert finding["resources"] == [volume.id for volume in web.volumes] and "`owner`" in finding["message"]
    world.policy("match: {nodegroup: web}\ndefaults: {Owner: nobody}")
    assert found(world, "non-compliant") == []


def test_a_missing_key_points_to_the_same_key_in_other_capitals(world):
    world.nodegroup("web", size=1, tags={"costcenter": "1"}, labels={"Team": "web"})
    world.policy("inherit: [CostCenter]\nrequire: CostCenter\ntags: {Team: '{label:team}'}")
    assert "the node group has `costcenter`" in found(world, "required")[0]["message"]
    assert "`Team`" in found(world, "missing-value")[0]["message"]
    unmatched = found(world, "unmatched", "--policy", world.file("match: {labels: {team: web}}\ntags: {A: a}"))
    assert "only `Team`" in unmatched[0]["message"]


def test_findings_with_one_code_and_key_keep_their_own_remedies_and_stay_few(world):
    web = world.nodegroup("web", size=40)
    for n, instance in enumerate(web.instances[1:]):
        instance.tags["Env"] = f"wrong{n}"
    world.policy("targets: instances\nrequire: {Env: [prod]}")
    findings = found(world, "required")
    (missing,) = (finding for finding in findings if "nothing supplies" in finding["message"])
    assert missing["resources"] == [web.instances[0].id] and len(findings) <= 6
    assert sum(len(finding["resources"]) for finding in findings) == 40


def test_a_preview_warns_only_of_stored_parameters_that_it_lacks_and_can_read(world):
    world.nodegroup("web")
    world.policy("tags: {Team: old}")
    coverage = ("coverage", "--policy", world.file("tags: {Team: web}"))
    assert world.cli(*coverage).stderr == ""
    world.policy("tags: {Project: llm}\n", "teams/ml")
    assert "/nodetag/teams/ml" in world.cli(*coverage).stderr
    assert world.cli(*coverage, "--policy", world.file("tags: {Project: llm}\r\n", "ml.yaml")).stderr == ""
    world.aws.fail("ssm:GetParametersByPath", "AccessDeniedException")
    result = world.cli(*coverage)
    assert (result.returncode, result.stderr) == (0, "")


def test_with_no_policy_coverage_advises_no_wildcard_for_storage(world):
    world.clusters["prod"] = {"Backup": "daily"}
    world.claim("shop", "data")
    gaps = world.cli("coverage").stdout.partition("Largest gaps")[2]
    assert "pending" in gaps and "backups" in gaps and '"*"' not in gaps
