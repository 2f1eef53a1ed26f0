//! The right spelling of keys and values. With `Environment: {keys: [env], values: {production: [prd]}}`, all of
//! `env=prd`, `ENV=Production` and `environment=PRD` read as `Environment=production`.

use std::collections::{BTreeMap, HashMap};

use super::pattern::Patterns;
use crate::model::tag::{self, normalize_case};
use crate::model::text::quote;
use crate::model::{TagKey, TagValue, Tags, ValidationError};

/// Of the whole policy.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spellings {
    /// By each spelling, folded: its right key, and how many were listed before it.
    keys: HashMap<String, (TagKey, usize)>,
    values: HashMap<TagKey, ValueSpellings>,
}

#[derive(Clone, Debug, Default)]
struct ValueSpellings {
    /// By each right value and each listed text, folded.
    listed: HashMap<String, TagValue>,
    /// In the policy's order.
    patterns: Vec<(Patterns, TagValue)>,
}

/// A tag as it was written, where that is not the right spelling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misspelt {
    pub key: String,
    pub value: String,
}

/// Tags as the policy reads them. Other spellings of a key are still there, for a policy that names them.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReadTags {
    pub tags: Tags,
    /// By the right key, the tag that its value came from.
    pub originals: BTreeMap<String, Misspelt>,
}

fn listed_twice(text: &str, one: &str, other: &str) -> ValidationError {
    let cause = format!(
        "{} is a spelling of both {} and {}",
        quote(text),
        quote(one),
        quote(other)
    );
    ValidationError::new(cause, "keep it under one; capitals do not count here")
}

impl Spellings {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// The right key itself comes first.
    pub fn add_key(&mut self, right: &TagKey, spelling: &str) -> Result<(), ValidationError> {
        let place = self.keys.len();
        let known = self.keys.entry(normalize_case(spelling));
        let (first, _) = known.or_insert_with(|| (right.clone(), place));
        if first != right {
            return Err(listed_twice(spelling, first, right));
        }
        self.values.entry(right.clone()).or_default();
        Ok(())
    }

    pub fn add_value(
        &mut self,
        key: &TagKey,
        right: &TagValue,
        spellings: &[String],
    ) -> Result<(), ValidationError> {
        let of_key = self.values.entry(key.clone()).or_default();
        let listed = spellings.iter().filter(|text| !text.starts_with('!'));
        for text in [&**right].into_iter().chain(listed.map(String::as_str)) {
            let first = of_key
                .listed
                .entry(normalize_case(text))
                .or_insert(right.clone());
            if first != right {
                return Err(listed_twice(text, first, right));
            }
        }
        let spellings: Vec<_> = spellings.iter().map(|text| normalize_case(text)).collect();
        let patterns = Patterns::new(spellings.iter().map(String::as_str));
        if patterns.has_wildcards() {
            of_key.patterns.push((patterns, right.clone()));
        }
        Ok(())
    }

    pub fn is_right_key(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    fn listing(&self, key: &str) -> Option<&(TagKey, usize)> {
        if self.keys.is_empty() {
            return None;
        }
        let listing = self.keys.get(&normalize_case(key));
        listing.filter(|_| !tag::is_reserved(key))
    }

    /// The right key, if this one is another spelling of it.
    pub fn right_key_of(&self, key: &str) -> Option<&TagKey> {
        let (right, _) = self.listing(key)?;
        (**right != *key).then_some(right)
    }

    /// A value that fits no spelling, or is under any but a right key, stays as it is.
    pub fn right_value<'v>(&'v self, key: &str, value: &'v str) -> &'v str {
        let Some(of_key) = self.values.get(key).filter(|of| !of.listed.is_empty()) else {
            return value;
        };
        let text = normalize_case(value);
        let by_pattern = || {
            let mut patterns = of_key.patterns.iter();
            patterns.find_map(|(patterns, right)| patterns.matches(&text).then_some(right))
        };
        let right = of_key.listed.get(&text).or_else(by_pattern);
        right.map_or(value, |right| right)
    }

    /// By right key, the tags that spell it: the right key first, and then in the order of its list.
    pub fn gather<'t>(&'t self, tags: &'t Tags) -> BTreeMap<&'t str, Vec<(&'t str, &'t str)>> {
        let mut found = Vec::new();
        for (key, value) in tags {
            if let Some((right, place)) = self.listing(key) {
                found.push((*place, **right != **key, &**right, key, value));
            }
        }
        found.sort();
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for (.., right, key, value) in found {
            by_key.entry(right).or_default().push((&**key, &**value));
        }
        by_key
    }

    /// The tag that counts for a key. Only a right key has other spellings.
    pub fn find<'t>(&'t self, key: &str, tags: &'t Tags) -> Option<(&'t str, &'t str)> {
        match tags.get_key_value(key) {
            Some((key, value)) => Some((key, value)),
            None if self.is_right_key(key) => self.gather(tags).get(key)?.first().copied(),
            None => None,
        }
    }

    pub fn read(&self, tags: &Tags) -> ReadTags {
        let mut read = ReadTags {
            tags: tags.clone(),
            originals: BTreeMap::new(),
        };
        for (right, spelt) in self.gather(tags) {
            let (key, value) = spelt[0];
            let right_value = self.right_value(right, value);
            if (key, value) != (right, right_value) {
                read.tags.insert(right.into(), right_value.into());
                read.originals
                    .insert(right.into(), Misspelt::new(key, value));
            }
        }
        read
    }
}

impl Misspelt {
    pub fn new(key: &str, value: &str) -> Self {
        Self {
            key: key.to_owned(),
            value: value.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::model::Tags;
    use crate::policy::{Policy, Source};

    fn spellings(text: &str) -> super::Spellings {
        let source = Source::file("policy", &format!("spellings: {text}"));
        Policy::parse(&[source]).unwrap().spellings
    }

    #[test]
    fn the_right_value_wins_then_plain_text_then_the_first_pattern() {
        let spellings = spellings(
            "{Env: {values: {staging: ['st*', '!stale'], stable: [], other: 's*', prod: [STP]}}}",
        );
        for (value, right) in [
            (" STABLE", "stable"),
            ("stp", "prod"),
            ("Stg", "staging"),
            ("stale", "other"),
            (" Dev", " Dev"),
        ] {
            assert_eq!(spellings.right_value("Env", value), right);
        }
        assert_eq!(spellings.right_value("env", "stg"), "stg");
    }

    #[test]
    fn the_right_key_wins_then_its_other_capitals_then_the_list() {
        let spellings = spellings("{Team: [squad, crew]}");
        let keys = ["Team", "TEAM ", "Squad", "crew"];
        for at in 0..keys.len() {
            let tags = Tags::from_iter(keys[at..].iter().map(|&key| (key.into(), key.into())));
            assert_eq!(spellings.read(&tags).tags["Team"], keys[at]);
        }
    }
}
