//! Generated source that knows how to become simpler, and how to say the same in plainer words.

use std::fmt;

#[derive(Clone, Debug)]
pub enum Text {
    Plain(String),
    Joined(Vec<Text>),
    /// Something that shrinking may replace by the plain string.
    Replaceable(Box<Text>, String),
    /// Two forms of one meaning, in which `$0` and `$1` stand for the parts. `{:#}` shows the second.
    Spelled([String; 2], Vec<Text>),
}

/// Joins strings and texts.
macro_rules! text {
    ($($part:expr),* $(,)?) => {
        $crate::text::Text::Joined(vec![$($crate::text::Text::from($part)),*])
    };
}
pub(crate) use text;

impl Text {
    pub fn optional(self) -> Text {
        self.or("")
    }

    pub fn or(self, simpler: impl Into<String>) -> Text {
        Text::Replaceable(Box::new(self), simpler.into())
    }

    pub fn spelled(
        written: impl Into<String>,
        plain: impl Into<String>,
        parts: impl Into<Vec<Text>>,
    ) -> Text {
        Text::Spelled([written.into(), plain.into()], parts.into())
    }

    /// Makes the replacement that has `skip` others before it, if there is one.
    fn simplify(&mut self, skip: &mut usize) -> bool {
        match self {
            Text::Plain(_) => false,
            Text::Joined(parts) | Text::Spelled(_, parts) => {
                parts.iter_mut().any(|part| part.simplify(skip))
            }
            Text::Replaceable(_, simpler) if *skip == 0 => {
                *self = Text::from(simpler.clone());
                true
            }
            Text::Replaceable(inner, _) => {
                *skip -= 1;
                inner.simplify(skip)
            }
        }
    }

    /// A text that still `fails`, and that no single replacement leaves failing.
    pub fn shrink(mut self, mut fails: impl FnMut(&Text) -> bool) -> Text {
        let (mut position, mut improved) = (0, false);
        loop {
            let mut simpler = self.clone();
            if !simpler.simplify(&mut { position }) {
                if !improved {
                    return self;
                }
                (position, improved) = (0, false);
            } else if fails(&simpler) {
                (self, improved) = (simpler, true);
            } else {
                position += 1;
            }
        }
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Text {
        Text::Plain(text.to_owned())
    }
}

impl From<String> for Text {
    fn from(text: String) -> Text {
        Text::Plain(text)
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Text::Plain(text) => f.write_str(text),
            Text::Joined(parts) => parts.iter().try_for_each(|part| part.fmt(f)),
            Text::Replaceable(inner, _) => inner.fmt(f),
            Text::Spelled(forms, parts) => {
                let mut pieces = forms[usize::from(f.alternate())].split('$');
                f.write_str(pieces.next().unwrap_or_default())?;
                pieces.try_for_each(|piece| {
                    parts[usize::from(piece.starts_with('1'))].fmt(f)?;
                    f.write_str(&piece[1..])
                })
            }
        }
    }
}
