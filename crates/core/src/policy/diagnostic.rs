//! What is wrong with a policy: position, cause and fix.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::model::ValidationError;
use crate::model::text::escape_control_chars;

impl ValidationError {
    pub(crate) fn at(self, span: &Range<usize>) -> Located {
        Located {
            mistake: self,
            span: span.clone(),
        }
    }
}

/// A mistake and the bytes that it is about.
#[derive(Debug)]
pub(crate) struct Located {
    pub mistake: ValidationError,
    pub span: Range<usize>,
}

/// A mistake in a named parameter or file. Lines and columns count from 1, columns in characters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub origin: String,
    pub line: usize,
    pub column: usize,
    pub mistake: ValidationError,
    source_line: String,
    marked: Range<usize>,
}

impl Diagnostic {
    pub(crate) fn new(origin: &str, text: &str, Located { mistake, span }: Located) -> Self {
        let start =
            text.floor_char_boundary(span.start.min(text.trim_end_matches(['\r', '\n']).len()));
        let line_start = text[..start].rfind(['\r', '\n']).map_or(0, |at| at + 1);
        let line_end = text[start..]
            .find(['\r', '\n'])
            .map_or(text.len(), |at| start + at);
        let end = text.floor_char_boundary(span.end.clamp(start, line_end));
        let before = &text[..line_start];
        Self {
            origin: escape_control_chars(origin).into_owned(),
            line: 1 + before.matches(['\r', '\n']).count() - before.matches("\r\n").count(),
            column: 1 + text[line_start..start].chars().count(),
            mistake,
            source_line: text[line_start..line_end].to_owned(),
            marked: start - line_start..end - line_start,
        }
    }

    /// With the source line and a caret, in ANSI colours.
    pub fn render(&self) -> String {
        let snippet = Snippet::source(&self.source_line)
            .line_start(self.line)
            .path(&self.origin)
            .annotation(AnnotationKind::Primary.span(self.marked.clone()));
        let group = Level::ERROR
            .primary_title(&self.mistake.message)
            .element(snippet)
            .element(Level::HELP.message(&self.mistake.help));
        Renderer::styled().term_width(100).render(&[group])
    }
}

/// One line, for logs. It leaves the source out: a SecureString below the path may not be a policy at all.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}:{}:{}: {}",
            self.origin, self.line, self.column, self.mistake
        )
    }
}

/// In the order of the parameters or files, and of their text.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n"))]
pub struct InvalidPolicy(pub Vec<Diagnostic>);
