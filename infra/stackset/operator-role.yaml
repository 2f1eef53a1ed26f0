AWSTemplateFormatVersion: "2010-09-09"
Description: A role for nodetag's policy push, policy rollback, apply and undo. It serves every region, so deploy it to only one region.

Parameters:
  TrustedPrincipalArn:
    Description: Who may assume the role. An account's root stands for everybody there who is allowed sts:AssumeRole on it.
    Type: String
    AllowedPattern: ^arn:[a-z-]+:iam::[0-9]{12}:(root|role/.+|user/.+)$
    ConstraintDescription: must be the ARN of an IAM role or user, or of an account's root
  WorkflowRoleArn:
    Description: A second role that may assume it, such as a GitHub workflow's. It must exist already.
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[a-z-]+:iam::[0-9]{12}:role/.+)?$
    ConstraintDescription: must be empty or the ARN of an IAM role
  ExternalId:
    Description: If set, whoever assumes the role must give this as nodetag's --external-id.
    Type: String
    Default: ""
    MaxLength: 1224
    AllowedPattern: ^([A-Za-z0-9_+=,.@:/-]{2,})?$
    ConstraintDescription: must be empty, or two or more letters, digits and _+=,.@:/-
  RoleName:
    Description: The role's name, which you give to nodetag's --role.
    Type: String
    Default: nodetag-operator
  PolicyPath:
    Description: The Parameter Store path under which the policy is kept.
    Type: String
    Default: /nodetag
    AllowedPattern: ^(?!/[Aa][Ww][Ss]|/[Ss][Ss][Mm])(/[A-Za-z0-9_.-]+)+$
    ConstraintDescription: must start with a slash and not end with one, like /nodetag, and not start with /aws or /ssm in any case
  AllowedTagKeys:
    Description: The only tag keys that the role may add or delete, separated by commas, with * and ? as wildcards.
    Type: String
    Default: "*"
    # IAM would read a dollar sign as the start of a variable.
    MaxLength: 3000
    AllowedPattern: ^[^\s,$]([^,$]*[^\s,$])?(, ?[^\s,$]([^,$]*[^\s,$])?)*$
    ConstraintDescription: must be keys separated by commas, like CostCenter,Team,acme:*, with no empty one and no space before a comma; write ? for a dollar sign
  SelfManagedAsgPattern:
    Description: The names of the self-managed ASGs that the role may tag, with * and ? as wildcards.
    Type: String
    Default: "*"
    MinLength: 1
  PermissionsBoundaryArn:
    Description: A permissions boundary for the role, where the account requires one.
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[a-z-]+:iam::.+:policy/.+)?$
    ConstraintDescription: must be empty or the ARN of an IAM policy

Conditions:
  HasWorkflowRole: !Not [!Equals [!Ref WorkflowRoleArn, ""]]
  HasExternalId: !Not [!Equals [!Ref ExternalId, ""]]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]

