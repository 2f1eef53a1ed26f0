import assert from "node:assert/strict";
import { test } from "node:test";
import { App, CfnOutput, Stack } from "aws-cdk-lib";
import { Template } from "aws-cdk-lib/assertions";
import { Vpc } from "aws-cdk-lib/aws-ec2";
import { CfnNodegroup, Cluster, Nodegroup } from "aws-cdk-lib/aws-eks";
import { NodeTags } from "../src";

function newStack(): Stack {
  return new Stack(new App(), "Cluster", { env: { account: "111122223333", region: "us-west-2" } });
}

function assertNames(stack: Stack, nodegroup: CfnNodegroup): void {
  const id = stack.getLogicalId(nodegroup);
  Template.fromStack(stack).hasResourceProperties("Custom::NodeTags", {
    ClusterName: { "Fn::GetAtt": [id, "ClusterName"] },
    NodegroupName: { "Fn::GetAtt": [id, "NodegroupName"] },
  });
}

test("it calls the nodetag function and gives the ASG's name", () => {
  const stack = newStack();
  const tags = new NodeTags(stack, "Tags", { clusterName: "demo", nodegroupName: "workers" });
  new CfnOutput(stack, "Asg", { value: tags.autoScalingGroupName });

  const template = Template.fromStack(stack);
  template.hasResourceProperties("Custom::NodeTags", {
    ServiceToken: { "Fn::Join": ["", ["arn:", { Ref: "AWS::Partition" }, ":lambda:us-west-2:111122223333:function:nodetag"]] },
    ClusterName: "demo",
    NodegroupName: "workers",
  });
  const [id] = Object.keys(template.findResources("Custom::NodeTags"));
  template.hasOutput("Asg", { Value: { "Fn::GetAtt": [id, "AutoScalingGroupName"] } });
});

test("it takes a Nodegroup's names from its attributes, and so waits for it", () => {
  const stack = newStack();
  const cluster = Cluster.fromClusterAttributes(stack, "Eks", { clusterName: "demo", vpc: new Vpc(stack, "Vpc") });
  const nodegroup = new Nodegroup(stack, "Workers", { cluster });
  NodeTags.forNodegroup(stack, "Tags", nodegroup);
  assertNames(stack, nodegroup.node.defaultChild as CfnNodegroup);
});

test("it takes a CfnNodegroup", () => {
  const stack = newStack();
  const nodegroup = new CfnNodegroup(stack, "Workers", {
    clusterName: "demo",
    nodeRole: "arn:aws:iam::111122223333:role/node",
    subnets: ["subnet-0123456789abcdef0"],
  });
  NodeTags.forNodegroup(stack, "Tags", nodegroup);
  assertNames(stack, nodegroup);
});

test("an imported node group is refused, with the way to name it", () => {
  const stack = newStack();
  const imported = Nodegroup.fromNodegroupName(stack, "Workers", "workers");
  assert.throws(() => NodeTags.forNodegroup(stack, "Tags", imported), /new NodeTags\(/);
});
