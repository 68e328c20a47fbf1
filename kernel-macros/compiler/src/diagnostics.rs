//! Errors and warnings, in the user's own names.

use kernel_ir::Span;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub span: Span,
    pub message: String,
    /// What to write instead.
    pub help: Option<String>,
    /// Other places that take part.
    pub notes: Vec<(Span, String)>,
    /// The name by which a kernel can allow this warning.
    pub lint: Option<Lint>,
}

/// A kind of warning that `#[allow(…)]` on a kernel turns off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lint {
    SequentialLoop,
    TruncatedDivision,
    SchedulerBug,
    SizeHidesConst,
    CostlySum,
    StaleTuning,
    NegativeRemainder,
    ReadBeforeWritten,
}

impl Lint {
    pub const ALL: [Lint; 8] = [
        Lint::SequentialLoop,
        Lint::TruncatedDivision,
        Lint::SchedulerBug,
        Lint::SizeHidesConst,
        Lint::CostlySum,
        Lint::StaleTuning,
        Lint::NegativeRemainder,
        Lint::ReadBeforeWritten,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Lint::SequentialLoop => "sequential_loop",
            Lint::TruncatedDivision => "truncated_division",
            Lint::SchedulerBug => "scheduler_bug",
            Lint::SizeHidesConst => "size_hides_const",
            Lint::CostlySum => "costly_sum",
            Lint::StaleTuning => "stale_tuning",
            Lint::NegativeRemainder => "negative_remainder",
            Lint::ReadBeforeWritten => "read_before_written",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Warning,
    /// The kernel or its schedule is wrong, or asks for what the compiler cannot do.
    Error,
    /// The compiler caught its own mistake.
    Bug,
}

pub type Result<T> = std::result::Result<T, Diagnostic>;

impl Diagnostic {
    pub fn error(span: Span, message: impl Into<String>) -> Diagnostic {
        let message = message.into();
        let (severity, notes) = (Severity::Error, Vec::new());
        Diagnostic { severity, span, message, help: None, notes, lint: None }
    }

    pub fn warning(span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..Diagnostic::error(span, message) }
    }

    pub fn bug(span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Bug, ..Diagnostic::error(span, message) }
    }

    pub fn help(self, help: impl Into<String>) -> Diagnostic {
        Diagnostic { help: Some(help.into()), ..self }
    }

    /// Lets a kernel allow this warning. The message that Rust prints then ends by saying how.
    pub fn named(self, lint: Lint) -> Diagnostic {
        Diagnostic { lint: Some(lint), ..self }
    }

    pub fn note(mut self, span: Span, note: impl Into<String>) -> Diagnostic {
        self.notes.push((span, note.into()));
        self
    }

    /// Each once, in order. Instances and schedules of one kernel repeat each other's.
    pub fn distinct(all: impl IntoIterator<Item = Diagnostic>) -> Vec<Diagnostic> {
        let mut seen = std::collections::HashSet::new();
        all.into_iter().filter(|each| seen.insert((each.span, each.message.clone()))).collect()
    }

    /// Offers the known name nearest to a misspelt one, if any is near.
    pub fn nearest<'a>(self, name: &str, known: impl IntoIterator<Item = &'a str>) -> Diagnostic {
        let distance = |other: &str| strsim::damerau_levenshtein(name, other);
        match known.into_iter().min_by_key(|other| distance(other)) {
            Some(other) if distance(other) <= name.len().div_ceil(3) => {
                self.help(format!("did you mean `{other}`?"))
            }
            _ => self,
        }
    }
}
