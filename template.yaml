AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: nodetag tags the Auto Scaling groups, instances and volumes of EKS node groups, from a policy in Parameter Store.

Parameters:
  PolicyPath:
    Description: The Parameter Store path under which the policy is kept.
    Type: String
    Default: /nodetag
    AllowedPattern: ^(?!/[Aa][Ww][Ss]|/[Ss][Ss][Mm])(/[A-Za-z0-9_.-]+)+$
    ConstraintDescription: must start with a slash and not end with one, like /nodetag, and not start with /aws or /ssm in any case
  ReportOnly:
    Description: Log what would change and write nothing. The role then has no permission to tag.
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
  EnableSelfManaged:
    Description: Let the role tag self-managed ASGs and their instances.
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
  SelfManagedAsgPattern:
    Description: The ASG names that EnableSelfManaged lets the role tag, with * and ? as wildcards.
    Type: String
    Default: "*"
    MinLength: 1
  EnableSpotFleet:
    Description: Follow instance starts, and let the role tag Spot Fleet instances.
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
  EnableKarpenter:
    Description: Follow instance starts, and let the role tag Karpenter instances.
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
  EnableAutoMode:
    Description: Follow instance starts, and let the role tag EKS Auto Mode instances.
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
  EnableStorage:
    Description: Follow new volumes and snapshots, and let the role tag persistent volumes and the CSI driver's snapshots.
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
  AllowedTagKeys:
    Description: The only tag keys that the role may add or delete, separated by commas, with * and ? as wildcards.
    Type: String
    Default: "*"
    # Lambda takes 4 KB of environment. IAM would read a dollar sign as the start of a variable.
    MaxLength: 3000
    AllowedPattern: ^[^\s,$]([^,$]*[^\s,$])?(, ?[^\s,$]([^,$]*[^\s,$])?)*$
    ConstraintDescription: must be keys separated by commas, like CostCenter,Team,acme:*, with no empty one and no space before a comma; write ? for a dollar sign
  SweepIntervalMinutes:
    Description: Minutes between two sweeps. A sweep looks at every node group.
    Type: Number
    Default: 60
    MinValue: 5
    # NoSweepAlarm spans three intervals, and an alarm with short periods may span one day.
    MaxValue: 480
  AlarmTopicArn:
    Description: The SNS topic that the alarms notify when they fire and clear. Without one they show only in CloudWatch.
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[a-z-]+:sns:.+)?$
    ConstraintDescription: must be empty or the ARN of an SNS topic
  PolicyKeyArn:
    Description: The customer managed KMS key of a SecureString policy, if it has one.
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[a-z-]+:kms:.+:key/.+)?$
    ConstraintDescription: must be empty or the ARN of a KMS key, not of an alias
  PermissionsBoundaryArn:
    Description: A permissions boundary for the stack's two roles, where the account requires one.
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[a-z-]+:iam::.+:policy/.+)?$
    ConstraintDescription: must be empty or the ARN of an IAM policy
  LogRetentionDays:
    Description: How long the function's logs are kept.
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
  Architecture:
    Description: The function's processor. It must be the one that the binary was built for.
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]

Conditions:
  MayTag: !Equals [!Ref ReportOnly, "false"]
  SelfManaged: !Equals [!Ref EnableSelfManaged, "true"]
  SpotFleet: !Equals [!Ref EnableSpotFleet, "true"]
  Karpenter: !Equals [!Ref EnableKarpenter, "true"]
  AutoMode: !Equals [!Ref EnableAutoMode, "true"]
  Storage: !Equals [!Ref EnableStorage, "true"]
  FollowsInstances: !Or [!Condition SpotFleet, !Condition Karpenter, !Condition AutoMode]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]
  HasPolicyKey: !Not [!Equals [!Ref PolicyKeyArn, ""]]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]

