//! The account and a plan as short text, for assertions and for failures.

use std::fmt;

use nodetag_core::execute::write::group_result::GroupResult;
use nodetag_core::report::change::ChangeRecord;
use nodetag_core::report::finding::Finding;

use super::{Account, FakeGroup};

/// For a property that fails: a line for each resource. `!` marks nodetag's own tags, and `>` those that propagate.
impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let FakeGroup {
            group,
            tags,
            cluster_tags,
            templates,
            ..
        } = &self.inventory;
        writeln!(
            f,
            "{} {tags:?} in {cluster_tags:?}, under {:?}",
            group.id(),
            self.tag_policy
        )?;
        for template in templates {
            writeln!(f, "{template:?}")?;
        }
        let mut account = self.clone();
        let holdings = account.holdings();
        for (id, _) in account.resources() {
            write!(f, "{id}:")?;
            for ((_, key), held) in holdings.iter().filter(|((of, _), _)| of == id) {
                let marks = [(held.is_own, "!"), (held.propagates, ">")]
                    .map(|(is, mark)| mark.repeat(is.into()));
                write!(f, " {key}={}{}", held.value, marks.concat())?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

/// A line for each change and each finding.
pub fn printed(progress: &GroupResult) -> String {
    let changes = ChangeRecord::all_of(progress).map(|change| {
        let flag = if change.propagate == Some(true) {
            " (propagates)"
        } else {
            ""
        };
        let [old, new] = [change.old, change.new].map(|value| value.unwrap_or_else(|| "-".into()));
        format!("{} {}: {old} > {new}{flag}\n", change.resource, change.key)
    });
    let findings = Finding::all_of(progress).map(|f| {
        format!(
            "! {} {} {}\n",
            f.code,
            f.key.unwrap_or_default(),
            f.resources.join(" ")
        )
    });
    changes.chain(findings).collect()
}
