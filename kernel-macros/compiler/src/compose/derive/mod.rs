//! `jvp` and `vjp`. Both call the kernel, bring its statements to a simple form, and read one table of
//! derivatives: the first from the operands to the result, and the second back.

mod activity;
mod adjoint;
mod checkpoints;
mod extremes;
mod flows;
mod gather;
mod partials;
mod products;
mod repeats;
mod saves;
mod simplify;
mod special;
mod tangent;

use super::batch::{arrays_of, place_of, wrapper};
use super::blocks::Nest;
use super::editor::{Editor, exprs, targets};
use super::inline::Part;
use super::values::{cast, constant, has_reduction, wide};
use crate::diagnostics::{Diagnostic, Result};
use crate::prefixes::{self, Blocking};
use activity::{Activity, is_inexact};
use kernel_ir::{
    Access, Argument, Array, ArrayId, ArrayKind, Expr, Program, ReduceOp, ScalarArgument, Span,
    Statement, Subscript, argument_name,
};
use std::collections::BTreeMap;

/// The arrays whose derivatives a kernel has: its float outputs, or if it has none, the float arrays
/// that it changes in place.
fn results(source: &Program) -> Vec<ArrayId> {
    let of_kind = |kind| {
        let fits = |array: &Array| array.kind == kind && is_inexact(array.ty);
        Vec::from_iter(source.array_ids().filter(|id| fits(source.array(*id))))
    };
    Some(of_kind(ArrayKind::Output))
        .filter(|all| !all.is_empty())
        .unwrap_or_else(|| of_kind(ArrayKind::InPlace))
}

/// The derivative of a prefix sum is one too. Any other prefix, and each `reduce`, becomes a loop.
fn as_recurrences(source: &Program) -> Option<Program> {
    let has = |test: fn(ReduceOp) -> bool| {
        let mut all = source.statements.iter().flat_map(exprs);
        all.any(|expr| has_reduction(expr, |own| test(own.op) && is_inexact(own.body.ty)))
    };
    let in_one_pass = Blocking { lines: Vec::new(), tiles: None, is_wide: false, doubles: false };
    let needs_it = has(|op| op != ReduceOp::Sum) && prefixes::needs(source).is_some();
    prefixes::rewrite(source, needs_it.then_some(&in_one_pass))
}

/// A kernel that takes the arguments of `source`, changes none, and leaves its results in temporaries.
fn primal(source: &Program, span: Span) -> Result<(Program, Vec<(ArrayId, Array)>)> {
    if results(source).is_empty() {
        let message = format!("`{}` has no float result to differentiate", source.name);
        return Err(Diagnostic::error(span, message));
    }
    let written_out = as_recurrences(source);
    let source = written_out.as_ref().unwrap_or(source);
    let (mut program, mut call) = wrapper(source, span);
    let mut editor = Editor::new(&mut program, span);
    let (mut copies, mut homes) = (Vec::new(), BTreeMap::new());
    for id in editor.program.array_ids() {
        let Array { name, ty, shape, kind, .. } = editor.program.array(id).clone();
        let array = &mut editor.program.arrays[id.0];
        if kind == ArrayKind::Output {
            (array.kind, array.layout, array.field) =
                (ArrayKind::Temporary { implicit: 0 }, Vec::new(), None);
            editor.program.intermediates.push(name);
            homes.insert(id, id);
        } else if kind == ArrayKind::InPlace {
            array.kind = ArrayKind::Input;
            let copy = editor.temporary(&format!("{name}_copy"), ty, shape.clone(), 0);
            call.parts.insert(id, Part::whole(copy, shape.len()));
            homes.insert(id, copy);
            copies.push((id, copy));
        }
    }
    editor.program.statements = editor.inline(call);
    editor.program.statements.retain(|statement| !statement.is_gbarrier());
    for (argument, copy) in copies {
        let statement = editor.copy(copy, argument, copy);
        editor.program.statements.insert(0, statement);
    }
    editor.program.statements = editor.dissolve(&editor.program.statements, 0);
    editor.drop_needless_zeros(&|_| true);
    let results = results(source).into_iter().map(|id| (homes[&id], source.array(id).clone()));
    Ok((program, results.collect()))
}

