"""The Terraform module, applied by OpenTofu."""

import json
import os
import re
import shutil

import pytest
from cloud import ROOT
from cluster import CLUSTER, Nodegroup

from rig.account import REGION

TABLE = 'aws_ssm_parameter.table["teams.csv"]'
POLICY = "aws_ssm_parameter.policy[0]"
STACK = "aws_cloudformation_stack.this"
# As a spreadsheet saves "CSV UTF-8".
TEAMS = "\ufeffGroup,Team\r\nother,web\r\nterraform,Zürich\r\n"
# 8,192 bytes, and far fewer characters.
FULL = "é\r\n" * 2048


@pytest.fixture
def tofu(cloud, tmp_path):
    """Runs a command with these variables."""

    def tofu(command, *options, **variables):
        (tmp_path / "test.tfvars.json").write_text(json.dumps(variables))
        env = {name: os.environ[name] for name in ("TF_CLI_CONFIG_FILE", "TF_DATA_DIR")}
        files = [f"-state={tmp_path}/state", f"-var-file={tmp_path}/test.tfvars.json"]
        return cloud.run("tofu", command, "-no-color", *files, *options, cwd=ROOT / "infra/terraform", env=env)

    return tofu


def is_done_before(output, first, second):
    """Whether OpenTofu had finished with the first resource when it started on the second."""
    finished = re.search(rf"^{re.escape(first)}: \w+ complete", output, re.MULTILINE)
    started = re.search(rf"^{re.escape(second)}: (Creating|Modifying|Destroying)", output, re.MULTILINE)
    assert finished and started, output
    return finished.start() < started.start()


@pytest.fixture(scope="module")
def required(cloud, code, tmp_path_factory):
    """The variables that have no default."""
    cloud.client("s3").create_bucket(Bucket="artifacts", CreateBucketConfiguration={"LocationConstraint": REGION})
    return {"package": shutil.make_archive(tmp_path_factory.mktemp("zip") / "function", "zip", code), "bucket": "artifacts"}


def test_the_module_deploys_a_function_that_follows_its_policy_and_tables(cloud, cluster, tofu, required):
    group = Nodegroup(cluster, "terraform", {})
    group.launch(1)
    variables = {**required, "parameters": {"PolicyPath": "/platform/tags", "EnableAutoMode": True, "EnableStorage": True}}
    policy = "tags: {Name: '{cluster}-{nodegroup}', Team: {table: teams.csv, where: {Group: '{nodegroup}'}}}"
    tables = {"teams.csv": TEAMS}

    created = tofu("apply", "-auto-approve", **variables, policy=policy, tables=tables)
    assert is_done_before(created, TABLE, POLICY) and is_done_before(created, POLICY, STACK)
    assert cloud.client("ssm").get_parameter(Name="/platform/tags/teams.csv")["Parameter"]["Value"] == TEAMS
    assert {"nodetag-instances", "nodetag-storage"} <= {rule["Name"] for rule in cloud.rules()}
    function = json.loads(tofu("output", "-json"))["function_arn"]["value"]
    reply = cloud.client("lambda").invoke(FunctionName=function, Payload=json.dumps({"asg": group.asg}))
    assert "FunctionError" not in reply, reply["Payload"].read()
    assert [(tags.get("Name"), tags.get("Team")) for tags in group.instance_tags().values()] == [(f"{CLUSTER}-terraform", "Zürich")]

    new_table = TABLE.replace("teams", "owners")
    renamed = {**variables, "policy": policy.replace("teams", "owners"), "tables": {"owners.csv": TEAMS}}
    changed = tofu("apply", "-auto-approve", **renamed)
    assert is_done_before(changed, new_table, POLICY) and is_done_before(changed, POLICY, TABLE)

    assert is_done_before(tofu("destroy", "-auto-approve", **renamed), POLICY, new_table)
    assert cloud.client("ssm").get_parameters_by_path(Path="/platform/tags", Recursive=True)["Parameters"] == []


def test_a_table_may_fill_a_parameter_and_be_in_a_folder(tofu, required):
    assert '"/nodetag/teams/ml_1.csv"' in tofu("plan", **required, tables={"teams/ml_1.csv": FULL})


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("teams", TEAMS, "must end in .csv"),
        ("my teams.csv", TEAMS, "may have only"),
        ("/nodetag/teams.csv", TEAMS, "may have only"),
        ("teams.csv", "\ufeff\r\n", "is empty"),
        ("teams.csv", None, "is empty"),
        ("teams.csv", FULL + "x", "over 8,192 bytes"),
        ("teams.csv", "Group,Team\nweb,{{team}}\n", "which SSM refuses"),
    ],
    ids=["ending", "space", "path", "blank", "null", "size", "braces"],
)
def test_a_table_that_cannot_be_stored_is_refused(tofu, required, name, text, message):
    with pytest.raises(RuntimeError, match=message):
        tofu("plan", **required, tables={name: text})
