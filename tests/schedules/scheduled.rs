//! A kernel under one script: run against the reference, and open to questions about its tree.

use kernel_compiler::diagnostics::{Diagnostic, Severity};
use kernel_compiler::driver::{self, Job};
use kernel_compiler::tree::{Launch, Node, Space, Step, Storage, Tree};
use kernel_compiler::workers::Workers;
use kernel_compiler::{pipeline, sema, syntax, transform};
use kernel_ir::spec::Serves;
use kernel_ir::{ExprKind, Tag};
use test_support::Case;

pub struct Scheduled {
    pub case: Case,
    /// Of the first candidate.
    pub tree: Tree,
}

pub fn text(kernel: &str, script: &str) -> String {
    format!("{kernel} transforms {{ {script} }}")
}

/// Compiles the kernel, and compares it with the reference with every size set to each of `sizes`.
#[track_caller]
pub fn checked(kernel: &str, script: &str, sizes: &[usize]) -> Scheduled {
    let Scheduled { mut case, tree } = compiled(kernel, script);
    let program = &case.spec().program;
    let names: Vec<String> = program.sizes.iter().map(|n| program.vars.name(*n).into()).collect();
    assert_eq!(names.is_empty(), sizes.is_empty(), "sizes are given when the kernel has any");
    if sizes.is_empty() {
        case.check_random();
    }
    for size in sizes {
        case = names.iter().fold(case, |case, name| case.size(name, *size));
        case.check_random();
    }
    Scheduled { case, tree }
}

#[track_caller]
pub fn compiled(kernel: &str, script: &str) -> Scheduled {
    println!("script: {script}");
    let text = text(kernel, script);
    let case = Case::new(&text);
    println!("{}", case.report);
    let (mut program, scripts) = sema::program(&text);
    transform::settle_layouts(&mut program, &scripts).expect("the pipeline accepted the layouts");
    let job = Job { program: &program, script: scripts.first(), serves: Serves::Gpu };
    let outcome =
        driver::schedule(&Workers::alone(), job).expect("the pipeline accepted the script");
    Scheduled { case, tree: outcome.schedules[0].verified.tree().clone() }
}

/// Asserts that the first error points at text that starts with `at`, and says all the `words`.
#[track_caller]
pub fn refused(kernel: &str, script: &str, at: &str, words: &[&str]) {
    let parsed = syntax::parse_text(&text(kernel, script));
    assert_eq!(parsed.errors, [], "in `{script}`");
    let Err(errors) = pipeline::compile(&parsed.kernels).kernels.remove(0) else {
        panic!("`{script}` was accepted");
    };
    let error = errors.iter().find(|each| each.severity != Severity::Warning).expect("an error");
    let (said, blamed) = (wording(error), parsed.spans.tokens(error.span).to_string());
    println!("{script}\n  at `{blamed}`: {said}\n");
    assert_eq!(error.severity, Severity::Error, "{said}");
    let dense = |text: &str| text.replace(' ', "");
    assert!(dense(&blamed).starts_with(&dense(at)), "`{script}` blames `{blamed}`: {said}");
    for word in words {
        assert!(said.contains(word), "`{script}` does not say \"{word}\": {said}");
    }
}

fn wording(diagnostic: &Diagnostic) -> String {
    let notes = diagnostic.notes.iter().map(|note| &note.1);
    let lines = [&diagnostic.message].into_iter().chain(notes).chain(&diagnostic.help);
    lines.cloned().collect::<Vec<_>>().join("\n")
}

impl Scheduled {
    pub fn launches(&self) -> Vec<&Launch> {
        fn within(steps: &[Step]) -> Vec<&Launch> {
            let each = steps.iter().flat_map(|step| match step {
                Step::Launch(launch) => vec![launch],
                Step::Repeat(_, body) => within(body),
            });
            each.collect()
        }
        within(&self.tree.steps)
    }

    /// The work items in a group of the first launch.
    pub fn items(&self) -> i64 {
        self.launches()[0].items.as_constant().expect("a constant group size")
    }

