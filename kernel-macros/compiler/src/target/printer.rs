//! The state of one source as it is written, and the order of its parts.

use super::Target;
use super::dialect::{Dialect, Words};
use super::items::SerialGroup;
use super::names::Names;
use super::parts::shows_wide_vectors;
use crate::code::{Expr, Id, Module, Movable, Symbol, Ty};
use kernel_ir::Preamble;
use kernel_ir::spec::preamble_flag;
use std::collections::{BTreeSet, HashMap};

pub struct Printer<'a> {
    pub module: &'a Module,
    pub dialect: &'a dyn Dialect,
    pub words: &'static Words,
    pub names: Names,
    /// The spelling of each piece of the library that has been asked for, by its full name.
    pub defined: HashMap<String, String>,
    /// The values that all lanes share, for a target that tells them apart.
    pub uniform: BTreeSet<Id>,
    /// Where a group is one thread.
    pub group: Option<SerialGroup>,
    /// The current entry point's private arrays that a flag moves, on a target that has the flag.
    pub movable: Movable,
    /// The parameters in which the current entry point records faults: the word, and the base.
    pub faults: [String; 2],
    /// Whether the user's own code meets a wide vector, which must then be the target's own type.
    pub shows_wide_vectors: bool,
    /// Whether the current entry point has a barrier, on a target where that matters.
    pub has_barriers: bool,
    /// The branches and loops round this point that work items may take differently.
    pub divergences: usize,
    definitions: String,
    code: String,
    depth: usize,
    refusal: Option<String>,
}

impl<'a> Printer<'a> {
    pub fn new(module: &'a Module, dialect: &'a dyn Dialect) -> Printer<'a> {
        Printer {
            module,
            dialect,
            words: dialect.words(),
            names: Names::new(module),
            defined: HashMap::new(),
            uniform: BTreeSet::new(),
            group: None,
            movable: Movable::default(),
            faults: Default::default(),
            shows_wide_vectors: shows_wide_vectors(module),
            has_barriers: false,
            divergences: 0,
            definitions: String::new(),
            code: String::new(),
            depth: 0,
            refusal: None,
        }
    }

    pub fn source(mut self) -> Result<String, String> {
        self.piece("prelude", Ty::Index);
        self.piece("index", Ty::Index);
        // A preamble's functions may name these types.
        for foreign in &self.module.foreign {
            for ty in foreign.params.iter().chain([&foreign.result]) {
                self.type_name(*ty);
            }
        }
        self.tables();
        for entry in &self.module.entries {
            self.names.open_scope();
            self.dialect.entry(&mut self, entry);
            self.names.close_scope();
            self.code.push('\n');
        }
        if let Some(refusal) = self.refusal {
            return Err(refusal);
        }
        // The library comes first, out of the reach of the user's macros.
        let mut source = std::mem::take(&mut self.definitions);
        self.preambles(&mut source);
        source.push_str(&self.code);
        source.truncate(source.trim_end().len());
        Ok(source + "\n")
    }

    fn preambles(&self, source: &mut String) {
        let start = source.len();
        for (position, preamble) in self.module.preambles.iter().enumerate() {
            let (text, flag) = (preamble.text.trim_end(), preamble_flag(position));
            // The empty line ends a last line that a backslash continues.
            match self.applies(preamble) {
                Some(true) => source.push_str(&format!("{text}\n\n")),
                Some(false) => {}
                None => source.push_str(&format!("#ifdef {flag}\n{text}\n\n#endif\n")),
            }
        }
        if source.len() > start {
            source.push_str(&format!("#line {} \"generated\"\n", source.lines().count() + 2));
        }
    }

    /// `None` if that depends on the device.
    pub fn applies(&self, preamble: &Preamble) -> Option<bool> {
        let target = self.words.target;
        let mut is_certain = preamble.device.is_none();
        for condition in &preamble.only {
            match condition.as_str() {
                "gpu" | "cpu" if target == Target::OpenCl => is_certain = false,
                "gpu" if target == Target::Cuda => {}
                "cpu" if target != Target::Cuda => {}
                name if name == target.name() => {}
                _ => return Some(false),
            }
        }
        is_certain.then_some(true)
    }

    /// Printing goes on, and the first refusal is its result.
    pub fn cannot_express(&mut self, what: &str) {
        self.refusal.get_or_insert_with(|| format!("{} cannot express {what}", self.words.title));
    }

    /// Adds a definition ahead of the entry points.
    pub fn define(&mut self, text: &str) {
        self.definitions.push_str(text.trim_end());
        self.definitions.push_str("\n\n");
    }

    /// Defines the group's number along each axis from `first` on, as the digits of one number.
    pub fn number_groups(&mut self, qualifier: &str, number: &str, first: usize, counts: &[Expr]) {
        let (mut number, last) = (number.to_owned(), counts.len() - 1);
        for (axis, count) in counts[..last].iter().enumerate().skip(first) {
            let count = self.expr(count).text;
            self.line(&format!("const {qualifier}kr_index kr_groups{axis} = {count};"));
            self.line(&format!(
                "const {qualifier}kr_index kr_group{axis} = {number} % kr_groups{axis};"
            ));
            number = format!("{number} / kr_groups{axis}");
        }
        self.line(&format!("const {qualifier}kr_index kr_group{last} = {number};"));
    }

    pub fn symbol(&self, id: Id) -> &Symbol {
        self.module.symbol(id)
    }

    pub fn declare(&mut self, id: Id) -> String {
        self.names.declare(id, &self.module.symbol(id).name)
    }

    pub fn line(&mut self, text: &str) {
        if !text.is_empty() {
            self.code.push_str(&"  ".repeat(self.depth));
        }
        self.code.push_str(text);
        self.code.push('\n');
    }

    /// A line for the preprocessor, which is not indented.
    pub fn directive(&mut self, text: &str) {
        self.code.push_str(text);
        self.code.push('\n');
    }

    pub fn open(&mut self, head: &str) {
        self.line(&if head.is_empty() { "{".into() } else { format!("{head} {{") });
        self.depth += 1;
        self.names.open_scope();
    }

    pub fn close(&mut self) {
        self.leave();
        self.line("}");
    }

    /// Ends a block whose closing brace starts the next line.
    pub fn leave(&mut self) {
        self.names.close_scope();
        self.depth -= 1;
    }
}
