"""The real `sam deploy`, template and binary. Each test has a node group of its own."""

import json
import os
import re
import shutil
import subprocess
from contextlib import closing

import pytest
from cloud import ROOT, eventually
from cluster import CLUSTER, Nodegroup, as_tags
from relay import Relay

from rig.account import MARKER, REGION
from rig.events import sample

WANTED = {"Environment": "prod", "Team": "search"}


def checkout(directory):
    for name in ("template.yaml", "samconfig.toml"):
        shutil.copy(ROOT / name, directory)
    return directory


@pytest.fixture(scope="module")
def deploy(cloud, code, tmp_path_factory):
    """The template is unedited, and the binary is put where it says, in place of a release build by `sam build`."""
    project = checkout(tmp_path_factory.mktemp("project"))
    shutil.copytree(code, project / ".aws-sam/build/functions/tagger")
    shutil.copy(ROOT / "template.yaml", project / ".aws-sam/build")

    def deploy(*parameters):
        overrides = ["--parameter-overrides", *parameters] if parameters else []
        cloud.run(os.environ["SAM"], "deploy", "--no-confirm-changeset", *overrides, cwd=project, env={"SAM_CLI_POLL_DELAY": "0.5"})

    return deploy


@pytest.fixture(scope="module", autouse=True)
def deployed(cloud, deploy):
    cloud.client("ssm").put_parameter(Name="/nodetag/policy", Type="String", Value='inherit: "*"')
    deploy()


@pytest.fixture
def group(cluster, request):
    return Nodegroup(cluster, request.node.name.replace("_", "-")[5:60], {"Team": "search"})


def tagged(group):
    """How many of the ASG, its instances and their volumes have the wanted tags."""
    return sum(
        WANTED.items() <= tags.items() for tags in [group.asg_tags(), *group.instance_tags().values(), *group.volume_tags().values()]
    )


def send(cloud, queue_arn, body):
    sqs = cloud.client("sqs")
    sqs.send_message(QueueUrl=sqs.get_queue_url(QueueName=queue_arn.rpartition(":")[2])["QueueUrl"], MessageBody=body)


def publish(cloud, event):
    """EventBridge takes events from AWS's services alone, so this does its routing: by the deployed patterns and targets."""
    (rule,) = cloud.matching(cloud.rules(), event)
    for target in rule["Targets"]:
        send(cloud, target["Arn"], json.dumps(event))


def messages(cloud, output):
    attributes = cloud.client("sqs").get_queue_attributes(QueueUrl=cloud.outputs()[output], AttributeNames=["All"])["Attributes"]
    return int(attributes["ApproximateNumberOfMessages"]) + int(attributes["ApproximateNumberOfMessagesNotVisible"])


def drain(cloud):
    eventually(lambda: messages(cloud, "QueueUrl") == 0, "the queue to empty")
    assert messages(cloud, "DeadLetterQueueUrl") == 0


def invocations(cloud):
    """How many have ended."""
    events = cloud.client("logs").filter_log_events(logGroupName="/aws/lambda/nodetag", filterPattern="REPORT")["events"]
    return len(events)


def replay(cloud, group):
    reply = cloud.client("lambda").invoke(FunctionName="nodetag", Payload=json.dumps({"cluster": CLUSTER, "nodegroup": group.name}))
    report = json.load(reply["Payload"])
    assert "FunctionError" not in reply, report
    return report


def test_a_checkout_that_is_not_built_is_not_deployed(cloud, tmp_path):
    shutil.copytree(ROOT / "functions", tmp_path / "functions")
    with pytest.raises(RuntimeError, match="Template file not found"):
        cloud.run(os.environ["SAM"], "deploy", "--no-confirm-changeset", cwd=checkout(tmp_path))