    /// Every node in order, each after the nodes round it.
    fn paths(&self) -> Vec<Vec<&Node>> {
        fn walk<'a>(nodes: &'a [Node], above: &[&'a Node], found: &mut Vec<Vec<&'a Node>>) {
            for node in nodes {
                let path = [above, &[node]].concat();
                found.push(path.clone());
                walk(node.children(), &path, found);
            }
        }
        let mut found = Vec::new();
        self.launches().iter().for_each(|launch| walk(&launch.body, &[], &mut found));
        found
    }

    pub fn count(&self, test: impl Fn(&Node) -> bool) -> usize {
        self.paths().iter().filter(|path| test(path[path.len() - 1])).count()
    }

    pub fn barriers(&self) -> usize {
        self.count(|node| matches!(node, Node::Barrier(_)))
    }

    pub fn global_fences(&self) -> usize {
        self.count(|node| matches!(node, Node::Barrier(barrier) if barrier.global))
    }

    pub fn versions(&self) -> usize {
        self.count(|node| matches!(node, Node::Version(..)))
    }

    /// The reductions that the leaves still hold.
    pub fn reductions(&self) -> usize {
        let mut found = 0;
        for path in self.paths() {
            let Node::Leaf(leaf) = path[path.len() - 1] else { continue };
            for expr in leaf.work.exprs() {
                expr.walk(&mut |expr| {
                    found += usize::from(matches!(expr.kind, ExprKind::Reduce(_)))
                });
            }
        }
        found
    }

    pub fn loops_called(&self, name: &str) -> usize {
        self.count(
            |node| matches!(node, Node::Loop(own, _) if self.tree.vars.name(own.var) == name),
        )
    }

    fn written(&self, node: &Node) -> Vec<&str> {
        let Node::Leaf(leaf) = node else { return Vec::new() };
        let targets = leaf.work.assignments.iter().map(|each| each.target.array.0);
        targets.map(|id| self.tree.arrays[id].name.as_str()).collect()
    }

    /// What each leaf writes, in order, with `|` for a barrier: `a_fetch | x+y`.
    pub fn order(&self) -> String {
        let paths = self.paths();
        let words = paths.iter().filter_map(|path| match path[path.len() - 1] {
            Node::Barrier(_) => Some("|".to_owned()),
            leaf @ Node::Leaf(_) => Some(self.written(leaf).join("+")),
            _ => None,
        });
        words.collect::<Vec<_>>().join(" ")
    }

    /// The loops round the last leaf that writes `array`, outermost first: `i j:unr k:vec`.
    pub fn nest(&self, array: &str) -> String {
        let mut paths = self.paths().into_iter();
        let path = paths.rfind(|path| self.written(path[path.len() - 1]).contains(&array));
        let path = path.unwrap_or_else(|| panic!("nothing writes `{array}`"));
        let loops = path.iter().filter_map(|node| {
            let Node::Loop(each, _) = node else { return None };
            let tag = match each.tag {
                Tag::Unroll => ":unr",
                Tag::Vector => ":vec",
                _ => "",
            };
            Some(format!("{}{tag}", self.tree.vars.name(each.var)))
        });
        loops.collect::<Vec<_>>().join(" ")
    }

    pub fn storage(&self, name: &str) -> &Storage {
        let mut all = self.tree.storage.iter();
        let found = all.find(|(id, _)| self.tree.arrays[id.0].name == name);
        found.unwrap_or_else(|| panic!("`{name}` has no storage")).1
    }

    /// Where a temporary lives, and its number of elements without padding.
    pub fn held(&self, name: &str) -> (Space, i64) {
        let storage = self.storage(name);
        let extents = storage.shape.iter().map(|e| e.as_constant().expect("a constant shape"));
        (storage.space, extents.product())
    }

    pub fn local_bytes(&self) -> usize {
        self.case.spec().variants[0].launches.entries[0].local_bytes
    }

    pub fn warnings(&self) -> String {
        self.case.warnings.iter().map(wording).collect::<Vec<_>>().join("\n")
    }
}
