//! The files that a kernel includes: the only ones that the compiler reads.

use crate::limits;
use ocl_include::source::Source;
use std::cell::RefCell;
use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// Stands at the start of a line that ocl-include must pass over. No C source has it.
const HIDDEN: char = '\u{1}';

#[derive(Clone, Default)]
pub struct Files {
    /// So far, once for each time.
    read: Rc<RefCell<Vec<(PathBuf, String)>>>,
    /// What an earlier parse of the same tokens read, which then stands for the disk.
    kept: Option<Rc<[(String, String)]>>,
}

/// Serves ocl-include the text of a preamble, then the files that it asks for.
struct Preamble {
    files: Files,
    path: PathBuf,
    text: String,
}

impl Files {
    pub fn kept(contents: &[(String, String)]) -> Files {
        Files { kept: Some(contents.into()), ..Files::default() }
    }

    pub fn contents(&self) -> Vec<(String, String)> {
        self.read.borrow().iter().map(|(path, text)| (shown(path), text.clone())).collect()
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(self.read.borrow().iter().map(|file| file.0.clone()));
        paths.sort();
        paths.dedup();
        paths
    }

    fn read(&self, name: &Path, beside: Option<&Path>) -> io::Result<(PathBuf, String)> {
        let count = self.read.borrow().len();
        if count >= limits::INCLUDES {
            let limit = limits::INCLUDES;
            return Err(io::Error::other(format!(
                "including `{}` passes the limit of {limit} included files",
                name.display()
            )));
        }
        let file = match self.kept.as_ref().and_then(|kept| kept.get(count)) {
            Some((path, text)) => (PathBuf::from(path), text.clone()),
            None => Files::load(name, beside)?,
        };
        self.read.borrow_mut().push(file.clone());
        Ok(file)
    }

    /// Looks beside the file that names it, then beside `Cargo.toml`.
    fn load(name: &Path, beside: Option<&Path>) -> io::Result<(PathBuf, String)> {
        let root = std::env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from).unwrap_or_default();
        let found = beside
            .into_iter()
            .chain([&*root])
            .map(|directory| directory.join(name))
            .find(|path| path.is_file());
        let Some(path) = found else {
            let name = name.display();
            return Err(io::Error::other(format!(
                "there is no file `{name}` beside the file that names it or beside `Cargo.toml`"
            )));
        };
        let unreadable =
            |error| io::Error::other(format!("`{}` cannot be read: {error}", name.display()));
        let path = path.canonicalize().map_err(unreadable)?;
        let text = std::fs::read_to_string(&path).map_err(unreadable)?;
        Ok((path, text.trim_start_matches('\u{feff}').to_owned()))
    }

    /// The text of `include!(name)`, written at `place`.
    pub fn kernel_text(&self, name: &str, place: proc_macro2::Span) -> Result<String, String> {
        let source = place.local_file();
        let file = self.read(Path::new(name), source.as_deref().and_then(Path::parent));
        file.map(|(_, text)| text).map_err(|error| error.to_string())
    }

    /// Device code written at `place`, with its includes expanded and marks that say where each
    /// line came from.
    pub fn device_code(&self, text: &str, place: proc_macro2::Span) -> Result<String, String> {
        let path = place.local_file().unwrap_or_else(|| PathBuf::from("preamble"));
        let source = Preamble { files: self.clone(), path: path.clone(), text: text.to_owned() };
        let tree = ocl_include::Parser::new(Box::new(source), Default::default()).parse(&path);
        // After the cause come the files that led to it, by their full paths.
        let cause = |error: io::Error| match error.kind() {
            io::ErrorKind::InvalidData => {
                "a file includes itself: start it with `#pragma once`".to_owned()
            }
            _ => error.to_string().lines().next().unwrap_or_default().to_owned(),
        };
        let (text, origins) = tree.map_err(cause)?.collect();
        let mut marked = String::new();
        let mut expected = None;
        for (at, line) in text.lines().enumerate() {
            if let Some((file, number)) = origins.search(at) {
                if expected != Some((file.clone(), number)) {
                    let (name, first) = match file == path {
                        true => (place.file(), place.start().line.max(1)),
                        false => (shown(&file), 1),
                    };
                    let name =
                        name.replace(|c: char| c == '"' || c.is_control(), "_").replace('\\', "/");
                    let _ = writeln!(marked, "#line {} \"{name}\"", first + number);
                }
                expected = Some((file, number + 1));
            }
            let _ = writeln!(marked, "{}", line.trim_start_matches(HIDDEN));
        }
        Ok(marked)
    }
}