def test_a_new_node_groups_event_waits_for_its_first_instances(cloud, group):
    event = sample("eks-create-nodegroup")
    event["detail"]["requestParameters"]["nodegroupName"] = event["detail"]["responseElements"]["nodegroup"]["nodegroupName"] = group.name
    before = invocations(cloud)
    publish(cloud, event)
    eventually(lambda: invocations(cloud) > before, "a first try, while there is no ASG")
    group.launch(2)
    assert tagged(group) == 0
    drain(cloud)
    assert tagged(group) == 5


def test_a_launch_tags_the_whole_asg(cloud, group):
    group.launch(2)
    event = sample("asg-launch-successful")
    event["detail"].update(AutoScalingGroupName=group.asg, EC2InstanceId=min(group.instance_tags()))
    publish(cloud, event)
    drain(cloud)
    assert tagged(group) == 5


def test_the_schedules_message_is_a_sweep(cloud, group):
    group.launch(1)
    target = cloud.client("scheduler").get_schedule(Name=cloud.resources("AWS::Scheduler::Schedule")["Sweep"])["Target"]
    send(cloud, target["Arn"], target["Input"])
    drain(cloud)
    assert tagged(group) == 3


def test_a_manual_replay_returns_the_report(cloud, moto, group):
    group.launch(2)
    report = replay(cloud, group)
    assert tagged(group) == 5
    resources = [group.asg, *group.instance_tags(), *group.volume_tags()]
    assert sorted((change["resource"], change["key"], change["new"], change["status"]) for change in report["changes"]) == sorted(
        (resource, key, value, "applied") for resource in resources for key, value in WANTED.items()
    )
    writes = moto.writes
    assert replay(cloud, group)["changes"] == []
    assert moto.writes == writes


def test_the_command_line_replays_through_the_deployed_function(cloud, group):
    group.launch(1)
    cloud.run(os.environ["NODETAG"], "replay", "--cluster", CLUSTER, "--nodegroup", group.name, cwd=ROOT)
    assert tagged(group) == 3


def test_doctor_reads_the_stack_and_offers_the_templates_target_for_a_lost_one(cloud):
    def doctor():
        return subprocess.run([os.environ["NODETAG"], "doctor"], env=cloud.env, capture_output=True, text=True, timeout=60).stdout

    def good(text):
        return set(re.findall(r"^ok +(dead letters|last sweep|\w+)", text, re.MULTILINE))

    assert good(doctor()) >= {"stack", "rules", "policy", "kinds", "dead letters"}
    events = cloud.client("events")
    (target,) = events.list_targets_by_rule(Rule="nodetag-policy")["Targets"]
    events.remove_targets(Rule="nodetag-policy", Ids=[target["Id"]])
    try:
        assert f"put-targets --rule nodetag-policy --targets Id={target['Id']},Arn={target['Arn']}" in doctor()
    finally:
        events.put_targets(Rule="nodetag-policy", Targets=[target])


def verify(cloud, moto, group, timeout):
    """Gives its exit status and each step. It must leave the node group and the policy as they were."""

    def state():
        parameters = cloud.client("ssm").get_parameters_by_path(Path="/nodetag", Recursive=True)["Parameters"]
        described = group.cluster.eks.describe_nodegroup(clusterName=CLUSTER, nodegroupName=group.name)["nodegroup"]
        return parameters, described["tags"], group.asg_tags(), group.instance_tags(), group.volume_tags()

    group.launch(2)
    replay(cloud, group)
    before = state()
    command = [os.environ["NODETAG"], "verify", "--cluster", CLUSTER, "--nodegroup", group.name, "--yes", "--output", "json"]
    with closing(Relay(cloud, moto, group, lambda event: publish(cloud, event))) as relay:
        done = subprocess.run([*command, "--timeout", timeout], env=relay.env, capture_output=True, text=True, timeout=600)
    print(done.stderr)
    drain(cloud)
    assert state() == before
    return done.returncode, {step["step"]: step for step in json.loads(done.stdout)["steps"]}


def test_verify_passes_through_the_deployed_rules_queue_function_and_log(cloud, moto, group):
    status, steps = verify(cloud, moto, group, "90s")
    assert status == 0 and [step["state"] for step in steps.values()] == ["ok"] * 5


