//! The one definition of equal policy text. Editors, git and the AWS CLI change a text in ways that have no meaning.

/// Removes a byte order mark, carriage returns before line feeds, leading line breaks, and trailing whitespace.
/// Leading spaces are YAML indentation, and a block scalar can include trailing whitespace, so those are kept.
pub(crate) fn normalize_text(text: &str) -> String {
    let mut body = text.trim_start_matches(['\u{feff}', '\r', '\n']);
    if !body.split_whitespace().any(is_block_scalar_header) {
        body = body.trim_end_matches([' ', '\r', '\n']);
    }
    body.replace("\r\n", "\n")
}

/// Matches a word such as `|`, `>-` or `|2+`.
fn is_block_scalar_header(word: &str) -> bool {
    let is_indicator = |c: char| c.is_ascii_digit() || matches!(c, '+' | '-');
    matches!(word.trim_end_matches(is_indicator), "|" | ">")
}

pub(crate) fn is_same_text(a: &str, b: &str) -> bool {
    normalize_text(a) == normalize_text(b)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "tags:\n  Team: web\n";

    #[test]
    fn encoding_and_trailing_whitespace_are_ignored() {
        for text in [
            "\ntags:\n  Team: web",
            "\u{feff}tags:\r\n  Team: web\r\n",
            "tags:\n  Team: web \n\n",
        ] {
            assert!(is_same_text(text, TEXT), "{text:?}");
        }
    }

    #[test]
    fn trailing_whitespace_of_a_block_scalar_is_compared() {
        for (header, ending) in [("|-", " \n"), ("|+", "\n\n"), (">", "")] {
            let text = format!("tags:\n  Team: {header}\n    web");
            assert!(!is_same_text(&format!("{text}\n"), &(text + ending)));
        }
    }

    #[test]
    fn indentation_values_and_comments_are_compared() {
        for text in [
            "  tags:\n  Team: web\n",
            "tags:\n  Team: web\u{a0}\n",
            "tags:\n  Team: web # shop\n",
        ] {
            assert!(!is_same_text(text, TEXT), "{text:?}");
        }
    }
}
