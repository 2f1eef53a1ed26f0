"""The function's role, judged by iam-simulate against the calls that the binary made in the black-box cases."""

import os
from pathlib import Path

import pytest
from deployed import ALL_KINDS, granted

from rig.account import ACCOUNT, MARKER, REGION


def arn(service, resource):
    return f"arn:aws:{service}:{REGION}:{ACCOUNT}:{resource}"


def asg(name):
    return arn("autoscaling", f"autoScalingGroup:7d1f0c52-3b6e-4a90-b1c4-5e8f9a0b1c2d:autoScalingGroupName/{name}")


ASG, INSTANCE = asg("workers"), arn("ec2", "instance/i-0a1b")
VOLUME, INTERFACE = arn("ec2", "volume/vol-0a1b"), arn("ec2", "network-interface/eni-0a1b")
QUEUE, KEY = arn("sqs", "nodetag"), arn("kms", "key/da6d6fe2-138f-5f35-99a3-01d9b2aa6e5c")
MANAGED = {"eks:cluster-name": "demo", "eks:nodegroup-name": "workers"}
AUTO_MODE = {"eks:eks-cluster-name": "demo", "eks:kubernetes-node-pool-name": "general-purpose"}
SNAPSHOT, OF_THE_DRIVER = f"arn:aws:ec2:{REGION}::snapshot/snap-0a1b", {"CSIVolumeSnapshotName": "snapshot-0a1b"}
STORAGE = [
    (VOLUME, {"ebs.csi.aws.com/cluster": "true"}),
    (VOLUME, {"CSIVolumeName": "pvc-0a1b"}),
    (VOLUME, {"kubernetes.io/created-for/pvc/name": "data"}),
    (SNAPSHOT, OF_THE_DRIVER),
]

WRITES = {"autoscaling": ["autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags"], "ec2": ["ec2:CreateTags", "ec2:DeleteTags"]}
ANY_WRITE = {*WRITES["autoscaling"], *WRITES["ec2"]}
FOR_LAMBDA = {"logs:CreateLogStream", "logs:PutLogEvents", "sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"}
FOR_STORAGE = {"ec2:DescribeSnapshots"}
# What an action, or else its service, is called on. The other describes take no resource.
RESOURCES = {
    "eks:DescribeCluster": arn("eks", "cluster/demo"),
    "eks:DescribeNodegroup": arn("eks", "nodegroup/demo/workers/0ac1d2e3"),
    "logs": arn("logs", "log-group:/aws/lambda/nodetag:log-stream:stream"),
    "organizations": f"arn:aws:organizations::{ACCOUNT}:account/o-a1b2c3d4e5/{ACCOUNT}",
    "sqs": QUEUE,
    "ssm": arn("ssm", "parameter/nodetag"),
}


@pytest.fixture(scope="module")
def called():
    """The IAM actions behind the function's calls. SQS's batch calls have none of their own."""
    calls = set(Path(os.environ["CALLS_LOG"]).read_text().split())
    assert calls, "CALLS_LOG is empty: `make test-cases` fills it"
    return {call.removesuffix("Batch") if call.startswith("sqs:") else call for call in calls}


class Role:
    def __init__(self, deployed, iam):
        self.arn, self.policies, self.iam = deployed.function["Role"], deployed.roles["FunctionRole"], iam

    def may(self, action, resource=None, context=None):
        resource = resource or RESOURCES.get(action) or RESOURCES.get(action.partition(":")[0], "*")
        return self.iam.allows(self.arn, action, resource, context, self.policies)

    def may_write(self, resource, tags, keys=("Team", MARKER)):
        """Whether it may add and delete those keys on a resource with those tags. It must be both or neither."""
        context = {"aws:TagKeys": keys, **{f"aws:ResourceTag/{key}": value for key, value in tags.items()}}
        (answer,) = {self.may(action, resource, context) for action in WRITES[resource.split(":")[2]]}
        return answer

    def granted(self):
        return granted(self.policies)


@pytest.fixture
def role(stack, iam):
    return lambda **parameters: Role(stack(**parameters), iam)


@pytest.mark.parametrize("report_only", ["false", "true"])
@pytest.mark.parametrize("storage, denied", [("false", FOR_STORAGE), ("true", set())])
def test_every_call_that_writes_no_tag_is_allowed(role, called, report_only, storage, denied):
    deployed = role(ReportOnly=report_only, EnableStorage=storage)
    assert {action for action in (called | FOR_LAMBDA) - ANY_WRITE if not deployed.may(action)} == denied


