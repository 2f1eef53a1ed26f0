"""An EKS cluster and managed node groups in moto, with the ASG and instances that EKS would make."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from standin import StandIn

from rig.account import ACCOUNT, REGION

CLUSTER = "demo"

Tags = dict[str, str]


def as_tags(resource: dict[str, Any]) -> Tags:
    return {tag["Key"]: tag["Value"] for tag in resource.get("Tags", [])}


class Cluster:
    def __init__(self, aws: StandIn, tags: Tags) -> None:
        self.ec2, self.eks, self.autoscaling = aws.client("ec2"), aws.client("eks"), aws.client("autoscaling")
        vpc = self.ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        self.subnet = self.ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.0.0/24", AvailabilityZone=f"{REGION}a")["Subnet"]["SubnetId"]
        self.image = self.ec2.register_image(Name="node", RootDeviceName="/dev/xvda")["ImageId"]
        self.eks.create_cluster(
            name=CLUSTER, roleArn=f"arn:aws:iam::{ACCOUNT}:role/cluster", resourcesVpcConfig={"subnetIds": [self.subnet]}, tags=tags
        )


class Nodegroup:
    """Has no ASG until `launch`, as a real one has none when CreateNodegroup returns."""

    def __init__(self, cluster: Cluster, name: str, tags: Tags) -> None:
        self.cluster, self.name = cluster, name
        created = cluster.eks.create_nodegroup(
            clusterName=CLUSTER, nodegroupName=name, nodeRole=f"arn:aws:iam::{ACCOUNT}:role/node", subnets=[cluster.subnet], tags=tags
        )
        self.asg: str = created["nodegroup"]["resources"]["autoScalingGroups"][0]["name"]

    def launch(self, size: int) -> None:
        """moto names a node group's ASG but does not create it, so this does EKS's part."""
        template = self.cluster.ec2.create_launch_template(
            LaunchTemplateName=self.asg, LaunchTemplateData={"ImageId": self.cluster.image, "InstanceType": "m5.large"}
        )
        from_eks = {
            "eks:cluster-name": CLUSTER,
            "eks:nodegroup-name": self.name,
            f"kubernetes.io/cluster/{CLUSTER}": "owned",
            f"k8s.io/cluster-autoscaler/{CLUSTER}": "owned",
            "k8s.io/cluster-autoscaler/enabled": "true",
        }
        self.cluster.autoscaling.create_auto_scaling_group(
            AutoScalingGroupName=self.asg,
            LaunchTemplate={"LaunchTemplateId": template["LaunchTemplate"]["LaunchTemplateId"], "Version": "1"},
            MinSize=0,
            MaxSize=10,
            DesiredCapacity=size,
            VPCZoneIdentifier=self.cluster.subnet,
            Tags=self._propagating(from_eks),
        )

    def tag_asg(self, tags: Tags) -> None:
        self.cluster.autoscaling.create_or_update_tags(Tags=self._propagating(tags))

    def scale(self, size: int) -> None:
        self.cluster.autoscaling.set_desired_capacity(AutoScalingGroupName=self.asg, DesiredCapacity=size)

    def asg_tags(self) -> Tags:
        return as_tags(self._describe())

    def instance_tags(self) -> dict[str, Tags]:
        return {instance["InstanceId"]: as_tags(instance) for instance in self._instances()}

    def volume_tags(self) -> dict[str, Tags]:
        ids = [device["Ebs"]["VolumeId"] for instance in self._instances() for device in instance["BlockDeviceMappings"]]
        return {volume["VolumeId"]: as_tags(volume) for volume in self.cluster.ec2.describe_volumes(VolumeIds=ids)["Volumes"]}

    def _describe(self) -> Any:
        return self.cluster.autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=[self.asg])["AutoScalingGroups"][0]

    def _instances(self) -> Iterable[Any]:
        ids = [member["InstanceId"] for member in self._describe()["Instances"]]
        for reservation in self.cluster.ec2.describe_instances(InstanceIds=ids)["Reservations"]:
            yield from reservation["Instances"]

    def _propagating(self, tags: Tags) -> list[dict[str, object]]:
        return [
            {"ResourceId": self.asg, "ResourceType": "auto-scaling-group", "Key": key, "Value": value, "PropagateAtLaunch": True}
            for key, value in tags.items()
        ]
