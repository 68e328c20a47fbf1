//! Kernels that start as a call of another, and `batch`, which is nothing more.

use super::blocks::Nest;
use super::editor::Editor;
use super::inline::{Call, Part};
use kernel_ir::{
    Access, Aff, Argument, Array, ArrayId, ArrayKind, Expr, ExprKind, LayoutStep, Program, Span,
    Subscript,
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
    program.arrays.retain(|array| !array.is_temporary());
    program.arrays.iter_mut().for_each(|array| array.span = span);
    program.scalars.iter_mut().for_each(|scalar| scalar.span = span);
    let whole = |(id, array): (ArrayId, &Array)| (id, Part::whole(id, array.shape.len()));
    let scalar = |(at, scalar): (usize, &kernel_ir::ScalarArgument)| Expr {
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
    for argument in &mut program.arguments {
        let Argument::Scalar(at) = *argument else { continue };
        let kernel_ir::ScalarArgument { name, ty, .. } = values[at].clone();
        if over.contains(argument) {
            let (id, kind, shape) =
                (ArrayId(program.arrays.len()), ArrayKind::Input, vec![count.into()]);
            program.arrays.push(Array { name, span, ty, kind, shape, layout: Vec::new() });
            call.scalars[at] = Expr::load(Access::new(id, [member.into()], span), ty);
            *argument = Argument::Array(id);
        } else {
            call.scalars[at].kind = ExprKind::Scalar(program.scalars.len());
            *argument = Argument::Scalar(program.scalars.len());
            program.scalars.push(values[at].clone());
        }
    }
    // Sizes that are read off shapes are listed as they first appear.
    let before =
        program.arguments.iter().zip(&source.arguments).take_while(|pair| !over.contains(pair.1));
    let shapes = before.filter_map(|pair| match pair.0 {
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

fn add_axis(array: &mut Array, extent: Aff) {
    array.shape.insert(0, extent.into());
    if array.kind == ArrayKind::Constant {
        array.kind = ArrayKind::Input;
    }
    array.layout = match array.layout.first() {
        None => Vec::new(),
        Some(LayoutStep::Order(_)) => {
            vec![LayoutStep::Order((0..array.shape.len()).rev().collect())]
        }
        Some(_) => vec![LayoutStep::AnyStrides],
    };
}
