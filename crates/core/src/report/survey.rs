//! A look at groups of every kind, whatever the policy matches. It plans as the policy does.

use crate::execute::job::JobSpec;
use crate::execute::read::spec::GroupFilter;
use crate::model::{GroupKind, ResourceType};
use crate::policy::{Policy, Source};

/// What is shown where there is no policy.
pub fn assumed_policy() -> Source {
    let kinds = GroupKind::ALL.map(GroupKind::name).join(", ");
    Source::file(
        "the assumed policy",
        &format!("inherit: \"*\"\nmatch: {{kind: [{kinds}]}}\n"),
    )
}

/// Reads `resource_types` in every group, and other types only as far as these depend on them.
pub fn make_survey_spec(policy: &Policy, resource_types: Vec<ResourceType>) -> JobSpec<'_> {
    let mut spec = JobSpec::from(policy);
    spec.reads.groups = GroupFilter::Kinds {
        kinds: GroupKind::ALL
            .into_iter()
            .chain([GroupKind::Other])
            .collect(),
        includes_excluded: true,
    };
    spec.reads.resource_types = Some(resource_types);
    spec
}
