"""The IAM policy that the manual gives a team, judged by iam-simulate."""

import json

import pytest
from deployed import granted
from pages import page

from rig.account import ACCOUNT, REGION

TEAM = f"arn:aws:iam::{ACCOUNT}:role/ml"
POLICY = json.loads(next(page("docs/reference/security.md").blocks("json")).text)
KEY = f"arn:aws:kms:{REGION}:{ACCOUNT}:key/0ac1d2e3-4f50-6a7b-8c9d-0e1f2a3b4c5d"


def parameter(name):
    return f"arn:aws:ssm:{REGION}:{ACCOUNT}:parameter/nodetag{name}"


@pytest.mark.parametrize("action", ["ssm:PutParameter", "ssm:GetParameterHistory"])
def test_it_can_push_and_roll_back_its_own_parameter(iam, action):
    assert iam.allows(TEAM, action, parameter("/teams/ml"), policies=[POLICY])


@pytest.mark.parametrize(
    "name", ["", "/policy", "/guard", "/teams.csv", "/teams/payments", "/teams/ml2", "/teams/ml/more", "/teams/ml.csv"]
)
@pytest.mark.parametrize("action", ["ssm:PutParameter", "ssm:DeleteParameter", "ssm:DeleteParameters"])
def test_it_cannot_write_another_parameter(iam, action, name):
    assert not iam.allows(TEAM, action, parameter(name), policies=[POLICY])


def test_it_can_read_all_that_a_push_plans_with(iam, stack):
    functions = granted(stack(ReportOnly="true", EnableStorage="true").roles["FunctionRole"])
    reads = {action for action in functions if not action.startswith(("logs:", "sqs:"))}
    assert granted([POLICY]) == reads | {"ssm:PutParameter", "ssm:GetParameterHistory"}
    for name in ("", "/teams"):
        assert iam.allows(TEAM, "ssm:GetParametersByPath", parameter(name), policies=[POLICY])


@pytest.mark.parametrize("action", ["kms:Encrypt", "kms:GenerateDataKey"])
@pytest.mark.parametrize("name, is_denied", [("/teams/ml", True), ("-other/password", False)])
def test_it_is_denied_a_secure_string_only_in_the_policy(iam, action, name, is_denied):
    context = {"kms:EncryptionContext:PARAMETER_ARN": parameter(name)}
    assert (iam.decide(TEAM, action, KEY, context, [POLICY]) == "ExplicitlyDenied") == is_denied
