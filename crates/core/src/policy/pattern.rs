//! Wildcards and exclusions.

use std::collections::BTreeSet;
use std::fmt;

use wildmatch::WildMatch;

use crate::model::GroupKind;
use crate::model::text::quote;

/// `*` and `?` are wildcards over the whole text. A leading `!` excludes; exclusions alone mean everything else.
#[derive(Clone, Debug, Default)]
pub struct Patterns {
    written: Vec<String>,
    exact: BTreeSet<String>,
    wild: Vec<WildMatch>,
    excluded: Vec<WildMatch>,
}

impl Patterns {
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Self {
        let mut new = Self::default();
        // An alias can repeat one pattern thousands of times.
        let distinct: BTreeSet<&str> = patterns.into_iter().collect();
        for pattern in distinct {
            match pattern.strip_prefix('!') {
                Some(excluded) => new.excluded.push(WildMatch::new(excluded)),
                None if has_wildcard(pattern) => new.wild.push(WildMatch::new(pattern)),
                None => drop(new.exact.insert(pattern.to_owned())),
            }
            new.written.push(pattern.to_owned());
        }
        if new.exact.is_empty() && new.wild.is_empty() && !new.excluded.is_empty() {
            new.wild.push(WildMatch::new("*"));
        }
        new
    }

    pub fn matches(&self, text: &str) -> bool {
        (self.spells_out(text) || self.wild.iter().any(|pattern| pattern.matches(text)))
            && !self.excluded.iter().any(|pattern| pattern.matches(text))
    }

    /// For a `match`, which starts writes. An `except` or a guard only stops them, and goes by `matches`.
    pub fn takes(&self, kind: GroupKind) -> bool {
        self.matches(kind.name())
            && (!kind.requires_explicit_match() || self.spells_out(kind.name()))
    }

    pub fn spells_out(&self, text: &str) -> bool {
        self.exact.contains(text)
    }

    pub fn literal_keys(&self) -> impl Iterator<Item = &str> {
        self.exact.iter().map(String::as_str)
    }

    pub fn has_wildcards(&self) -> bool {
        !self.wild.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.exact.is_empty() && self.wild.is_empty()
    }
}

pub(crate) fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// For a message: `` `a` ``, or `` `[a, b*]` ``.
impl fmt::Display for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match &self.written[..] {
            [only] => only.clone(),
            several => format!("[{}]", several.join(", ")),
        };
        f.write_str(&quote(&text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_patterns_match() {
        let cases: [(&[&str], &str, bool); 9] = [
            (&["a*"], "a/b", true),
            (&["a?"], "a", false),
            (&["a?"], "aé", true),
            (&["a"], "A", false),
            (&["a"], "ab", false),
            (&["!a"], "b", true),
            (&["!a", "a"], "a", false),
            (&["*"], "", true),
            (&[], "", false),
        ];
        for (patterns, text, expected) in cases {
            assert_eq!(
                Patterns::new(patterns.iter().copied()).matches(text),
                expected,
                "{patterns:?} on {text:?}"
            );
        }
    }
}
