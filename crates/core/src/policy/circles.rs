//! Keys that read each other with `{tag:KEY}` must not do so in a circle.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::ValidationError;
use crate::model::text::quote;

/// The planner follows such a chain by recursion.
const LONGEST_CHAIN: usize = 32;

/// For each key, those that it reads in any rule.
#[derive(Clone, Debug, Default)]
pub struct KeyReads(BTreeMap<String, BTreeSet<String>>);

/// Keys that each read the next.
pub struct BadChain {
    pub keys: Vec<String>,
    pub mistake: ValidationError,
}

impl KeyReads {
    pub fn add(&mut self, key: &str, read: &str) {
        let reads = self.0.entry(key.to_owned()).or_default();
        reads.insert(read.to_owned());
    }

    pub fn check(&self) -> Result<(), BadChain> {
        let mut lengths = BTreeMap::new();
        let mut keys = self.0.keys();
        keys.try_for_each(|key| self.measure(key, &mut Vec::new(), &mut lengths).map(drop))
    }

    /// The length of the longest chain from this key. `path` has the keys that lead to it.
    fn measure<'k>(
        &'k self,
        key: &'k str,
        path: &mut Vec<&'k str>,
        lengths: &mut BTreeMap<&'k str, usize>,
    ) -> Result<usize, BadChain> {
        if let Some(start) = path.iter().position(|earlier| *earlier == key) {
            return Err(circle(&[&path[start..], &[key]].concat()));
        }
        let known = lengths.get(key).copied();
        if path.len() + known.unwrap_or(1) > LONGEST_CHAIN {
            return Err(too_long(&[path, &[key][..]].concat()));
        }
        if let Some(length) = known {
            return Ok(length);
        }
        path.push(key);
        let mut length = 1;
        for read in self.0.get(key).into_iter().flatten() {
            length = length.max(1 + self.measure(read, path, lengths)?);
        }
        path.pop();
        lengths.insert(key, length);
        Ok(length)
    }
}

fn bad_chain(keys: &[&str], mistake: ValidationError) -> BadChain {
    let keys = keys.iter().map(|key| (*key).to_owned()).collect();
    BadChain { keys, mistake }
}

fn circle(keys: &[&str]) -> BadChain {
    let names: Vec<_> = keys.iter().map(|key| quote(key)).collect();
    let cause = format!(
        "keys read each other in a circle: {}",
        names.join(" reads ")
    );
    let fix = match keys {
        [_, _] => {
            "to keep a resource's own value, use `defaults`; to correct its spelling, use `spellings`"
        }
        _ => "give one of them a value that does not use `{tag:…}`",
    };
    bad_chain(keys, ValidationError::new(cause, fix))
}

fn too_long(keys: &[&str]) -> BadChain {
    let cause = format!(
        "more than {LONGEST_CHAIN} keys read each other in a row, from {} on",
        quote(keys[0])
    );
    bad_chain(
        keys,
        ValidationError::new(cause, "make each key read the last one directly"),
    )
}
