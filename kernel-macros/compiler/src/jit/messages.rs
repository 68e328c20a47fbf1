//! Diagnostics as text that shows the line, for a program that has no `rustc` to print them.

use crate::diagnostics::{Diagnostic, Severity};
use crate::syntax::SpanTable;
use kernel_ir::Span;
use std::fmt::Write;

/// The most characters of a line that are shown on either side of a mistake's start.
const REACH: usize = 80;

/// Why a text did not compile.
#[derive(Clone, Debug)]
pub struct Failure {
    pub message: String,
    /// Of the first error, counted from 1.
    pub line: Option<usize>,
    /// Whether the compiler caught a mistake of its own.
    pub is_bug: bool,
}

impl Failure {
    pub fn new(message: impl ToString) -> Failure {
        Failure { message: message.to_string(), line: None, is_bug: false }
    }

    pub fn at(text: &str, message: &str, place: (usize, usize)) -> Failure {
        let message = format!("{message}{}", excerpt(text, place, place));
        Failure { message, line: Some(place.0), is_bug: false }
    }
}

pub struct Messages<'a> {
    pub text: &'a str,
    pub spans: &'a SpanTable,
    /// Where to point when a diagnostic is about the whole kernel.
    pub whole: Span,
}

impl Messages<'_> {
    pub fn failure(&self, diagnostics: &[Diagnostic]) -> Failure {
        let errors = || diagnostics.iter().filter(|each| each.severity != Severity::Warning);
        let message = Vec::from_iter(errors().map(|error| self.show(error))).join("\n\n");
        Failure {
            message,
            line: errors().next().map(|error| self.ends(error.span)[0].0),
            is_bug: errors().any(|error| error.severity == Severity::Bug),
        }
    }

    pub fn show(&self, diagnostic: &Diagnostic) -> String {
        let excerpt = |span| {
            let [start, end] = self.ends(span);
            excerpt(self.text, start, end)
        };
        let mut text = diagnostic.message.clone() + &excerpt(diagnostic.span);
        for (span, note) in &diagnostic.notes {
            let _ = write!(text, "\nnote: {note}{}", excerpt(*span));
        }
        if diagnostic.severity == Severity::Bug {
            text += "\nnote: this is a bug in the kernel compiler, not in the kernel";
        }
        text.extend(diagnostic.help.iter().map(|help| format!("\nhelp: {help}")));
        text
    }

    fn ends(&self, span: Span) -> [(usize, usize); 2] {
        self.spans.lines_and_columns(if span == Span::default() { self.whole } else { span })
    }
}

fn excerpt(text: &str, (number, column): (usize, usize), end: (usize, usize)) -> String {
    let line = text.lines().nth(number.saturating_sub(1)).unwrap_or_default();
    let skipped = column.saturating_sub(REACH);
    let shown = line.chars().skip(skipped).take(2 * REACH);
    let shown = Vec::from_iter(shown.map(|c| if c.is_control() { ' ' } else { c }));
    let last = if end.0 == number { end.1.saturating_sub(skipped) } else { usize::MAX };
    let marks = "^".repeat(last.min(shown.len()).saturating_sub(column - skipped).max(1));
    let (margin, indent) = (" ".repeat(number.to_string().len()), " ".repeat(column - skipped));
    let (shown, column) = (String::from_iter(shown), column + 1);
    format!(
        "\n{margin}--> line {number}, column {column}\n{number} | {shown}\n{margin} | {indent}{marks}"
    )
}