/// The tangents of the results of `source`, given one for each of `wrt`, which are all floats.
pub fn jvp(source: &Program, wrt: &[Argument], span: Span) -> Result<Program> {
    let (mut program, results) = primal(source, span)?;
    let mut editor = Editor::new(&mut program, span);
    let (mut arrays, mut scalars, mut made) =
        (BTreeMap::new(), BTreeMap::new(), Derivatives::default());
    for argument in wrt {
        match *argument {
            Argument::Array(id) => {
                let tangent =
                    made.of(&mut editor, &source.arrays, source.array(id), ArrayKind::Input);
                arrays.insert(id, tangent);
            }
            Argument::Scalar(at) if scalars.contains_key(&at) => {}
            Argument::Scalar(at) => {
                let whole = argument_name(&source.scalars[at].name);
                let stem = editor.claim(&format!("d_{whole}"));
                for (at, like) in source
                    .scalars
                    .iter()
                    .enumerate()
                    .filter(|each| argument_name(&each.1.name) == whole)
                {
                    let (name, position) =
                        (like.name.replacen(whole, &stem, 1), editor.program.scalars.len());
                    editor.program.scalars.push(ScalarArgument { name, span, ..like.clone() });
                    editor.program.arguments.push(Argument::Scalar(position));
                    scalars.insert(at, position);
                }
            }
            Argument::Size(_) => {}
        }
    }
    let mut activity = Activity::new(wrt);
    for (home, like) in &results {
        arrays.insert(*home, made.of(&mut editor, &source.arrays, like, ArrayKind::Output));
    }
    let peaks =
        editor.simplify(&mut activity, &Vec::from_iter(results.iter().map(|result| result.0)))?;
    tangent::add_tangents(&mut editor, &activity, arrays, scalars);
    editor.tidy(&peaks);
    Ok(program)
}

/// The gradient for each of `wrt`, which are all floats, given a cotangent for each result of `source`.
pub fn vjp(source: &Program, wrt: &[Argument], span: Span) -> Result<Program> {
    if !source.square_roots.is_empty() {
        let message = "a `vjp` that keeps checkpoints cannot be differentiated in reverse again";
        let help = "take `jvp` of it, which gives the same product with a Hessian";
        return Err(Diagnostic::error(span, message).help(help));
    }
    let (mut program, results) = primal(source, span)?;
    let mut editor = Editor::new(&mut program, span);
    let mut activity = Activity::new(wrt);
    let peaks =
        editor.simplify(&mut activity, &Vec::from_iter(results.iter().map(|result| result.0)))?;
    // A gradient has the plain name where its argument is a result too.
    let (mut sums, mut first, mut last) = (Vec::new(), Vec::new(), Vec::new());
    let mut made = Derivatives::default();
    for argument in wrt {
        let (gradient, inner) = match *argument {
            Argument::Array(id) => (
                made.of(&mut editor, &source.arrays, source.array(id), ArrayKind::Output),
                Vec::new(),
            ),
            Argument::Scalar(at) => {
                let (all, (number, inner)) =
                    (arrays_of(&source.scalars[at], Vec::new()), place_of(&source.scalars[at]));
                (made.of(&mut editor, &all, &all[number], ArrayKind::Output), inner)
            }
            Argument::Size(_) => continue,
        };
        let Array { name, ty, mut shape, .. } = editor.program.array(gradient).clone();
        shape.truncate(shape.len() - inner.len());
        let sum = match wide(ty) == ty && inner.is_empty() {
            true => gradient,
            false => editor.temporary(&format!("{name}_sum"), wide(ty), shape, 0),
        };
        let (nest, whole) = editor.over(sum, sum);
        first.push(nest.assign(whole.clone(), constant(0.0, wide(ty), span)));
        if sum != gradient {
            let mut target = Access { array: gradient, ..whole.clone() };
            target.subscripts.extend(inner.into_iter().map(Subscript::Proved));
            last.push(nest.assign(target, cast(editor.load(whole), ty)));
        }
        sums.push((*argument, sum));
    }
    let seed = |(home, like): &(ArrayId, Array)| {
        (*home, made.of(&mut editor, &source.arrays, like, ArrayKind::Input))
    };
    let seeds = Vec::from_iter(results.iter().map(seed));
    let [forward, backward] = adjoint::sweeps(&mut editor, &activity, &sums, &seeds)?;
    editor.program.statements = [forward, first, backward, last].concat();
    editor.tidy(&peaks);
    Ok(program)
}