/// A path as a message should have it: from the package's root, if it is under that.
fn shown(path: &Path) -> String {
    let root = std::env::var_os("CARGO_MANIFEST_DIR")
        .and_then(|root| Path::new(&root).canonicalize().ok());
    root.and_then(|root| path.strip_prefix(root).ok()).unwrap_or(path).display().to_string()
}

impl Source for Preamble {
    fn read(&self, name: &Path, beside: Option<&Path>) -> io::Result<(PathBuf, String)> {
        let (path, text) = match beside {
            None => (self.path.clone(), self.text.clone()),
            Some(_) => self.files.read(name, beside)?,
        };
        Ok((path, expose_includes(&text)))
    }
}

/// Leaves ocl-include only the `#include "…"` and `#pragma once` lines that a C compiler would
/// follow, in the one spelling that it knows. Conditions and `<…>` headers are the driver's.
fn expose_includes(text: &str) -> String {
    let mut result = String::new();
    let mut in_comment = false;
    // For each open `#if`, whether it is in the first arm of an `#if 0`.
    let mut disabled: Vec<bool> = Vec::new();
    for line in text.lines() {
        let directive = line
            .trim_start()
            .strip_prefix('#')
            .filter(|_| !in_comment)
            .map(str::trim_start)
            .unwrap_or_default();
        let (word, rest) = directive.split_at(
            directive.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(directive.len()),
        );
        let rest = rest.trim_start();
        in_comment = ends_in_comment(line, in_comment);
        match word {
            "if" | "ifdef" | "ifndef" => {
                let condition = rest.split('/').next().unwrap_or_default();
                disabled.push(word == "if" && condition.trim_matches([' ', '\t', '(', ')']) == "0");
            }
            "else" | "elif" => disabled.last_mut().into_iter().for_each(|arm| *arm = false),
            "endif" => drop(disabled.pop()),
            _ => {}
        }
        let live = !disabled.contains(&true);
        let name =
            rest.strip_prefix('"').and_then(|rest| rest.split_once('"')).map(|(name, _)| name);
        let _ = match (word, name) {
            ("include", Some(name)) if live => write!(result, "#include \"{name}\""),
            ("pragma", _) if live && rest.starts_with("once") => write!(result, "#pragma once"),
            _ => {
                let _ = writeln!(result, "{HIDDEN}{line}");
                continue;
            }
        };
        // The rest of the line is dropped, so a comment that it opened is opened again.
        result += if in_comment { "\n/*" } else { "\n" };
    }
    result
}

fn ends_in_comment(line: &str, mut in_comment: bool) -> bool {
    let (mut chars, mut quote) = (line.chars().peekable(), None);
    while let Some(c) = chars.next() {
        match (c, chars.peek()) {
            ('*', Some('/')) if in_comment => in_comment = chars.next().is_none(),
            _ if in_comment => {}
            ('\\', _) => drop(chars.next()),
            _ if quote.is_some() => quote = quote.filter(|quote| *quote != c),
            ('"' | '\'', _) => quote = Some(c),
            ('/', Some('/')) => break,
            ('/', Some('*')) => in_comment = chars.next().is_some(),
            _ => {}
        }
    }
    in_comment
}
