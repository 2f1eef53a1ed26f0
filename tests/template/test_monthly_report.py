"""The monthly report's scripts, run by bash as GitHub runs them, with the real AWS CLI and a bucket in ministack."""

import json
import os
import sys
import tempfile
import uuid
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
import workflow
import yaml
from cloud import ROOT

from rig.account import ACCOUNT, REGION
from rig.function import environment
from rig.organization import Organization

WORKFLOW = yaml.safe_load((ROOT / "infra/github/nodetag-report.yml").read_text())
JOB = WORKFLOW["jobs"]["report"]
SCRIPTS = workflow.scripts(JOB)
MEMBER = "444455556666"
EVERYWHERE = {"PLACES": f"--org --regions all\r\n--exclude-accounts {ACCOUNT}", "EXTERNAL_ID": "acme"}


@pytest.fixture
def org():
    with closing(Organization()) as org:
        org.external_id = "acme"
        for account in (ACCOUNT, MEMBER):
            tags = {"Team": "web", "Cost centre": "0042"}
            org.place(account).nodegroup("web", size=4, template_tags=tags, template_volume_tags=tags)
            org.place(account).policy("require: [Team]")
        yield org
    assert org.misuses == org.writes() == []


class Bucket:
    def __init__(self, s3):
        self.s3, self.name = s3, f"reports-{uuid.uuid4()}"
        s3.create_bucket(Bucket=self.name, CreateBucketConfiguration={"LocationConstraint": REGION})

    def names(self):
        return {item["Key"].removeprefix("tags/") for item in self.s3.list_objects_v2(Bucket=self.name).get("Contents", [])}

    def get(self, name):
        return self.s3.get_object(Bucket=self.name, Key=f"tags/{name}")

    def __getitem__(self, name):
        return self.get(name)["Body"].read().decode()

    def __setitem__(self, name, text):
        self.s3.put_object(Bucket=self.name, Key=f"tags/{name}", Body=text.encode())


@pytest.fixture
def bucket(cloud):
    return Bucket(cloud.client("s3"))


@pytest.fixture
def report(tmp_path, org, cloud, bucket):
    """Runs the job on a new runner, and gives its exit status. Keywords stand for what GitHub fills in."""
    path = os.pathsep.join([str(Path(os.environ["NODETAG"]).parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    own = {"PATH": path, "HOME": str(tmp_path), "AWS_ENDPOINT_URL_S3": cloud.url, "REPORTS": f"s3://{bucket.name}/tags"}

    def report(**filled):
        env = {**environment(org), **workflow.stated(WORKFLOW["env"]), **own, **filled}
        return workflow.run(JOB, tempfile.mkdtemp(dir=tmp_path), env)

    return report


def month():
    return f"{datetime.now(UTC):%Y-%m}"


def test_the_first_report_is_kept_and_published(report, bucket):
    assert report(BY="Team , Cost centre,") == 0
    assert bucket.names() == {f"{month()}.json", f"{month()}.html", "index.html"}
    assert {row["value"] for row in json.loads(bucket[f"{month()}.json"])["values"]} == {"web", "0042"}
    page = bucket["index.html"]
    assert "By Cost centre" in page and "Compared with" not in page and page == bucket[f"{month()}.html"]
    assert bucket.get("index.html")["ContentType"] == "text/html"


def test_a_later_one_compares_with_the_last_earlier_month_and_is_published_although_it_fails(org, report, bucket, capfd):
    assert report(**EVERYWHERE) == 0
    for earlier in ("2025-09", "2025-10"):
        bucket[f"{earlier}.json"] = json.dumps({**json.loads(bucket[f"{month()}.json"]), "time": f"{earlier}-01T08:23:00Z"})
    del org.place(MEMBER).nodegroups[0].instances[0].tags["Team"]
    assert report(**EVERYWHERE) == 1
    page = bucket["index.html"]
    assert "1 October 2025" in page and "down 25 points, from 100%" in page and MEMBER in page
    assert "nodetag: note: Team is on 6 of 8 vCPU" in capfd.readouterr().out
    assert report(**EVERYWHERE, FAIL_UNDER="75") == 0 and "1 October 2025" in bucket["index.html"]


def test_incomplete_figures_are_neither_kept_nor_published(org, report, bucket, capfd):
    org.without_role.add(MEMBER)
    assert report(PLACES="--org") == 1 and bucket.names() == set()
    assert f"nodetag: error: account {MEMBER}" in capfd.readouterr().out


def test_a_damaged_earlier_report_stops_it(report, bucket):
    bucket["2025-10.json"] = "{"
    assert report() == 1 and bucket.names() == {"2025-10.json"}


@pytest.mark.parametrize("reports", ["s3://no-such-bucket/tags", ""])
def test_a_bucket_that_cannot_be_read_is_not_taken_for_an_empty_one(org, report, reports):
    assert report(REPORTS=reports) != 0 and org.calls == []


def test_no_expression_is_pasted_into_a_script():
    assert SCRIPTS and [script for script in SCRIPTS if "${{" in script] == []