Resources:
  Role:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Ref RoleName
      Description: Lets the nodetag command line store the policy, tag node groups and take both back.
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref "AWS::NoValue"]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              AWS: !If [HasWorkflowRole, [!Ref TrustedPrincipalArn, !Ref WorkflowRoleArn], !Ref TrustedPrincipalArn]
            Action: sts:AssumeRole
            Condition: !If
              - HasExternalId
              - StringEquals: {"sts:ExternalId": !Ref ExternalId}
              - !Ref AWS::NoValue
      Policies:
        - PolicyName: read
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: NodeGroups
                Effect: Allow
                Action:
                  - autoscaling:DescribeAutoScalingGroups
                  - autoscaling:DescribeWarmPool
                  - ec2:DescribeInstanceTypes
                  - ec2:DescribeInstances
                  - ec2:DescribeLaunchTemplateVersions
                  - ec2:DescribeNetworkInterfaces
                  - ec2:DescribeRegions
                  - ec2:DescribeSnapshots
                  - ec2:DescribeSpotFleetRequests
                  - ec2:DescribeVolumes
                  - eks:DescribeCluster
                  - eks:DescribeNodegroup
                  - organizations:DescribeEffectivePolicy
                Resource: "*"
              - Sid: Policy
                Effect: Allow
                Action: ssm:GetParametersByPath
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter${PolicyPath}
                  - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter${PolicyPath}/*
              - Sid: History
                Effect: Allow
                Action: ssm:GetParameterHistory
                Resource: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter${PolicyPath}/*
              - Sid: FunctionsLog
                Effect: Allow
                Action: logs:FilterLogEvents
                Resource:
                  - !Sub arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:/aws/lambda/nodetag
                  - !Sub arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:/aws/lambda/nodetag:*
        - PolicyName: push
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Push
                Effect: Allow
                Action: ssm:PutParameter
                Resource: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter${PolicyPath}/*
        # The function's policy of this name with every kind on, for every region. template.yaml explains it, and a test compares the two.
        - PolicyName: tag
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Managed
                Effect: Allow
                Action: ["autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags", "ec2:CreateTags", "ec2:DeleteTags"]
                Resource:
                  - !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/*
                  - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
                Condition:
                  "Null": {"aws:ResourceTag/eks:nodegroup-name": "false"}
              - Sid: SelfManagedAsgs
                Effect: Allow
                Action: ["autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags"]
                Resource: !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/${SelfManagedAsgPattern}
              - Sid: SelfManagedInstances
                Effect: Allow
                Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
                Condition:
                  StringLike: {"aws:ResourceTag/aws:autoscaling:groupName": !Ref SelfManagedAsgPattern}
              - Sid: SpotFleetInstances
                Effect: Allow
                Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
                Condition:
                  "Null": {"aws:ResourceTag/aws:ec2spot:fleet-request-id": "false"}
              - Sid: KarpenterInstances
                Effect: Allow
                Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
                Condition:
                  "Null": {"aws:ResourceTag/karpenter.sh/nodepool": "false"}
              - Sid: AutoModeInstances
                Effect: Allow
                Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
                Condition:
                  "Null":
                    aws:ResourceTag/eks:eks-cluster-name: "false"
                    aws:ResourceTag/eks:kubernetes-node-pool-name: "false"
              - Sid: CsiSnapshots
                Effect: Allow
                Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                Resource: !Sub arn:${AWS::Partition}:ec2:*::snapshot/*
                Condition:
                  "Null": {"aws:ResourceTag/CSIVolumeSnapshotName": "false"}
              - Sid: VolumesAndInterfaces
                Effect: Allow
                Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*
                  - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:network-interface/*
              - Sid: NoCsiClusterVolumes
                Effect: Deny
                Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*
                Condition:
                  "Null": {"aws:ResourceTag/ebs.csi.aws.com/cluster": "false"}
                  ForAnyValue:StringLike:
                    aws:TagKeys: [CSIVolumeSnapshotName, ebs.csi.eks.amazonaws.com/*]
              - Sid: NoCsiNamedVolumes
                Effect: Deny
                Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*
                Condition:
                  "Null": {"aws:ResourceTag/CSIVolumeName": "false"}
                  ForAnyValue:StringLike:
                    aws:TagKeys: [CSIVolumeSnapshotName, ebs.csi.eks.amazonaws.com/*]
              - Sid: NoClaimedVolumes
                Effect: Deny
                Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*
                Condition:
                  "Null": {"aws:ResourceTag/kubernetes.io/created-for/pvc/name": "false"}
                  ForAnyValue:StringLike:
                    aws:TagKeys: [CSIVolumeSnapshotName, ebs.csi.eks.amazonaws.com/*]
              - Sid: NoDriverKeysOnSnapshots
                Effect: Deny
                Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                Resource: !Sub arn:${AWS::Partition}:ec2:*::snapshot/*
                Condition:
                  ForAnyValue:StringLike:
                    aws:TagKeys: [CSIVolumeSnapshotName, ebs.csi.eks.amazonaws.com/*]
              - Sid: NoReservedKeys
                Effect: Deny
                Action: ["autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags", "ec2:CreateTags", "ec2:DeleteTags"]
                Resource: "*"
                Condition:
                  ForAnyValue:StringLike:
                    aws:TagKeys:
                      - aws:*
                      - eks:*
                      - kubernetes.io/cluster/*
                      - KubernetesCluster
                      - karpenter.sh/*
                      - karpenter.k8s.aws/*
                      - ebs.csi.aws.com/*
                      - CSIVolumeName
                      - kubernetes.io/created-for/*
                      - node.k8s.amazonaws.com/*
                      - cluster.k8s.amazonaws.com/*
                      - nodetag:ignore
              - Sid: OnlyAllowedKeys
                Effect: Deny
                Action: ["autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags", "ec2:CreateTags", "ec2:DeleteTags"]
                Resource: "*"
                Condition:
                  ForAnyValue:StringNotLike:
                    aws:TagKeys: !Split [",", !Join [",", !Split [", ", !Sub "${AllowedTagKeys},nodetag:owned"]]]
              - Sid: NoKeylessDelete
                Effect: Deny
                Action: ec2:DeleteTags
                Resource: "*"
                Condition:
                  "Null": {"aws:TagKeys": "true"}

Outputs:
  RoleArn:
    Value: !GetAtt Role.Arn
