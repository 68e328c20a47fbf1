//! The file of tuned scripts that users check in. Every later release must read each version.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const VERSION: u32 = 1;

const HEADING: &str = "# Written by `Tuning::save`, for `#[tuned]`. An edited entry is ignored.\n";

/// The fastest script of one kernel on one device, at sizes like these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub kernel: String,
    /// Its choices and its specialised sizes, as in `f32, 4, p = 8`.
    pub instance: String,
    /// Of the kernel's text when it was tuned.
    pub fingerprint: String,
    pub device: String,
    pub schedules: Schedules,
    pub script: String,
    /// Of all the other fields.
    pub checksum: String,
    pub sizes: BTreeMap<String, i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Schedules {
    Gpu,
    Cpu,
}

#[derive(Serialize, Deserialize)]
struct File {
    version: u32,
    #[serde(default)]
    entry: Vec<Entry>,
}

/// The 64-bit FNV-1a hash of the words, each followed by a space. Files hold it, so it is fixed.
pub fn digest<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let bytes = words.into_iter().flat_map(|word| word.bytes().chain(*b" "));
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", bytes.fold(0xcbf2_9ce4_8422_2325, step))
}

impl Entry {
    /// Spacing and line ends do not count, since editors and git change them.
    fn expected_checksum(&self) -> String {
        let Entry { kernel, instance, fingerprint, device, schedules, script, sizes, .. } = self;
        let kind = if *schedules == Schedules::Gpu { "gpu" } else { "cpu" };
        let sizes = String::from_iter(sizes.iter().map(|(name, size)| format!("{name}={size} ")));
        let fields: [&str; 7] = [kernel, instance, fingerprint, device, kind, script, &sizes];
        digest(fields.into_iter().flat_map(str::split_whitespace))
    }

    pub fn sealed(self) -> Entry {
        Entry { checksum: self.expected_checksum(), ..self }
    }

    pub fn is_edited(&self) -> bool {
        self.checksum != self.expected_checksum()
    }

    /// The launches that it serves.
    fn place(&self) -> impl Ord + use<> {
        let classes = Vec::from_iter(self.sizes.values().map(|size| size.checked_ilog2()));
        let names = [&self.kernel, &self.instance, &self.device].map(String::clone);
        (names, self.schedules == Schedules::Gpu, classes)
    }
}

/// An error finishes a sentence about the file.
pub fn entries(text: &str) -> Result<Vec<Entry>, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let unreadable = |error: toml::de::Error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        let line = 1 + before.iter().filter(|byte| **byte == b'\n').count();
        format!("cannot be read at line {line}: {}", error.message())
    };
    match toml::from_str::<Versioned>(text).map_err(unreadable)?.version {
        VERSION => Ok(toml::from_str::<File>(text).map_err(unreadable)?.entry),
        other => Err(format!("has version {other}, and this release reads version {VERSION}")),
    }
}

/// The file with `new` in place of any entry for the same launches, and of the kernel's stale ones.
pub fn with_entry(text: &str, new: Entry) -> Result<String, String> {
    let mut entry = entries(text)?;
    let is_stale = |old: &Entry| old.kernel == new.kernel && old.fingerprint != new.fingerprint;
    entry.retain(|old| old.place() != new.place() && !is_stale(old));
    entry.push(new);
    entry.sort_by_cached_key(Entry::place);
    let text = toml::to_string(&File { version: VERSION, entry });
    Ok(HEADING.to_owned() + &text.expect("an entry holds nothing that TOML refuses"))
}