/// The first array of each argument or output that holds a derivative, by the name of what it is the
/// derivative of, and by whether it is an input.
#[derive(Default)]
struct Derivatives(BTreeMap<(String, bool), usize>);

impl Derivatives {
    /// The array for the derivative of `like`, which is one of `all`. That of a struct is a whole one.
    fn of(&mut self, editor: &mut Editor, all: &[Array], like: &Array, kind: ArrayKind) -> ArrayId {
        let (whole, is_input) = (argument_name(&like.name), kind == ArrayKind::Input);
        let first = self.0.entry((whole.to_owned(), is_input)).or_insert_with(|| {
            let (stem, first) = (editor.claim(&format!("d_{whole}")), editor.program.arrays.len());
            for like in
                all.iter().filter(|each| each.is_argument() && argument_name(&each.name) == whole)
            {
                let (name, id) =
                    (like.name.replacen(whole, &stem, 1), ArrayId(editor.program.arrays.len()));
                editor.program.arrays.push(Array { name, kind, span: editor.span, ..like.clone() });
                editor.program.arguments.extend(is_input.then_some(Argument::Array(id)));
            }
            first
        });
        ArrayId(*first + like.field.as_ref().map_or(0, |field| field.number))
    }
}

impl Editor<'_> {
    /// Loops over the whole of an array, named as in the first statement that writes `like`.
    fn over(&mut self, array: ArrayId, like: ArrayId) -> (Nest, Access) {
        let writer = self.program.statements.iter().find(|each| targets(each).any(|id| id == like));
        let (writer, shape) = (writer.cloned(), self.program.array(array).shape.clone());
        let mut axes = Vec::new();
        for axis in 0..shape.len() {
            let var = writer.as_ref().and_then(|writer| {
                let store =
                    writer.work.assignments.iter().find(|each| each.target.array == like)?;
                let subscript = store.target.subscripts[axis].known()?;
                writer.domain.vars().into_iter().rfind(|var| subscript.mentions(*var))
            });
            let name = var.map_or(format!("axis_{axis}"), |var| self.name_of(var));
            axes.push(self.index(&name, &axes));
        }
        let access = Access::new(array, axes.iter().map(|var| (*var).into()), self.span);
        (Nest::TOP.with_box(axes.into_iter().zip(shape)), access)
    }

    fn copy(&mut self, to: ArrayId, from: ArrayId, like: ArrayId) -> Statement {
        let (nest, target) = self.over(to, like);
        let value = self.load(Access { array: from, ..target.clone() });
        nest.assign(target, cast(value, self.program.array(to).ty))
    }

    fn load(&self, access: Access) -> Expr {
        let ty = self.program.array(access.array).ty;
        Expr::load(access, ty)
    }

    fn tidy(&mut self, peaks: &extremes::Peaks) {
        self.load_peaks(peaks);
        self.may_regroup = true;
        self.prune();
        self.merge_writers(&|_| true, false);
        self.drop_needless_zeros(&|_| true);
        self.prune();
        self.share_sums();
        self.program.statements = self.dissolve(&self.program.statements, 0);
        self.drop_unused_temporaries();
        self.name_reductions_apart();
        self.program.tabulate_rules();
    }
}
