"""The example workflow's scripts, run by bash as GitHub runs them, with a script in place of gh."""

import os
from contextlib import closing
from pathlib import Path

import pytest
import workflow
import yaml
from cloud import ROOT

from rig.account import ACCOUNT, REGION
from rig.function import environment
from rig.organization import Organization

WORKFLOW = yaml.safe_load((ROOT / "infra/github/nodetag-policy.yml").read_text())
STEPS = [step for job in WORKFLOW["jobs"].values() for step in job["steps"]]
PLAN = "| Team | `$(echo expanded)` |\n"
GH = '[ "$1 $2 $3 $6" = "pr comment 7 --body-file" ] && cp "$7" posted.md'
MEMBER = "444455556666"
MEMBERS = [(MEMBER, REGION), (MEMBER, "eu-west-1")]
# A variable can have several lines.
EVERYWHERE = {"PLACES": f"--org --regions all\r\n--exclude-accounts {ACCOUNT}", "EXTERNAL_ID": "acme"}
POLICY = 'tags:\n  CostCenter: {table: teams.csv, where: {Team: "{nodegroup}"}}\n'
FILES = {"policy.yaml": POLICY, "tables/teams.csv": "Team,CostCenter\nweb,0042\n", "tables/namespaces.csv": "Namespace,team\nshop,old\n"}
STORED = {"/nodetag/policy": POLICY, "/nodetag/teams.csv": FILES["tables/teams.csv"]}


def fake(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


@pytest.fixture
def org():
    with closing(Organization()) as org:
        org.external_id = "acme"
        for place in [*MEMBERS, (ACCOUNT, REGION)]:
            org.place(*place).nodegroup("web", size=1)
        yield org
    assert org.misuses == org.writes() == []


@pytest.fixture
def job(tmp_path, org):
    """Runs a job's scripts, but for the installation, and gives its exit status. Keywords stand for what GitHub fills in."""
    fake(tmp_path, "gh", GH)
    (tmp_path / "tables").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    path = os.pathsep.join([str(tmp_path), str(Path(os.environ["NODETAG"]).parent), os.environ["PATH"]])
    github = {"RUNNER_TEMP": str(tmp_path), "GITHUB_REPOSITORY": "acme/tags", "PULL_REQUEST": "7", "GITHUB_EVENT_NAME": "push"}

    def job(name, **filled):
        job = WORKFLOW["jobs"][name]
        stated = workflow.stated(WORKFLOW["env"] | job["env"])
        return workflow.run(job, tmp_path, {**environment(org), **stated, **github, "PATH": path, **filled})

    return job


def stored(org):
    return {place: account.parameters for place, account in org.places.items() if account.parameters}


def test_the_reader_previews_the_policy_and_its_tables_everywhere(org, job, tmp_path):
    org.roles = {"nodetag-reader"}
    assert job("plan", **EVERYWHERE) == 0
    assert "0042" in (tmp_path / "posted.md").read_text() and org.visited == set(MEMBERS) and stored(org) == {}


def test_a_held_change_fails_the_check(org, job, tmp_path):
    org.place(MEMBER).policy("protect: [CostCenter]", "guard")
    org.place(MEMBER).nodegroups[0].instances[0].tags["CostCenter"] = "1001"
    assert job("plan", **EVERYWHERE) == 2 and "held" in (tmp_path / "posted.md").read_text()


def test_the_operator_pushes_everywhere_and_leaves_the_namespaces_table(org, job):
    org.roles = {"nodetag-operator"}
    newer = "Namespace,team\nshop,new\n"
    org.place(MEMBER).policy(newer, "namespaces.csv")
    assert job("push", **EVERYWHERE) == 0
    assert stored(org) == {MEMBERS[0]: {**STORED, "/nodetag/namespaces.csv": newer}, MEMBERS[1]: STORED}


@pytest.mark.parametrize("event", ["schedule", "workflow_dispatch"])
def test_a_later_run_reaches_a_new_account_within_its_limit(org, job, event):
    org.roles = {"nodetag-operator"}
    assert job("push", **EVERYWHERE, MAX_CHANGES="0") == 0
    org.place("777788889999").nodegroup("web", size=1)
    assert job("push", **EVERYWHERE, GITHUB_EVENT_NAME=event, MAX_CHANGES="2") == 1 and stored(org).keys() == set(MEMBERS)
    assert job("push", **EVERYWHERE, GITHUB_EVENT_NAME=event, MAX_CHANGES="100") == 0
    assert org.place("777788889999").parameters == STORED and org.count()["ssm:PutParameter"] == 4 * len(STORED)


@pytest.mark.parametrize("places, regions", [("", [REGION]), ("--regions all", [REGION, "eu-west-1"])])
def test_one_account_needs_no_role_and_no_table(org, job, tmp_path, places, regions):
    for table in (tmp_path / "tables").iterdir():
        table.unlink()
    (tmp_path / "policy.yaml").write_text("tags: {Team: web}")
    assert job("plan", PLACES=places) == job("push", PLACES=places) == 0
    assert stored(org) == {(ACCOUNT, region): {"/nodetag/policy": "tags: {Team: web}"} for region in regions}


def test_names_and_variables_reach_nodetag_as_they_are(job, tmp_path):
    fake(tmp_path, "nodetag", 'printf "%s\\n" "$@" > given.txt')
    (tmp_path / "tables/a $(echo b).csv").touch()
    assert job("push", PLACES="--accounts *", EXTERNAL_ID="$(echo c) *") == 0
    assert {"tables/a $(echo b).csv", "*", "--external-id=$(echo c) *"} <= set((tmp_path / "given.txt").read_text().splitlines())


@pytest.fixture
def comment(job, tmp_path):
    """Called with what nodetag does, it gives the job's exit status and the comment."""
    fake(tmp_path, "nodetag", 'printf %s "$OUT"; printf %s "$ERR" >&2; exit "$STATUS"')
    return lambda status, out, err: (job("plan", STATUS=str(status), OUT=out, ERR=err), (tmp_path / "posted.md").read_bytes().decode())


@pytest.mark.parametrize("status", [0, 2])
def test_a_plan_is_posted_as_it_is_and_a_finding_then_fails_the_job(comment, status):
    assert comment(status, PLAN, "warning: beware\n") == (status, PLAN)


def test_an_error_is_posted_as_code_and_fails_the_job(comment):
    status, posted = comment(1, "half a plan", "error: ```\n@everyone\r<b>\n")
    assert (status, posted) == (1, "nodetag could not plan this policy:\n\n    error: ```\n    @everyone<b>\n")


def test_a_long_error_fits_a_comment(comment):
    assert len(comment(1, "", "\n" * 100_000)[1]) <= 65_536


def test_no_expression_is_pasted_into_a_script():
    assert [step["run"] for step in STEPS if "${{" in step.get("run", "")] == []
