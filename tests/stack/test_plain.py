"""A release's way in: the code bucket, the zip in it, and the plain template with the policy as a parameter."""

import json
import os
import shutil
from pathlib import Path

from cloud import CODE_KEY, ROOT, STACK, eventually
from cluster import CLUSTER, Nodegroup

from rig.account import REGION
from rig.events import sample


def create(cloud, name, template, **parameters):
    cloudformation = cloud.client("cloudformation")
    cloudformation.create_stack(
        StackName=name,
        TemplateBody=Path(template).read_text(),
        Capabilities=["CAPABILITY_IAM"],
        Parameters=[{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()],
    )
    cloudformation.get_waiter("stack_create_complete").wait(StackName=name, WaiterConfig={"Delay": 1, "MaxAttempts": 120})


def test_the_plain_template_tags_by_the_organizations_policy(cloud, cluster, code, tmp_path):
    create(cloud, "nodetag-code", ROOT / "infra/stackset/code-bucket.yaml", CodeBucketPrefix="acme", OrganizationId="o-a1b2c3d4e5")
    package = Path(shutil.make_archive(tmp_path / "function", "zip", code))
    cloud.client("s3").put_object(Bucket=f"acme-{REGION}", Key=CODE_KEY, Body=package.read_bytes())
    policy = "tags:\n  Name: '{cluster}-{nodegroup}'\n"
    create(cloud, STACK, os.environ["PLAIN_TEMPLATE"], CodeBucketPrefix="acme", OrganizationPolicy=policy)

    group = Nodegroup(cluster, "plain", {})
    group.launch(1)
    event = sample("asg-launch-successful")
    event["detail"].update(AutoScalingGroupName=group.asg, EC2InstanceId=min(group.instance_tags()))
    assert [rule["Name"] for rule in cloud.matching(cloud.rules(), event)] == ["nodetag-launches"]
    cloud.client("sqs").send_message(QueueUrl=cloud.outputs()["QueueUrl"], MessageBody=json.dumps(event))
    names = eventually(lambda: [tags["Name"] for tags in group.instance_tags().values() if "Name" in tags], "the instance's name")
    assert names == [f"{CLUSTER}-plain"]
