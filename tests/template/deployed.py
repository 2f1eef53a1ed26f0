"""What the template becomes for given parameters, as ministack's CloudFormation resolves it."""

from __future__ import annotations

import io
import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cloud import CODE_KEY, ROOT, STACK, Cloud, eventually

from rig.account import REGION

CODE_BUCKET_PREFIX = "artifacts"
BUCKET = f"{CODE_BUCKET_PREFIX}-{REGION}"
ALL_KINDS = dict.fromkeys(["EnableSelfManaged", "EnableSpotFleet", "EnableKarpenter", "EnableAutoMode", "EnableStorage"], "true")


@dataclass(frozen=True)
class Deployed:
    outputs: dict[str, str]
    rules: list[Any]
    alarms: list[Any]
    schedule: Any
    function: Any
    mapping: Any
    queue: dict[str, str]
    roles: dict[str, list[Any]]


def upload_placeholder(cloud: Cloud) -> None:
    """These tests never run the function, so any zip will do."""
    package = io.BytesIO()
    with zipfile.ZipFile(package, "w") as archive:
        archive.writestr("bootstrap", "")
    s3 = cloud.client("s3")
    s3.create_bucket(Bucket=BUCKET, CreateBucketConfiguration={"LocationConstraint": s3.meta.region_name})
    s3.put_object(Bucket=BUCKET, Key=CODE_KEY, Body=package.getvalue())


def deploy(cloud: Cloud, form: str, parameters: dict[str, str]) -> Deployed:
    """`form` is `sam` for template.yaml, or `plain` for the template that is generated from it."""
    if form == "plain":
        template = Path(os.environ["PLAIN_TEMPLATE"]).read_text()
        parameters = {"CodeBucketPrefix": CODE_BUCKET_PREFIX, **parameters}
    else:
        template = (ROOT / "template.yaml").read_text().replace("CodeUri: functions/tagger", f"CodeUri: s3://{BUCKET}/{CODE_KEY}")
    with created(cloud, template, parameters):
        return read(cloud)


@contextmanager
def created(cloud: Cloud, template: str, parameters: dict[str, str]) -> Iterator[None]:
    """Deletes the stack afterwards, because its fixed names allow only one at a time."""
    cloudformation = cloud.client("cloudformation")
    stack_id = cloudformation.create_stack(
        StackName=STACK,
        TemplateBody=template,
        Capabilities=["CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"],
        Parameters=[{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()],
    )["StackId"]

    def settled() -> Any:
        (stack,) = cloudformation.describe_stacks(StackName=stack_id)["Stacks"]
        return None if stack["StackStatus"].endswith("IN_PROGRESS") else stack

    try:
        if eventually(settled, "the stack")["StackStatus"] != "CREATE_COMPLETE":
            raise RuntimeError(f"the stack was not created:\n{cloud.log.read_text()[-2000:]}")
        yield
    finally:
        cloudformation.delete_stack(StackName=stack_id)
        eventually(settled, "the stack's deletion")


def read(cloud: Cloud) -> Deployed:
    outputs, functions = cloud.outputs(), cloud.client("lambda")
    (mapping,) = functions.list_event_source_mappings(FunctionName=outputs["FunctionName"])["EventSourceMappings"]
    return Deployed(
        outputs=outputs,
        rules=cloud.rules(),
        alarms=cloud.client("cloudwatch").describe_alarms()["MetricAlarms"],
        schedule=cloud.client("scheduler").get_schedule(Name=cloud.resources("AWS::Scheduler::Schedule")["Sweep"]),
        function=functions.get_function_configuration(FunctionName=outputs["FunctionName"]),
        mapping=mapping,
        queue=cloud.client("sqs").get_queue_attributes(QueueUrl=outputs["QueueUrl"], AttributeNames=["All"])["Attributes"],
        roles={logical: policies(cloud, role) for logical, role in cloud.resources("AWS::IAM::Role").items()},
    )


def policies(cloud: Cloud, role: str) -> list[Any]:
    iam = cloud.client("iam")
    if attached := iam.list_attached_role_policies(RoleName=role)["AttachedPolicies"]:
        raise RuntimeError(f"{role} has managed policies, which these tests cannot see into: {json.dumps(attached)}")
    names = iam.list_role_policies(RoleName=role)["PolicyNames"]
    return [iam.get_role_policy(RoleName=role, PolicyName=name)["PolicyDocument"] for name in names]


def granted(documents: list[Any]) -> set[str]:
    """The actions that some statement allows."""
    allows = [statement for document in documents for statement in document["Statement"] if statement["Effect"] == "Allow"]
    return {action for allow in allows for action in ([allow["Action"]] if isinstance(allow["Action"], str) else allow["Action"])}
