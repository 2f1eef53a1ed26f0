//! The link between the deployed release and the stored policy: to a function that lacks one of its fields, it is invalid.

use semver::Version;

use super::facts::{Facts, Seen, Stack};
use super::health::{Health, broken, good};
use crate::model::AllowedKeys;
use crate::policy::value::Value;
use crate::policy::{Document, Policy, Source};

const THIS_RELEASE: &str = env!("CARGO_PKG_VERSION");
/// Its stacks do not state their version.
const FIRST_RELEASE: Version = Version::new(0, 1, 0);

/// Something that a stored policy can use, and the first release that knows it.
struct Feature {
    name: &'static str,
    since: Version,
    is_used: fn(&Policy, &[Source]) -> bool,
}

/// Whatever the policy's language gains needs a row here.
const FEATURES: [Feature; 6] = [
    // An older function reads a table as a policy, even if no rule uses it.
    Feature {
        name: "a table",
        since: Version::new(0, 2, 0),
        is_used: |_, sources| sources.iter().any(Source::is_table),
    },
    Feature {
        name: "`spellings`",
        since: Version::new(0, 2, 0),
        is_used: |policy, _| !policy.spellings.is_empty(),
    },
    Feature {
        name: "a list of values",
        since: Version::new(0, 2, 0),
        is_used: |policy, _| values(policy).any(|value| matches!(value, Value::List(_))),
    },
    Feature {
        name: "`{tag:KEY}`",
        since: Version::new(0, 2, 0),
        is_used: |policy, _| values(policy).any(|value| value.keys_read().next().is_some()),
    },
    Feature {
        name: "`protect`",
        since: Version::new(0, 2, 0),
        is_used: |policy, _| policy.protects_any(),
    },
    Feature {
        name: "`delegate`",
        since: Version::new(0, 2, 0),
        is_used: |policy, _| policy.has_grants() || !policy.confined.is_empty(),
    },
];

fn values(policy: &Policy) -> impl Iterator<Item = &Value> {
    let rules = policy.documents.iter().flat_map(Document::all_rules);
    let stated = rules.flat_map(|rule| rule.tags.values().chain(rule.defaults.values()));
    stated.map(|stated| &*stated.value)
}

impl Stack {
    pub(crate) fn version(&self) -> Version {
        let stated = self.output("Version").ok();
        let version = stated.and_then(|version| version.parse().ok());
        version.unwrap_or(FIRST_RELEASE)
    }

    /// The last builds of the first release knew the whole language of the second. Only they have this parameter.
    fn language_version(&self) -> Version {
        match self.parameter(AllowedKeys::PARAMETER) {
            Some(_) => self.version().max(Version::new(0, 2, 0)),
            None => self.version(),
        }
    }
}

impl Facts {
    pub(crate) fn version_health(&self, stack: &Stack) -> Seen<Health> {
        let deployed = stack.version();
        let lacking = self.features_after(&stack.language_version());
        if let Some(needed) = lacking.iter().map(|feature| &feature.since).max() {
            let names = Vec::from_iter(lacking.iter().map(|feature| feature.name)).join(", ");
            let cause = format!(
                "the stack is {deployed}, and the policy needs {needed} for {names}; upgrade, or roll the policy back"
            );
            return broken(cause, self.upgrade());
        }
        if THIS_RELEASE
            .parse()
            .is_ok_and(|ours: Version| ours < deployed)
        {
            return good(format!(
                "{deployed}; this command line is {THIS_RELEASE}, and may not know all that a policy can say"
            ));
        }
        good(deployed.to_string())
    }

    /// Those that the stored policy uses. One that is unread or invalid is another link's fault.
    fn features_after(&self, known: &Version) -> Vec<Feature> {
        let sources = self.policy.as_deref().unwrap_or_default();
        let Ok(policy) = Policy::parse(sources) else {
            return Vec::new();
        };
        let later = FEATURES
            .into_iter()
            .filter(|feature| feature.since > *known);
        later
            .filter(|feature| (feature.is_used)(&policy, sources))
            .collect()
    }
}
