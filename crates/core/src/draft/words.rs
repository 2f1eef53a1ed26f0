//! Which keys, and which values, mean the same.

use crate::model::Tags;
use crate::model::tag::normalize_case;

const SEPARATORS: [char; 4] = ['-', '_', '.', ' '];
const ENVIRONMENT: &str = "environment";
/// The words for each thing that is worth a tag on a node, the usual one first. Other keys can start backups or
/// schedules, so they are drafted only when somebody names them.
const MEANINGS: [&[&str]; 6] = [
    &["costcenter", "costcentre", "costctr"],
    &[ENVIRONMENT, "env", "environmentname", "envname"],
    &["team", "teamname", "squad"],
    &["owner", "ownedby"],
    &["project", "projectname", "proj"],
    &["application", "app", "applicationname", "appname"],
];
const ENVIRONMENTS: [&[&str]; 5] = [
    &["production", "prod", "prd"],
    &["staging", "stage", "stg"],
    &["development", "dev"],
    &["test", "testing", "tst"],
    &["sandbox", "sbx"],
];

/// What is alike in all spellings of a key: `Acme:Cost-Centre` has the prefix `acme` and the word `costcenter`.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Stem {
    pub prefix: String,
    pub word: String,
}

fn bare(key: &str) -> String {
    normalize_case(key).replace(SEPARATORS, "")
}

impl Stem {
    pub fn of(key: &str) -> Self {
        let bare = bare(key);
        let (prefix, word) = bare.rsplit_once(':').unwrap_or(("", &bare));
        let meaning = MEANINGS.iter().find(|words| words.contains(&word));
        Self {
            prefix: prefix.to_owned(),
            word: meaning.map_or(word, |words| words[0]).to_owned(),
        }
    }

    pub fn has_a_meaning(&self) -> bool {
        MEANINGS.iter().any(|words| words[0] == self.word)
    }

    pub fn is_an_environment(&self) -> bool {
        self.word == ENVIRONMENT
    }
}

/// Whether the key uses another word than the usual one, as `Squad` does.
pub(super) fn is_a_synonym(key: &str) -> bool {
    let bare = bare(key);
    let word = bare.rsplit(':').next().unwrap_or_default();
    MEANINGS.iter().any(|words| words[1..].contains(&word))
}

/// Whether the key is a synonym, and the tags have the usual word too, with another value.
pub(super) fn disagrees(key: &str, value: &str, tags: &Tags) -> bool {
    if !is_a_synonym(key) {
        return false;
    }
    let stem = Stem::of(key);
    let meant = |value| value_stem(value, stem.is_an_environment());
    let mut usual = tags
        .iter()
        .filter(|(other, _)| Stem::of(other) == stem && !is_a_synonym(other));
    usual.any(|(_, other_value)| meant(other_value) != meant(value))
}

/// What is alike in all spellings of a value. Separators can tell two codes apart, so only those in words are ignored.
pub(super) fn value_stem(value: &str, is_an_environment: bool) -> String {
    let text = normalize_case(value);
    let synonyms = ENVIRONMENTS.iter().find(|words| words.contains(&&*text));
    match synonyms.filter(|_| is_an_environment) {
        Some(words) => words[0].to_owned(),
        None if text.contains(|c: char| c.is_numeric() || c == '@') => text,
        None => text.replace(SEPARATORS, "-"),
    }
}

/// Whether it means itself in a pattern, a placeholder and a comment.
pub(super) fn is_plain(text: &str) -> bool {
    let is_allowed = |c: char| c.is_alphanumeric() || "-_. :/@+=&()".contains(c);
    !text.trim().is_empty() && text.chars().all(is_allowed)
}