@pytest.mark.parametrize("resource, tags", [(ASG, MANAGED), (INSTANCE, MANAGED), (VOLUME, {}), (INTERFACE, {})])
def test_a_managed_node_group_may_be_tagged(role, resource, tags):
    assert role().may_write(resource, tags)


@pytest.mark.parametrize("parameters", [{}, ALL_KINDS])
def test_nothing_is_granted_that_is_never_needed(role, called, parameters):
    assert role(**parameters).granted() - called - FOR_LAMBDA == set()


@pytest.mark.parametrize("parameters", [{}, {"ReportOnly": "true"}])
def test_the_tag_policy_is_all_that_it_may_ask_of_the_organization(role, parameters):
    assert role(**parameters).may("organizations:DescribeEffectivePolicy")
    assert [action for action in role(**parameters).granted() if action.startswith("organizations:")] == [
        "organizations:DescribeEffectivePolicy"
    ]


def test_report_only_cannot_tag(role):
    report_only = role(ReportOnly="true", **ALL_KINDS)
    assert not report_only.granted() & ANY_WRITE
    assert not any(report_only.may_write(resource, MANAGED) for resource in (ASG, INSTANCE, VOLUME, INTERFACE))
    assert not any(report_only.may_write(resource, tags) for resource, tags in [*STORAGE, (INSTANCE, AUTO_MODE)])


@pytest.mark.parametrize(
    "needs, resource, tags",
    [
        ("EnableSelfManaged", ASG, {"kubernetes.io/cluster/demo": "owned"}),
        ("EnableSelfManaged", INSTANCE, {"aws:autoscaling:groupName": "workers"}),
        ("EnableSpotFleet", INSTANCE, {"aws:ec2spot:fleet-request-id": "sfr-0a1b"}),
        ("EnableKarpenter", INSTANCE, {"karpenter.sh/nodepool": "default"}),
        ("EnableAutoMode", INSTANCE, AUTO_MODE),
        *(("EnableStorage", resource, tags) for resource, tags in STORAGE),
    ],
)
def test_another_kind_needs_its_own_switch(role, needs, resource, tags):
    assert not role().may_write(resource, tags)
    assert [switch for switch in ALL_KINDS if role(**{switch: "true"}).may_write(resource, tags)] == [needs]


@pytest.mark.parametrize("name, allowed", [("nodes-a", True), ("database", False)])
def test_self_managed_can_be_narrowed_by_name(role, name, allowed):
    narrowed = role(EnableSelfManaged="true", SelfManagedAsgPattern="nodes-*")
    assert narrowed.may_write(asg(name), {}) == allowed
    assert narrowed.may_write(INSTANCE, {"aws:autoscaling:groupName": name}) == allowed


@pytest.mark.parametrize(
    "resource, tags",
    [
        (INSTANCE, {"Name": "database"}),
        (arn("ec2", "security-group/sg-0a1b"), MANAGED),
        (INSTANCE.replace(REGION, "eu-west-1"), MANAGED),
        (INSTANCE, {"eks:eks-cluster-name": "demo"}),
        (SNAPSHOT, {}),
        (SNAPSHOT, {"CSIVolumeName": "pvc-0a1b", "ebs.csi.aws.com/cluster": "true", "Plan": "daily"}),
        (SNAPSHOT.replace(REGION, "eu-west-1"), OF_THE_DRIVER),
    ],
)
def test_a_foreign_resource_is_denied_whatever_is_enabled(role, resource, tags):
    assert not role(**ALL_KINDS).may_write(resource, tags)


@pytest.mark.parametrize(
    "key",
    [
        "aws:autoscaling:groupName",
        "eks:nodegroup-name",
        "kubernetes.io/cluster/demo",
        "KubernetesCluster",
        "karpenter.sh/nodepool",
        "karpenter.k8s.aws/ec2nodeclass",
        "ebs.csi.aws.com/cluster",
        "CSIVolumeName",
        "kubernetes.io/created-for/pvc/name",
        "node.k8s.amazonaws.com/instance_id",
        "cluster.k8s.amazonaws.com/name",
        "nodetag:ignore",
    ],
)
def test_a_reserved_key_is_denied_even_beside_others(role, key):
    assert not any(role(**ALL_KINDS).may_write(resource, MANAGED, ["Team", key]) for resource in (ASG, INSTANCE, VOLUME, INTERFACE))
    assert not any(role(**ALL_KINDS).may_write(resource, tags, ["Team", key]) for resource, tags in STORAGE)