def test_verify_names_a_deployed_rule_that_has_lost_its_target(cloud, moto, group):
    events = cloud.client("events")
    (target,) = events.list_targets_by_rule(Rule="nodetag-asg-calls")["Targets"]
    events.remove_targets(Rule="nodetag-asg-calls", Ids=[target["Id"]])
    try:
        status, steps = verify(cloud, moto, group, "30s")
    finally:
        events.put_targets(Rule="nodetag-asg-calls", Targets=[target])
    assert status == 1 and [name for name, step in steps.items() if step["state"] != "ok"] == ["asg"]
    assert "aws events put-targets --rule nodetag-asg-calls" in steps["asg"]["detail"]


def test_the_custom_resource_gives_the_asgs_name(cloud, group):
    group.launch(1)
    properties = {"ServiceToken": cloud.outputs()["FunctionArn"], "ClusterName": CLUSTER, "NodegroupName": group.name}
    template = {
        "Resources": {"Tags": {"Type": "Custom::NodeTags", "Properties": properties}},
        "Outputs": {"Asg": {"Value": {"Fn::GetAtt": ["Tags", "AutoScalingGroupName"]}}},
    }
    cloudformation, quickly = cloud.client("cloudformation"), {"Delay": 1, "MaxAttempts": 60}
    cloudformation.create_stack(StackName="cluster", TemplateBody=json.dumps(template))
    cloudformation.get_waiter("stack_create_complete").wait(StackName="cluster", WaiterConfig=quickly)
    (output,) = cloudformation.describe_stacks(StackName="cluster")["Stacks"][0]["Outputs"]
    assert output["OutputValue"] == group.asg
    assert tagged(group) == 3

    cloudformation.delete_stack(StackName="cluster")
    cloudformation.get_waiter("stack_delete_complete").wait(StackName="cluster", WaiterConfig=quickly)
    assert tagged(group) == 3


def test_report_only_writes_nothing_until_it_is_turned_off(cloud, moto, deploy, group):
    group.launch(1)
    deploy("ReportOnly=true")
    writes = moto.writes
    report = replay(cloud, group)
    assert report["dry_run"]
    assert {change["status"] for change in report["changes"]} == {"planned"}
    assert moto.writes == writes

    deploy("ReportOnly=false")
    replay(cloud, group)
    assert tagged(group) == 3


@pytest.fixture
def storage(cloud, deploy):
    policy = 'match: {kind: storage}\ninherit: {cluster: [Environment]}\ntags: {Claim: "{namespace}/{claim}"}'
    cloud.client("ssm").put_parameter(Name="/nodetag/storage", Type="String", Value=policy)
    deploy("EnableStorage=true")
    yield
    cloud.client("ssm").delete_parameter(Name="/nodetag/storage")
    deploy("EnableStorage=false")


def test_a_persistent_volume_is_tagged_from_its_event(cloud, cluster, storage):
    from_driver = {
        "CSIVolumeName": "pvc-0a1b",
        "ebs.csi.aws.com/cluster": "true",
        "kubernetes.io/created-for/pvc/namespace": "shop",
        "kubernetes.io/created-for/pvc/name": "data",
        f"kubernetes.io/cluster/{CLUSTER}": "owned",
    }
    specification = {"ResourceType": "volume", "Tags": [{"Key": key, "Value": value} for key, value in from_driver.items()]}
    volume = cluster.ec2.create_volume(AvailabilityZone=f"{REGION}a", Size=10, TagSpecifications=[specification])["VolumeId"]
    event = sample("ebs-create-volume")
    event["resources"] = [re.sub(r"vol-\w+", volume, arn) for arn in event["resources"]]
    publish(cloud, event)
    drain(cloud)
    tags = as_tags(cluster.ec2.describe_volumes(VolumeIds=[volume])["Volumes"][0])
    assert tags.pop(MARKER, None)
    assert tags == {**from_driver, "Environment": "prod", "Claim": "shop/data"}
