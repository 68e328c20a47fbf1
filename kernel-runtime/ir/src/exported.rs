//! A kernel as another call of the macro receives it.

use crate::{Program, Type};
use serde::{Deserialize, Serialize};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What one of a kernel's generics is in an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Choice {
    Type(Type),
    /// Never negative.
    Size(i64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exported {
    /// If it is a struct, and not a kernel.
    pub structure: Option<std::sync::Arc<crate::Structure>>,
    pub generics: Vec<String>,
    pub instances: Vec<(Vec<Choice>, Program)>,
}

impl Exported {
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(&(VERSION, self))
            .expect("a program holds nothing that postcard refuses")
    }

    /// `None` if another version wrote them.
    pub fn from_bytes(bytes: &[u8]) -> Option<Exported> {
        let (_, rest) =
            postcard::take_from_bytes::<&str>(bytes).ok().filter(|own| own.0 == VERSION)?;
        let mut exported: Exported = postcard::from_bytes(rest).ok()?;
        exported.instances.iter_mut().for_each(|instance| instance.1.link_rules());
        Some(exported)
    }
}
