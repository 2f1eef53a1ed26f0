AWSTemplateFormatVersion: "2010-09-09"
Description: A read-only role for nodetag's plan, coverage, explain and doctor. It serves every region, so deploy it to only one region.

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
    Default: nodetag-reader
  PolicyPath:
    Description: The Parameter Store path under which the policy is kept.
    Type: String
    Default: /nodetag
    AllowedPattern: ^(?!/[Aa][Ww][Ss]|/[Ss][Ss][Mm])(/[A-Za-z0-9_.-]+)+$
    ConstraintDescription: must start with a slash and not end with one, like /nodetag, and not start with /aws or /ssm in any case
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
      Description: Lets the nodetag command line read node groups, the policy and the stack's health.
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
              # The stack can have any name, and the trail can be another account's.
              - Sid: Health
                Effect: Allow
                Action:
                  - cloudformation:DescribeStackResources
                  - cloudformation:DescribeStacks
                  - cloudtrail:DescribeTrails
                  - cloudtrail:GetEventSelectors
                  - cloudtrail:GetTrailStatus
                  - cloudwatch:DescribeAlarms
                  - cloudwatch:GetMetricStatistics
                  - lambda:ListEventSourceMappings
                Resource: "*"
              - Sid: Rules
                Effect: Allow
                Action: ["events:DescribeRule", "events:ListTargetsByRule"]
                Resource: !Sub arn:${AWS::Partition}:events:*:${AWS::AccountId}:rule/nodetag-*
              - Sid: DeadLetters
                Effect: Allow
                Action: sqs:GetQueueAttributes
                Resource: !Sub arn:${AWS::Partition}:sqs:*:${AWS::AccountId}:nodetag-dead-letters

Outputs:
  RoleArn:
    Value: !GetAtt Role.Arn
