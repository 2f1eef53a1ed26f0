//! For a comment on a pull request. Other people's text stays inside code, where it can neither format nor mention.

use nodetag_core::model::text::{escape_control_chars, pluralize};

/// GitHub takes 65,536 characters, and a workflow may add a few of its own.
const COMMENT_BYTES: usize = 64_000;
/// Of a part that others follow.
const PART_BYTES: usize = COMMENT_BYTES / 4;

fn backticks(around: &str, at_least: usize) -> String {
    let longest = around.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}

/// For a table's cell.
pub fn code(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let fence = backticks(text, 1);
    let padding = if fence.len() > 1 { " " } else { "" };
    format!(
        "{fence}{padding}{}{padding}{fence}",
        escape_control_chars(text).replace('|', "\\|")
    )
}

/// The first lines that fit in so many bytes, and how many are left.
fn fitting(text: &str, bytes: usize) -> (&str, usize) {
    if text.len() <= bytes {
        return (text, 0);
    }
    let end = text[..text.floor_char_boundary(bytes)]
        .rfind('\n')
        .map_or(0, |at| at + 1);
    (&text[..end], text[end..].lines().count())
}

fn cut_note(lines: usize) -> String {
    let note = format!(
        "\n**Cut to fit a comment:** {} more. `--output json` has everything.\n",
        pluralize(lines, "line")
    );
    if lines > 0 { note } else { String::new() }
}

pub fn within_a_comment(markdown: &str) -> String {
    let (shown, left) = fitting(markdown, COMMENT_BYTES);
    format!("{shown}{}", cut_note(left))
}

/// `lead` is Markdown, and `styled` is text as a terminal would get it.
pub fn with_listing(lead: &str, styled: &str) -> String {
    if styled.trim().is_empty() {
        return within_a_comment(lead);
    }
    let mut comment = Comment::default();
    comment.push(lead, COMMENT_BYTES / 2);
    comment.push_listing(styled, comment.room());
    comment.finish()
}

/// Parts that are each cut to fit.
#[derive(Default)]
pub struct Comment {
    markdown: String,
    lines_cut: usize,
}

impl Comment {
    pub fn new(lead: &str) -> Self {
        let mut comment = Self::default();
        comment.push(lead, PART_BYTES);
        comment
    }

    pub fn add(&mut self, markdown: &str) {
        if !markdown.is_empty() {
            self.push(&format!("\n{markdown}"), PART_BYTES);
        }
    }

    /// `styled` is text as a terminal would get it.
    pub fn add_listing(&mut self, styled: &str) {
        self.push_listing(styled, PART_BYTES);
    }

    /// A listing that takes the room that is left, and opens on a click. The title is nodetag's own.
    pub fn end_with_collapsed(mut self, title: &'static str, styled: &str) -> String {
        if !styled.is_empty() {
            self.markdown += &format!("\n<details>\n<summary>{title}</summary>\n");
            self.push_listing(styled, self.room());
            self.markdown += "\n</details>\n";
        }
        self.finish()
    }

    fn room(&self) -> usize {
        COMMENT_BYTES.saturating_sub(self.markdown.len())
    }

    fn push(&mut self, text: &str, most_bytes: usize) {
        let (shown, lines_cut) = fitting(text, most_bytes.min(self.room()));
        self.markdown += shown;
        self.lines_cut += lines_cut;
    }

    fn push_listing(&mut self, styled: &str, most_bytes: usize) {
        let plain = anstream::adapter::strip_str(styled).to_string();
        // A diff colours a line by its first character.
        let lines = plain.trim().lines();
        let lines = lines.map(|line| line.strip_prefix("  ").unwrap_or(line));
        let listing: String = lines.map(|line| format!("{line}\n")).collect();
        if listing.is_empty() {
            return;
        }
        let fence = backticks(&listing, 3);
        self.markdown += &format!("\n{fence}diff\n");
        self.push(&listing, most_bytes.saturating_sub(2 * fence.len()));
        self.markdown += &format!("{fence}\n");
    }

    pub fn finish(self) -> String {
        self.markdown + &cut_note(self.lines_cut)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_code() {
        assert_eq!(code("@all|\n"), r"`@all\|\n`");
        assert_eq!(code("`a``"), "``` `a`` ```");
        assert_eq!(with_listing("", "```\n# x"), "\n````diff\n```\n# x\n````\n");
    }
}
