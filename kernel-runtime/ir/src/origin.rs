//! What a kernel can be compiled from again, while the program runs.

use serde::{Deserialize, Serialize};

/// All that the parser read for one call of the macro, or for one text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub text: String,
    /// The name and contents of each file, in the order of reading.
    pub files: Vec<(String, String)>,
}

/// One instance of one kernel of a source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub source: Source,
    /// Positions among the source's kernels, and among that kernel's instances.
    pub kernel: usize,
    pub instance: usize,
    /// The sizes that `#[specialise]` names.
    pub specialised: Vec<String>,
}

impl Origin {
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("an origin holds nothing that postcard refuses")
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Origin, postcard::Error> {
        postcard::from_bytes(bytes)
    }
}
