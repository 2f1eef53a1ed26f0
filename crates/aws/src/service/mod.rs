//! One file for each AWS service that the function calls.

pub(crate) mod autoscaling;
mod ec2;
mod eks;
mod organizations;
mod sqs;
mod ssm;

use aws_sdk_ec2::primitives::DateTime as SdkTime;
use chrono::{DateTime, Utc};

pub(crate) fn time(at: SdkTime) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp(at.secs(), at.subsec_nanos())
}
