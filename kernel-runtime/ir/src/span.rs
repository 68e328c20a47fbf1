use serde::{Deserialize, Serialize};

/// A run of the macro's tokens, as positions in the parser's table of them.
///
/// Unlike a `proc_macro` span it can cross threads. The default stands for the whole kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    pub first: u32,
    pub last: u32,
}

impl Span {
    pub fn to(self, end: Span) -> Span {
        Span { first: self.first, last: end.last }
    }
}
