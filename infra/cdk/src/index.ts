import { ArnFormat, CustomResource, Duration, Stack } from "aws-cdk-lib";
import { CfnNodegroup } from "aws-cdk-lib/aws-eks";
import { Construct, type IConstruct } from "constructs";

export interface NodeTagsProps {
  readonly clusterName: string;
  readonly nodegroupName: string;
}

/**
 * Holds the deployment until nodetag has tried to tag a managed node group, and gives the name of its ASG.
 * The nodetag stack must already be deployed in the same account and region.
 */
export class NodeTags extends Construct {
  /** For a `Nodegroup` or `CfnNodegroup` of this app. */
  static forNodegroup(scope: Construct, id: string, nodegroup: IConstruct): NodeTags {
    const resource = nodegroup.node.defaultChild ?? nodegroup;
    if (!CfnNodegroup.isCfnNodegroup(resource)) {
      throw new Error(
        `${nodegroup.node.path} is not a node group that this app creates. ` +
          "For an existing one, use new NodeTags(scope, id, { clusterName, nodegroupName }).",
      );
    }
    // Not Nodegroup.nodegroupName, which is "cluster/name" unless a feature flag is set.
    return new NodeTags(scope, id, { clusterName: resource.attrClusterName, nodegroupName: resource.attrNodegroupName });
  }

  readonly autoScalingGroupName: string;

  constructor(scope: Construct, id: string, props: NodeTagsProps) {
    super(scope, id);
    const resource = new CustomResource(this, "Resource", {
      resourceType: "Custom::NodeTags",
      serviceToken: Stack.of(this).formatArn({
        service: "lambda",
        resource: "function",
        resourceName: "nodetag",
        arnFormat: ArnFormat.COLON_RESOURCE_NAME,
      }),
      // The function answers within its own two minutes; the default would wait an hour for one that cannot start.
      serviceTimeout: Duration.minutes(10),
      properties: { ClusterName: props.clusterName, NodegroupName: props.nodegroupName },
    });
    this.autoScalingGroupName = resource.getAttString("AutoScalingGroupName");
  }
}
