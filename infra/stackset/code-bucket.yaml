AWSTemplateFormatVersion: "2010-09-09"
Description: A bucket for nodetag's zip that every account of an organization may read. Lambda needs one in each region.

Parameters:
  CodeBucketPrefix:
    Description: The bucket's name is this prefix, a hyphen and the region. Give the nodetag stacks the same prefix.
    Type: String
    AllowedPattern: ^[a-z0-9][a-z0-9-]{0,39}$
    ConstraintDescription: must be at most 40 lower-case letters, digits and hyphens
  OrganizationId:
    Description: The organization whose accounts may read the zip.
    Type: String
    AllowedPattern: ^o-[a-z0-9]{10,32}$
    ConstraintDescription: must be an organization's id, like o-a1b2c3d4e5

Resources:
  # Kept, because whoever next took its name could choose the code that new accounts run.
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketName: !Sub ${CodeBucketPrefix}-${AWS::Region}
      VersioningConfiguration: {Status: Enabled}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OrganizationReadsTheCode
            Effect: Allow
            Principal: "*"
            Action: s3:GetObject
            Resource: !Sub arn:${AWS::Partition}:s3:::${Bucket}/nodetag/*
            Condition:
              StringEquals: {"aws:PrincipalOrgID": !Ref OrganizationId}
          - Sid: OnlyTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::${Bucket}
              - !Sub arn:${AWS::Partition}:s3:::${Bucket}/*
            Condition:
              Bool: {"aws:SecureTransport": "false"}

Outputs:
  BucketName:
    Value: !Ref Bucket
