//! The data model: AWS resources as the APIs return them. All its types are re-exported here.

mod allowed_keys;
mod cluster_tags;
mod constraints;
pub mod discovery;
mod group;
pub mod hint;
mod inventory;
mod marker;
mod operation_error;
mod policy_path;
mod resource;
mod resource_type;
mod shell_command;
pub mod storage;
pub mod tag;
mod tag_policy;
pub mod text;
mod validation_error;

pub use allowed_keys::AllowedKeys;
pub use constraints::{Constraints, Exclusion};
pub use discovery::{OtherNode, PoolMember};
pub use group::{Group, GroupId, GroupKind};
pub(crate) use inventory::UnownedTags;
pub use inventory::{
    AccountRegion, Asg, EksDetails, Inventory, LaunchTemplate, Taint, TemplateRef, is_region,
};
pub use marker::MarkerState;
pub(crate) use marker::{Fingerprint, Marker};
pub use operation_error::{ErrorCause, ErrorClass, ErrorReason, OperationError};
pub use policy_path::{MAIN_NAME, PolicyPath};
pub use resource::{DescribedInstance, InstanceDetails, Resource, ResourceId};
pub use resource_type::{ResourceType, TaggingApi};
pub use shell_command::ShellCommand;
pub use storage::{DescribedAttachment, Snapshot, StorageMember, StorageNode};
pub(crate) use tag::{KeyValue, NonEmptyTags, TagKey, TagState, TagValue};
pub use tag::{Tag, TagOperation, Tags};
pub use tag_policy::TagPolicy;
pub(crate) use tag_policy::Violation;
pub use validation_error::ValidationError;