@pytest.mark.parametrize("key", ["CSIVolumeSnapshotName", "ebs.csi.eks.amazonaws.com/cluster"])
def test_the_drivers_keys_are_denied_on_storage_and_allowed_on_nodes(role, key):
    assert not any(role(**ALL_KINDS).may_write(resource, tags, ["Team", key]) for resource, tags in STORAGE)
    for deployed in (role(), role(**ALL_KINDS)):
        assert all(deployed.may_write(resource, MANAGED, ["Team", key]) for resource in (ASG, INSTANCE, VOLUME, INTERFACE))


@pytest.mark.parametrize("key", ["k8s.io/cluster-autoscaler/node-template/label/eks.amazonaws.com/x", "k8s.io/cluster-autoscaler/enabled"])
def test_hints_and_discovery_tags_are_allowed(role, key):
    assert role().may_write(ASG, MANAGED, [key, MARKER])


@pytest.mark.parametrize("parameters", [{}, ALL_KINDS])
@pytest.mark.parametrize("resource, tags", [(INSTANCE, MANAGED), (VOLUME, {}), (INTERFACE, {}), *STORAGE])
def test_a_keyless_delete_is_denied(role, parameters, resource, tags):
    assert not role(**parameters).may("ec2:DeleteTags", resource, {f"aws:ResourceTag/{key}": value for key, value in tags.items()})


EVERY_TYPE = [
    *((resource, MANAGED) for resource in (ASG, INSTANCE, VOLUME, INTERFACE)),
    (ASG, {"kubernetes.io/cluster/demo": "owned"}),
    (INSTANCE, {"aws:autoscaling:groupName": "workers"}),
    (INSTANCE, {"aws:ec2spot:fleet-request-id": "sfr-0a1b"}),
    (INSTANCE, {"karpenter.sh/nodepool": "default"}),
    (INSTANCE, AUTO_MODE),
    *STORAGE,
]


@pytest.mark.parametrize("resource, tags", EVERY_TYPE)
def test_a_key_beyond_allowed_tag_keys_is_denied(role, resource, tags):
    narrowed = role(AllowedTagKeys="Team, Cost Center,acme:*,Env?", **ALL_KINDS)
    for keys in (["Team", MARKER], ["Cost Center", "acme:unit", "Env1"], [MARKER]):
        assert narrowed.may_write(resource, tags, keys)
    for keys in (["access-role"], ["Team", "access-role", MARKER], ["team"], ["Env"], ["nodetag:other"]):
        assert not narrowed.may_write(resource, tags, keys)
    assert role(**ALL_KINDS).may_write(resource, tags, ["access-role", MARKER])


def test_allowed_tag_keys_cannot_allow_a_reserved_key(role):
    assert not role(AllowedTagKeys="eks:*").may_write(INSTANCE, MANAGED, ["eks:nodegroup-name"])


def test_only_the_policy_path_is_readable(role):
    moved = role(PolicyPath="/platform/tags")
    paths = ["/platform/tags", "/platform/tags/teams", "/platform", "/platform/tags-old", "/nodetag"]
    assert [path for path in paths if moved.may("ssm:GetParametersByPath", arn("ssm", f"parameter{path}"))] == paths[:2]


def test_only_its_own_queue_is_reachable(role):
    assert not role().may("sqs:DeleteMessage", arn("sqs", "nodetag-dead-letters"))


def test_the_policy_key_decrypts_only_through_parameter_store(role, iam):
    trust = {"Effect": "Allow", "Principal": {"AWS": f"arn:aws:iam::{ACCOUNT}:root"}, "Action": "kms:*", "Resource": "*"}
    default_key_policy = {"Version": "2012-10-17", "Statement": [trust]}

    def may_decrypt(who, service):
        context = {"kms:ViaService": f"{service}.{REGION}.amazonaws.com"}
        return iam.allows(who.arn, "kms:Decrypt", KEY, context, who.policies, default_key_policy)

    assert may_decrypt(role(PolicyKeyArn=KEY), "ssm")
    assert not may_decrypt(role(PolicyKeyArn=KEY), "s3")
    assert not may_decrypt(role(), "ssm")
