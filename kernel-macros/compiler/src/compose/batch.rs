//! Kernels that start as a call of another, and `batch`, which is nothing more.

use super::blocks::Nest;
use super::editor::Editor;
use super::inline::{Call, Part};
use kernel_ir::{
    Access, Aff, Argument, Array, ArrayId, ArrayKind, Bound, Expr, ExprKind, LayoutStep, Program,
    ScalarArgument, Span, Subscript, argument_name,
};

/// A program with the signature of `source` and no body, and the call that passes each argument on.
pub fn wrapper(source: &Program, span: Span) -> (Program, Call<'_>) {
    let mut program = Program {
        span,
        statements: Vec::new(),
        rules: Vec::new(),
        folded_rules: Vec::new(),
        foreign: Vec::new(),
        preambles: Vec::new(),
        intermediates: Vec::new(),
        ..source.clone()
    };
    program.arrays.retain(Array::is_argument);
    program.arrays.iter_mut().for_each(|array| array.span = span);
    program.scalars.iter_mut().for_each(|scalar| scalar.span = span);
    let whole = |(id, array): (ArrayId, &Array)| (id, Part::whole(id, array.shape.len()));
    let scalar = |(at, scalar): (usize, &ScalarArgument)| Expr {
        kind: ExprKind::Scalar(at),
        ty: scalar.ty,
        span,
    };
    let call = Call {
        callee: source,
        sizes: source.given_sizes().map(|size| (size, size.into())).collect(),
        scalars: program.scalars.iter().enumerate().map(scalar).collect(),
        parts: program.array_ids().zip(&program.arrays).map(whole).collect(),
        nest: Nest::TOP,
    };
    (program, call)
}

/// `source`, with a new first axis on the arguments `over` and on every output. None of them is a size.
pub fn batch(source: &Program, over: &[Argument], span: Span) -> Program {
    let (mut program, mut call) = wrapper(source, span);
    let mut editor = Editor::new(&mut program, span);
    let name = editor.claim("batch_size");
    let count = editor.program.vars.fresh(name);
    let beside = Vec::from_iter((0..source.vars.count()).map(kernel_ir::Var));
    let member = editor.index("member", &beside);
    call.nest = Nest::TOP.with_box([(member, count.into())]);
    call.nest.blocks.push(editor.fresh_block());

    for (id, array) in (0..).map(ArrayId).zip(&mut program.arrays) {
        if array.kind == ArrayKind::Output || over.contains(&Argument::Array(id)) {
            add_axis(array, count.into());
            let part = call.parts.entry(id);
            part.and_modify(|part| {
                part.subscripts.insert(0, Some(Subscript::Proved(member.into())))
            });
        }
    }
    let values = std::mem::take(&mut program.scalars);
    let mut first = 0;
    // Only the arguments before the first of `over` keep their positions.
    let unchanged = source.arguments.iter().take_while(|each| !over.contains(each)).count();
    for argument in std::mem::take(&mut program.arguments) {
        let Argument::Scalar(at) = argument else {
            program.arguments.push(argument);
            continue;
        };
        if over.contains(&argument) {
            if values[at].field.as_ref().is_none_or(|field| field.number == 0) {
                first = program.arrays.len();
                program.arrays.extend(arrays_of(&values[at], vec![count.into()]));
                program
                    .arguments
                    .extend((first..program.arrays.len()).map(|id| Argument::Array(ArrayId(id))));
            }
            let (number, inner) = place_of(&values[at]);
            let access = Access::new(
                ArrayId(first + number),
                [member.into()].into_iter().chain(inner),
                span,
            );
            call.scalars[at] = Expr::load(access, values[at].ty);
        } else {
            call.scalars[at].kind = ExprKind::Scalar(program.scalars.len());
            program.arguments.push(Argument::Scalar(program.scalars.len()));
            program.scalars.push(values[at].clone());
        }
    }
    // Sizes that are read off shapes are listed as they first appear.
    let shapes = program.arguments[..unchanged].iter().filter_map(|argument| match argument {
        Argument::Array(id) => Some(&program.array(*id).shape),
        _ => None,
    });
    let extents = Vec::from_iter(shapes.flatten().filter_map(|extent| extent.as_aff()));
    let is_earlier = |size: &&kernel_ir::Var| {
        program.arguments.contains(&Argument::Size(**size))
            || extents.iter().any(|e| e.mentions(**size))
    };
    let place = program.sizes.iter().take_while(is_earlier).count();
    program.sizes.insert(place, count);

    let mut editor = Editor { blocks: 1, indices: vec![member], ..Editor::new(&mut program, span) };
    let mut statements = editor.inline(call);
    statements.retain(|statement| !statement.is_gbarrier());
    editor.program.statements = editor.dissolve(&statements, 0);
    editor.drop_needless_zeros(&|_| true);
    program.tabulate_rules();
    program
}

/// Inputs of this shape that hold what a value argument does: one, or one for each field of its struct.
pub fn arrays_of(value: &ScalarArgument, shape: Vec<Bound>) -> Vec<Array> {
    let whole =
        Array::new(argument_name(&value.name), value.span, value.ty, ArrayKind::Input, shape);
    value.field.as_ref().map_or(vec![whole.clone()], |field| field.of.arrays(&whole, false))
}

/// Which of those has the value, and at which last subscripts.
pub fn place_of(value: &ScalarArgument) -> (usize, Vec<Aff>) {
    let (number, inner) =
        value.field.as_ref().map_or((0, Vec::new()), |field| field.of.locate(&value.name));
    (number, inner.into_iter().map(|at| Aff::from(at as i64)).collect())
}

fn add_axis(array: &mut Array, extent: Aff) {
    array.shape.insert(0, extent.into());
    if array.kind == ArrayKind::Constant {
        array.kind = ArrayKind::Input;
    }
    array.layout = match array.layout.first() {
        None | Some(LayoutStep::Interleaved { .. }) => return,
        Some(LayoutStep::Order(_)) => {
            vec![LayoutStep::Order((0..array.outer_rank()).rev().collect())]
        }
        Some(_) => vec![LayoutStep::AnyStrides],
    };
    if let Some(field) = &array.field {
        array.layout = field.of.interleave(field.ty(), array.outer_rank(), &array.layout);
    }
}