Resources:
  # The function

  Function:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: tagger
    Properties:
      FunctionName: nodetag
      Description: Tags the ASGs, instances and volumes of EKS node groups.
      CodeUri: functions/tagger
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [!Ref Architecture]
      MemorySize: 512
      Timeout: 120
      Role: !GetAtt FunctionRole.Arn
      # No ApplicationLogLevel: one above INFO would drop the lines that carry the metrics.
      LoggingConfig:
        LogFormat: JSON
        LogGroup: !Ref LogGroup
      Environment:
        Variables:
          NODETAG_POLICY_PATH: !Ref PolicyPath
          NODETAG_DRY_RUN: !Ref ReportOnly
          NODETAG_ALLOWED_KEYS: !Ref AllowedTagKeys
          NODETAG_QUEUE_URL: !Ref Queue
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt Queue.Arn
            BatchSize: 100
            MaximumBatchingWindowInSeconds: 5
            FunctionResponseTypes: [ReportBatchItemFailures]
            # Not reserved concurrency, under which throttled deliveries use up a message's receives.
            ScalingConfig:
              MaximumConcurrency: 2

  LogGroup:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      LogGroupName: /aws/lambda/nodetag
      RetentionInDays: !Ref LogRetentionDays

  FunctionRole:
    Type: AWS::IAM::Role
    Properties:
      Description: Lets the nodetag function read node groups and tag them.
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref "AWS::NoValue"]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: read
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Logs
                Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${LogGroup}:*
              - Sid: Queue
                Effect: Allow
                Action:
                  - sqs:ChangeMessageVisibility
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                  - sqs:ReceiveMessage
                  - sqs:SendMessage
                Resource: !GetAtt Queue.Arn
              - Sid: Policy
                Effect: Allow
                Action: ssm:GetParametersByPath
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${PolicyPath}
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${PolicyPath}/*
              - !If
                - HasPolicyKey
                - Sid: PolicyKey
                  Effect: Allow
                  Action: kms:Decrypt
                  Resource: !Ref PolicyKeyArn
                  Condition:
                    StringEquals:
                      kms:ViaService: !Sub ssm.${AWS::Region}.amazonaws.com
                - !Ref AWS::NoValue
              - Sid: DescribesThatTakeNoResource
                Effect: Allow
                Action:
                  - autoscaling:DescribeAutoScalingGroups
                  - autoscaling:DescribeWarmPool
                  - ec2:DescribeInstanceTypes
                  - ec2:DescribeInstances
                  - ec2:DescribeLaunchTemplateVersions
                  - ec2:DescribeNetworkInterfaces
                  - ec2:DescribeSpotFleetRequests
                  - ec2:DescribeVolumes
                Resource: "*"
              - !If
                - Storage
                - Sid: Snapshots
                  Effect: Allow
                  Action: ec2:DescribeSnapshots
                  Resource: "*"
                - !Ref AWS::NoValue
              - Sid: TagPolicy
                Effect: Allow
                Action: organizations:DescribeEffectivePolicy
                Resource: "*"
              - Sid: Clusters
                Effect: Allow
                Action: eks:DescribeCluster
                Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/*
              - Sid: Nodegroups
                Effect: Allow
                Action: eks:DescribeNodegroup
                Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:nodegroup/*/*/*
        - !If
          - MayTag
          - PolicyName: tag
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Sid: Managed
                  Effect: Allow
                  Action: ["autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags", "ec2:CreateTags", "ec2:DeleteTags"]
                  Resource:
                    - !Sub arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/*
                    - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                  Condition:
                    "Null": {"aws:ResourceTag/eks:nodegroup-name": "false"}
                # By name, because a condition key takes no wildcard: IAM cannot ask for any kubernetes.io/cluster/ tag.
                - !If
                  - SelfManaged
                  - Sid: SelfManagedAsgs
                    Effect: Allow
                    Action: ["autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags"]
                    Resource:
                      !Sub arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/${SelfManagedAsgPattern}
                  - !Ref AWS::NoValue
                - !If
                  - SelfManaged
                  - Sid: SelfManagedInstances
                    Effect: Allow
                    Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                    Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                    Condition:
                      StringLike: {"aws:ResourceTag/aws:autoscaling:groupName": !Ref SelfManagedAsgPattern}
                  - !Ref AWS::NoValue
                - !If
                  - SpotFleet
                  - Sid: SpotFleetInstances
                    Effect: Allow
                    Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                    Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                    Condition:
                      "Null": {"aws:ResourceTag/aws:ec2spot:fleet-request-id": "false"}
                  - !Ref AWS::NoValue
                - !If
                  - Karpenter
                  - Sid: KarpenterInstances
                    Effect: Allow
                    Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                    Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                    Condition:
                      "Null": {"aws:ResourceTag/karpenter.sh/nodepool": "false"}
                  - !Ref AWS::NoValue
                - !If
                  - AutoMode
                  - Sid: AutoModeInstances
                    Effect: Allow
                    Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                    Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                    Condition:
                      "Null":
                        aws:ResourceTag/eks:eks-cluster-name: "false"
                        aws:ResourceTag/eks:kubernetes-node-pool-name: "false"
                  - !Ref AWS::NoValue
                # A snapshot's ARN has no account.
                - !If
                  - Storage
                  - Sid: CsiSnapshots
                    Effect: Allow
                    Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                    Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::snapshot/*
                    Condition:
                      "Null": {"aws:ResourceTag/CSIVolumeSnapshotName": "false"}
                  - !Ref AWS::NoValue
                # These may start with no tags, and no condition key names their instance.
                - Sid: VolumesAndInterfaces
                  Effect: Allow
                  Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                  Resource:
                    - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
                    - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-interface/*
                # One statement for each tag, because the keys of one condition must all hold.
                # With Storage they deny only the driver's keys. Those are not reserved: a policy may put them on a node.
                - Sid: NoCsiClusterVolumes
                  Effect: Deny
                  Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                  Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
                  Condition:
                    "Null": {"aws:ResourceTag/ebs.csi.aws.com/cluster": "false"}
                    ForAnyValue:StringLike: !If
                      - Storage
                      - aws:TagKeys: [CSIVolumeSnapshotName, ebs.csi.eks.amazonaws.com/*]
                      - !Ref AWS::NoValue
                - Sid: NoCsiNamedVolumes
                  Effect: Deny
                  Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                  Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
                  Condition:
                    "Null": {"aws:ResourceTag/CSIVolumeName": "false"}
                    ForAnyValue:StringLike: !If
                      - Storage
                      - aws:TagKeys: [CSIVolumeSnapshotName, ebs.csi.eks.amazonaws.com/*]
                      - !Ref AWS::NoValue
                - Sid: NoClaimedVolumes
                  Effect: Deny
                  Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                  Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
                  Condition:
                    "Null": {"aws:ResourceTag/kubernetes.io/created-for/pvc/name": "false"}
                    ForAnyValue:StringLike: !If
                      - Storage
                      - aws:TagKeys: [CSIVolumeSnapshotName, ebs.csi.eks.amazonaws.com/*]
                      - !Ref AWS::NoValue
                - Sid: NoDriverKeysOnSnapshots
                  Effect: Deny
                  Action: ["ec2:CreateTags", "ec2:DeleteTags"]
                  Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::snapshot/*
                  Condition:
                    ForAnyValue:StringLike:
                      aws:TagKeys: [CSIVolumeSnapshotName, ebs.csi.eks.amazonaws.com/*]
                # Not k8s.io/cluster-autoscaler/*, which holds the hints, nor nodetag:owned, the marker.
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
                      # The inner split drops the space that may follow a comma.
                      aws:TagKeys: !Split [",", !Join [",", !Split [", ", !Sub "${AllowedTagKeys},nodetag:owned"]]]
                # Without keys, EC2 deletes every tag, and the statements above have nothing to look at.
                - Sid: NoKeylessDelete
                  Effect: Deny
                  Action: ec2:DeleteTags
                  Resource: "*"
                  Condition:
                    "Null": {"aws:TagKeys": "true"}
          - !Ref AWS::NoValue

  # The queue. Both use SQS's own encryption: EventBridge cannot write under the aws/sqs KMS key.

  Queue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      QueueName: nodetag
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 345600
      # Six times the function's timeout, plus the batching window.
      VisibilityTimeout: 750
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn
        # With the function's back-off, this outlasts the ten minutes that it waits for a new ASG.
        maxReceiveCount: 15

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      QueueName: nodetag-dead-letters
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  # It gives the rules by name, so that it can be in place before their first event.
  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Queue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/nodetag-launches
                  - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/nodetag-eks-calls
                  - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/nodetag-asg-calls
                  - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/nodetag-policy
                  - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/nodetag-instances
                  - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/nodetag-storage

  # What feeds the queue

  LaunchRule:
    Type: AWS::Events::Rule
    DependsOn: QueuePolicy
    Properties:
      Name: nodetag-launches
      Description: An ASG launched an instance, or failed to.
      State: ENABLED
      EventPattern:
        source: [aws.autoscaling]
        detail-type: [EC2 Instance Launch Successful, EC2 Instance Launch Unsuccessful]
      Targets: [{Id: Queue, Arn: !GetAtt Queue.Arn}]

  EksCallRule:
    Type: AWS::Events::Rule
    DependsOn: QueuePolicy
    Properties:
      Name: nodetag-eks-calls
      Description: A node group was created or changed, or EKS tags were. Needs a CloudTrail trail.
      State: ENABLED
      EventPattern:
        source: [aws.eks]
        detail-type: [AWS API Call via CloudTrail]
        detail:
          eventName: [CreateNodegroup, UpdateNodegroupConfig, UpdateNodegroupVersion, TagResource, UntagResource]
          errorCode: [{exists: false}]
      Targets: [{Id: Queue, Arn: !GetAtt Queue.Arn}]

  AsgCallRule:
    Type: AWS::Events::Rule
    DependsOn: QueuePolicy
    Properties:
      Name: nodetag-asg-calls
      Description: An ASG was created, or somebody else changed its tags. Needs a CloudTrail trail.
      State: ENABLED
      EventPattern:
        source: [aws.autoscaling]
        detail-type: [AWS API Call via CloudTrail]
        detail:
          eventName: [CreateAutoScalingGroup, CreateOrUpdateTags, DeleteTags]
          errorCode: [{exists: false}]
          userIdentity:
            sessionContext:
              sessionIssuer:
                # IAM users and root have no issuer, and anything-but alone would drop them.
                arn: [{anything-but: !GetAtt FunctionRole.Arn}, {exists: false}]
      Targets: [{Id: Queue, Arn: !GetAtt Queue.Arn}]

  PolicyRule:
    Type: AWS::Events::Rule
    DependsOn: QueuePolicy
    Properties:
      Name: nodetag-policy
      Description: The policy changed.
      State: ENABLED
      EventPattern:
        source: [aws.ssm]
        detail-type: [Parameter Store Change]
        detail:
          name: [{prefix: !Sub "${PolicyPath}/"}]
      Targets: [{Id: Queue, Arn: !GetAtt Queue.Arn}]

  InstanceRule:
    Type: AWS::Events::Rule
    Condition: FollowsInstances
    DependsOn: QueuePolicy
    Properties:
      Name: nodetag-instances
      Description: An instance started, which may be a Spot Fleet's, Karpenter's or Auto Mode's.
      State: ENABLED
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance State-change Notification]
        detail:
          state: [running]
      Targets: [{Id: Queue, Arn: !GetAtt Queue.Arn}]

  StorageRule:
    Type: AWS::Events::Rule
    Condition: Storage
    DependsOn: QueuePolicy
    Properties:
      Name: nodetag-storage
      Description: A volume or a snapshot was created, which may be the CSI driver's.
      State: ENABLED
      EventPattern:
        source: [aws.ec2]
        detail-type: [EBS Volume Notification, EBS Snapshot Notification]
        detail:
          event: [createVolume, createSnapshot]
          result: [{anything-but: failed}]
      Targets: [{Id: Queue, Arn: !GetAtt Queue.Arn}]

  # A Scheduler rate with no start date runs at once, which gives the first sweep on deployment.
  Sweep:
    Type: AWS::Scheduler::Schedule
    DependsOn: Function
    Properties:
      Name: nodetag-sweep
      Description: Looks at every node group, because events are best effort.
      State: ENABLED
      ScheduleExpression: !Sub rate(${SweepIntervalMinutes} minutes)
      FlexibleTimeWindow: {Mode: "OFF"}
      Target:
        Arn: !GetAtt Queue.Arn
        RoleArn: !GetAtt SweepRole.Arn
        Input: '{"all": true}'

  SweepRole:
    Type: AWS::IAM::Role
    Properties:
      Description: Lets the nodetag schedule queue a sweep.
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref "AWS::NoValue"]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: scheduler.amazonaws.com}
            Action: sts:AssumeRole
            Condition:
              StringEquals: {"aws:SourceAccount": !Ref "AWS::AccountId"}
      Policies:
        - PolicyName: send
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt Queue.Arn

  # Alarms

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: nodetag-dead-letters
      AlarmDescription: Events ran out of retries. Fix the cause that the log names, then run nodetag replay --dead-letters.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  # This and the next hold for three sweeps, so that a lasting fault does not clear and notify again with each.
  FailedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: nodetag-failed
      AlarmDescription: AWS refused a tag or denied a call, or a change to a protected key waits for a person. Run nodetag doctor, or see the function's log.
      Namespace: nodetag
      MetricName: Failed
      Statistic: Sum
      Period: 180
      EvaluationPeriods: !Ref SweepIntervalMinutes
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  InvalidPolicyAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: nodetag-invalid-policy
      AlarmDescription: The policy is invalid, so nothing is being tagged. Or a team's parameter is invalid, so its keys are not being tagged. nodetag plan shows the line and the fix.
      Namespace: nodetag
      MetricName: InvalidPolicy
      Statistic: Sum
      Period: 180
      EvaluationPeriods: !Ref SweepIntervalMinutes
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  FunctionErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: nodetag-function-errors
      AlarmDescription: An invocation failed, crashed or timed out. See the function's log.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Function}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  QueueStalledAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: nodetag-queue-stalled
      AlarmDescription: Events are waiting and the function is not taking them. Run nodetag doctor.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt Queue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 750
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  NoSweepAlarm:
    Type: AWS::CloudWatch::Alarm
    DependsOn: Sweep
    Properties:
      AlarmName: nodetag-no-sweep
      AlarmDescription: No sweep has run for three intervals. Run nodetag doctor.
      Namespace: nodetag
      MetricName: Sweeps
      Statistic: Sum
      # Three minutes for each minute of the interval: CloudFormation cannot multiply.
      Period: 180
      EvaluationPeriods: !Ref SweepIntervalMinutes
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  LaunchRuleAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: nodetag-undelivered-launches
      AlarmDescription: The rule could not put an event in the queue. Check the queue's policy, then run nodetag replay --all.
      Namespace: AWS/Events
      MetricName: FailedInvocations
      Dimensions: [{Name: RuleName, Value: !Ref LaunchRule}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  EksCallRuleAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: nodetag-undelivered-eks-calls
      AlarmDescription: The rule could not put an event in the queue. Check the queue's policy, then run nodetag replay --all.
      Namespace: AWS/Events
      MetricName: FailedInvocations
      Dimensions: [{Name: RuleName, Value: !Ref EksCallRule}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  AsgCallRuleAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: nodetag-undelivered-asg-calls
      AlarmDescription: The rule could not put an event in the queue. Check the queue's policy, then run nodetag replay --all.
      Namespace: AWS/Events
      MetricName: FailedInvocations
      Dimensions: [{Name: RuleName, Value: !Ref AsgCallRule}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  PolicyRuleAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: nodetag-undelivered-policy
      AlarmDescription: The rule could not put an event in the queue. Check the queue's policy, then run nodetag replay --all.
      Namespace: AWS/Events
      MetricName: FailedInvocations
      Dimensions: [{Name: RuleName, Value: !Ref PolicyRule}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  InstanceRuleAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: FollowsInstances
    Properties:
      AlarmName: nodetag-undelivered-instances
      AlarmDescription: The rule could not put an event in the queue. Check the queue's policy, then run nodetag replay --all.
      Namespace: AWS/Events
      MetricName: FailedInvocations
      Dimensions: [{Name: RuleName, Value: !Ref InstanceRule}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

  StorageRuleAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Storage
    Properties:
      AlarmName: nodetag-undelivered-storage
      AlarmDescription: The rule could not put an event in the queue. Check the queue's policy, then run nodetag replay --all.
      Namespace: AWS/Events
      MetricName: FailedInvocations
      Dimensions: [{Name: RuleName, Value: !Ref StorageRule}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref "AWS::NoValue"]

Outputs:
  Version:
    Description: The release of nodetag that this template belongs to, which nodetag doctor shows.
    Value: 0.2.0
  FunctionName:
    Description: The function, for manual replays.
    Value: !Ref Function
  FunctionArn:
    Description: The ServiceToken of the custom resource.
    Value: !GetAtt Function.Arn
  FunctionRoleArn:
    Description: The function's role, for key policies and service control policies.
    Value: !GetAtt FunctionRole.Arn
  QueueUrl:
    Value: !Ref Queue
  QueueArn:
    Value: !GetAtt Queue.Arn
  DeadLetterQueueUrl:
    Value: !Ref DeadLetterQueue
  DeadLetterQueueArn:
    Value: !GetAtt DeadLetterQueue.Arn
