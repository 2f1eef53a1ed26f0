//! The tag that records which of a resource's tags nodetag wrote.
//!
//! ```text
//! nodetag:owned = 1:<fingerprints>[:<fingerprints of ASG tags that do not propagate>]
//! ```
//!
//! The format is stored on users' resources: every later release must read it.

use std::collections::BTreeSet;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use super::resource_type::ResourceType;
use super::tag::{MARKER, Tags};

/// The first 5 characters of base64url(SHA-256(key, a zero byte, value)). 49 of them fit in one tag value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Fingerprint([u8; 5]);

impl Fingerprint {
    pub fn new(key: &str, value: &str) -> Self {
        let digest = Sha256::new()
            .chain_update(key)
            .chain_update([0])
            .chain_update(value)
            .finalize();
        let encoded = URL_SAFE_NO_PAD.encode(&digest[..4]);
        Self(std::array::from_fn(|index| encoded.as_bytes()[index]))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marker {
    /// The owned tags of a resource with this marker, including one that inherited the marker at launch.
    pub(crate) main: BTreeSet<Fingerprint>,
    /// The ASG's owned tags that do not propagate.
    pub(crate) asg_only: BTreeSet<Fingerprint>,
}

/// The result of parsing a resource's marker tag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MarkerState {
    Absent,
    Readable(Marker),
    Unreadable,
    LaterVersion,
}

impl MarkerState {
    pub fn from_tags(resource_type: ResourceType, tags: &Tags) -> Self {
        let Some(text) = tags.get(MARKER) else {
            return Self::Absent;
        };
        let (version, lists) = text.split_once(':').unwrap_or_default();
        if version != "1" {
            let is_later_version = version.starts_with(|c| ('1'..='9').contains(&c))
                && version.bytes().all(|b| b.is_ascii_digit());
            return if is_later_version {
                Self::LaterVersion
            } else {
                Self::Unreadable
            };
        }
        let (main, asg_only) = lists.split_once(':').unwrap_or((lists, ""));
        match (parse_fingerprints(main), parse_fingerprints(asg_only)) {
            (Some(main), Some(asg_only)) if resource_type.is_asg() => {
                Self::Readable(Marker { main, asg_only })
            }
            (Some(main), Some(_)) => Self::Readable(Marker {
                main,
                ..Marker::default()
            }),
            _ => Self::Unreadable,
        }
    }

    pub fn owns(&self, key: &str, value: &str) -> bool {
        let Self::Readable(marker) = self else {
            return false;
        };
        let fingerprint = Fingerprint::new(key, value);
        marker.main.contains(&fingerprint) || marker.asg_only.contains(&fingerprint)
    }
}

fn parse_fingerprints(list: &str) -> Option<BTreeSet<Fingerprint>> {
    let (chunks, remainder) = list.as_bytes().as_chunks();
    let is_valid = remainder.is_empty()
        && list
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_');
    is_valid.then(|| chunks.iter().copied().map(Fingerprint).collect())
}

impl Marker {
    pub fn is_empty(&self) -> bool {
        self.main.is_empty() && self.asg_only.is_empty()
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format_list = |set: &BTreeSet<Fingerprint>| {
            set.iter()
                .flat_map(|fingerprint| fingerprint.0)
                .map(char::from)
                .collect::<String>()
        };
        write!(f, "1:{}", format_list(&self.main))?;
        if !self.asg_only.is_empty() {
            write!(f, ":{}", format_list(&self.asg_only))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_marker(resource_type: ResourceType, text: &str) -> MarkerState {
        MarkerState::from_tags(resource_type, &Tags::from([(MARKER.into(), text.into())]))
    }

    #[test]
    fn version_1_round_trips_in_the_published_format() {
        let marker = Marker {
            main: [
                Fingerprint::new("Team", "web"),
                Fingerprint::new("Env", "prod"),
            ]
            .into(),
            asg_only: [Fingerprint::new("Backup", "daily")].into(),
        };
        assert_eq!(marker.to_string(), "1:_4R-SmkCOQ:7n5DO");
        assert_eq!(
            parse_marker(ResourceType::Asg, "1:_4R-SmkCOQ:7n5DO"),
            MarkerState::Readable(marker)
        );
    }

    #[test]
    fn second_list_applies_only_to_an_asg() {
        assert!(parse_marker(ResourceType::Asg, "1::7n5DO").owns("Backup", "daily"));
        assert!(!parse_marker(ResourceType::Instance, "1::7n5DO").owns("Backup", "daily"));
    }

    #[test]
    fn malformed_marker_is_distinguished_from_a_later_version() {
        for text in [
            "",
            "oops",
            "1",
            "1:abc",
            "1:abc e",
            "1:a:b:c",
            "0:aaaaa",
            "1:éééa",
        ] {
            assert_eq!(
                parse_marker(ResourceType::Asg, text),
                MarkerState::Unreadable,
                "{text}"
            );
        }
        assert_eq!(
            parse_marker(ResourceType::Asg, "10:x"),
            MarkerState::LaterVersion
        );
    }

    #[test]
    fn largest_marker_fits_in_a_tag_value() {
        let mut fingerprints = (0..49).map(|index| Fingerprint::new(&index.to_string(), ""));
        let marker = Marker {
            asg_only: fingerprints.by_ref().take(9).collect(),
            main: fingerprints.collect(),
        };
        assert_eq!(marker.to_string().len(), 248);
    }
}
