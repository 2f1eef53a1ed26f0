//! Valid policies, damaged at random.

use nodetag_core::policy::{Policy, Source};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::{files, random};

const PIECES: &[&str] = &[
    "", " ", "\n", "\r\n", "\r", "\t", "- ", ": ", ",", "#", "[", "]", "{", "}", "\"", "'", "\\",
    "*", "&a ", "*a", "!", "!!", "<<: ", "? ", "|", ">", "---\n", "...\n", "%", "~", "${", "é",
    "部", "\u{feff}", "\u{a0}", "\u{1b}", "\0", "\u{2028}",
];

fn valid() -> impl Strategy<Value = String> {
    let examples: Vec<_> = files("infra/policies", "yaml")
        .into_iter()
        .map(|(_, text)| text)
        .collect();
    prop_oneof![3 => select(examples), 1 => random::policy(true).prop_map(|json| format!("{json:#}"))]
}

proptest! {
    #![proptest_config(random::config(2000))]

    #[test]
    fn the_parser_never_panics_and_points_inside_the_text(
        mut text in valid(),
        edits in prop::collection::vec((any::<Index>(), 0..6usize, select(PIECES)), 1..5),
    ) {
        for (at, cut, piece) in edits {
            let start = text.floor_char_boundary(at.index(text.len() + 1));
            text.replace_range(start..text.floor_char_boundary(start + cut), piece);
        }
        let Err(invalid) = Policy::parse(&[Source::file("policy", &text)]) else { return Ok(()) };
        let (error, plain) = (&invalid.0[0], text.replace("\r\n", "\n"));
        let line = plain.split(['\n', '\r']).nth(error.line - 1);
        prop_assert!(line.is_some_and(|line| (1..=line.chars().count() + 1).contains(&error.column)), "{error}");
        prop_assert!(!error.mistake.message.is_empty() && !error.mistake.help.is_empty());
        prop_assert!(!error.to_string().contains(char::is_control), "{error:?}");
        let place = format!("policy:{}:", error.line);
        prop_assert!(error.render().contains(&place), "{}", error.render());
    }
}
