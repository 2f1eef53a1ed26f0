//! The stack's `AllowedTagKeys`: the only keys that its role may write.

use wildmatch::WildMatch;

/// Key patterns with IAM semantics: `*` and `?` are wildcards, and there is no negation.
#[derive(Clone, Debug)]
pub struct AllowedKeys(Vec<WildMatch>);

impl AllowedKeys {
    pub const PARAMETER: &str = "AllowedTagKeys";

    /// Parses the comma-separated `list`.
    pub fn new(list: &str) -> Self {
        Self(list.split(',').map(str::trim).map(WildMatch::new).collect())
    }

    pub fn allows(&self, key: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_with_iam_semantics() {
        let allowed = AllowedKeys::new("Team, Cost Center,acme:*,!Own?r");
        for key in ["Team", "Cost Center", "acme:", "acme:a/b", "!Owner"] {
            assert!(allowed.allows(key), "{key}");
        }
        for key in ["team", "Teams", "Owner", "Backup"] {
            assert!(!allowed.allows(key), "{key}");
        }
    }
}
