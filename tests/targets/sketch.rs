//! One entry point of low-level code, and the data to run it on.

use kernel_compiler::code::{
    Copies, Entry, Expr, For, Id, MemoryLocation, Module, Stmt, SymbolKind, Ty,
};
use kernel_compiler::target::{Target, entry_name, print};
use kernel_ir::reference::Value;
use kernel_ir::spec::{self, HostStep, Launches, Param, Serves, Spec, Variant};
use kernel_ir::{Argument, Array, ArrayId, ArrayKind, Bound, Op, Program, ScalarArgument, Type};
use kernel_runtime::__private::{Arg, Kernel, RawArray};
use std::collections::BTreeMap;

pub struct Sketch {
    pub module: Module,
    pub locals: Vec<Id>,
    /// What is not in `Items` already is put in one between each two barriers.
    pub body: Vec<Stmt>,
    /// Of the private storage that the body declares outside `Items`.
    pub copies: Copies,
    groups: Vec<i64>,
    items: i64,
    /// Hides from the printers that the number of items is a constant.
    pub hides_items: bool,
    program: Program,
    params: Vec<(Id, Param, Vec<u8>)>,
}

/// Each array's elements after a run.
pub type Arrays = BTreeMap<Id, Vec<Value>>;

fn exactly(count: i64) -> Bound {
    Bound::Exactly(count.into())
}

fn to_bytes(values: &[Value], ty: Type) -> Vec<u8> {
    let mut bytes = vec![0; values.len() * ty.bytes()];
    values.iter().zip(bytes.chunks_mut(ty.bytes())).for_each(|(value, at)| value.write(at, ty));
    bytes
}

/// `scale * high + low`.
pub fn affine(scale: i64, high: Expr, low: Expr) -> Expr {
    Expr::index(scale).binary(Op::Mul, high).binary(Op::Add, low)
}

pub fn store(array: Id, offset: Expr, value: Expr) -> Stmt {
    Stmt::Store { place: MemoryLocation::new(array, offset), value, streaming: false }
}

pub fn up_to(var: Id, end: i64, body: Vec<Stmt>) -> Stmt {
    Stmt::For(For::new(var, Expr::index(0), Expr::index(end), body))
}

pub fn integers(values: impl IntoIterator<Item = i64>, ty: Type) -> Vec<Value> {
    values.into_iter().map(|value| Value::Signed(value).cast(ty)).collect()
}

impl Sketch {
    pub fn new(name: &str, groups: &[i64], items: i64) -> Sketch {
        let program = Program { name: name.into(), ..Program::default() };
        let (module, locals, body, params) = Default::default();
        let groups = groups.to_vec();
        let copies = Copies::InTurn;
        Sketch { module, locals, body, copies, groups, items, hides_items: false, program, params }
    }

    pub fn array(&mut self, name: &str, kind: SymbolKind, ty: Type, values: &[Value]) -> Id {
        let (id, array) = (self.module.add(name, ty, kind), ArrayId(self.program.arrays.len()));
        let (kind, param) = match kind {
            SymbolKind::Global { written: true } => (ArrayKind::InPlace, Param::Array(array)),
            SymbolKind::Constant => (ArrayKind::Constant, Param::Array(array)),
            SymbolKind::ByValue(_) => (ArrayKind::Input, Param::ByValue(array)),
            _ => (ArrayKind::Input, Param::Array(array)),
        };
        let (name, span, shape) =
            (name.to_owned(), Default::default(), vec![exactly(values.len() as i64)]);
        self.program.arrays.push(Array::new(name, span, ty, kind, shape));
        self.program.arguments.push(Argument::Array(array));
        self.params.push((id, param, to_bytes(values, ty)));
        id
    }

    pub fn input(&mut self, ty: Type, values: &[Value]) -> Id {
        self.array(&format!("in_{ty}"), SymbolKind::Global { written: false }, ty, values)
    }

    pub fn in_place(&mut self, ty: Type, values: &[Value]) -> Id {
        self.array(&format!("out_{ty}"), SymbolKind::Global { written: true }, ty, values)
    }

    pub fn output(&mut self, ty: Type, len: usize) -> Id {
        self.in_place(ty, &vec![Value::zero(ty); len])
    }

    pub fn scalar(&mut self, ty: Type, value: Value) -> Expr {
        let (name, position) = (format!("given_{ty}"), self.program.scalars.len());
        let id = self.module.add(&name, ty, SymbolKind::Value);
        self.program.scalars.push(ScalarArgument {
            name,
            span: Default::default(),
            ty,
            field: None,
        });
        self.program.arguments.push(Argument::Scalar(position));
        self.params.push((id, Param::Scalar(position), to_bytes(&[value], ty)));
        self.module.read(id)
    }

    pub fn local(&mut self, ty: Type, len: usize) -> Id {
        let id = self.module.add("shared", ty, SymbolKind::Local(len));
        self.locals.push(id);
        id
    }

    pub fn bind(&mut self, name: &str, value: Expr) -> Expr {
        let id = self.module.add(name, value.ty, SymbolKind::Value);
        self.body.push(Stmt::Let(id, value));
        self.module.read(id)
    }

    pub fn index(&mut self, name: &str) -> (Id, Expr) {
        let id = self.module.add(name, Ty::Index, SymbolKind::Value);
        (id, self.module.read(id))
    }

    pub fn load(&self, array: Id, offset: Expr) -> Expr {
        Expr::load(MemoryLocation::new(array, offset), self.module.element(array))
    }

    /// The work item's number among all those along the first axis.
    pub fn point(&self) -> Expr {
        affine(self.items, Expr::group(0), Expr::ITEM)
    }

    pub fn source(&self, target: Target) -> Result<String, String> {
        let items = Expr::index(self.items);
        let (mut body, mut per_item) = (Vec::new(), BTreeMap::new());
        let is_collective = |stmt: &Stmt| {
            stmt.any(&|stmt| matches!(stmt, Stmt::Barrier { .. } | Stmt::Items { .. }))
        };
        let waits = self.body.iter().any(is_collective);
        for stmt in &self.body {
            match (stmt, body.last_mut()) {
                (Stmt::Declare(id, None), _) if waits => {
                    per_item.insert(*id, self.copies);
                    body.push(stmt.clone());
                }
                _ if is_collective(stmt) => body.push(stmt.clone()),
                (_, Some(Stmt::Items { body, .. })) => body.push(stmt.clone()),
                _ => body.push(Stmt::Items { row: None, body: vec![stmt.clone()] }),
            }
        }
        let entry = Entry {
            name: entry_name(&self.program.name, 0, 1),
            params: self.params.iter().map(|param| param.0).collect(),
            locals: self.locals.clone(),
            groups: self.groups.iter().map(|count| Expr::index(*count)).collect(),
            items: if self.hides_items { items.binary(Op::Max, Expr::index(1)) } else { items },
            per_item,
            movable: Default::default(),
            registers: None,
            body,
        };
        print(&Module { entries: vec![entry], ..self.module.clone() }, target)
    }

    fn spec(&self) -> Spec {
        let bytes = |is_local: bool| -> usize {
            let lens = self.module.symbols.iter().map(|symbol| match (symbol.kind, is_local) {
                (SymbolKind::Local(len), true) | (SymbolKind::Private(len), false) => {
                    (len * symbol.ty.value().bytes()).next_multiple_of(16)
                }
                _ => 0,
            });
            lens.sum()
        };
        let entry = spec::Entry {
            name: entry_name(&self.program.name, 0, 1),
            params: self.params.iter().map(|param| param.1).collect(),
            groups: self.groups.iter().map(|count| exactly(*count)).collect(),
            items: exactly(self.items),
            local_bytes: bytes(true),
            private_bytes: bytes(false),
            movable_bytes: 0,
        };
        let (entries, steps) = (vec![entry], vec![HostStep::Launch(0)]);
        let launches = Launches { entries, steps, alignment: 16, ..Default::default() };
        let sources = Target::ALL.map(|target| self.source(target));
        let variant = Variant {
            estimate: None,
            serves: Serves::Both,
            script: String::new(),
            register_bytes: 0,
            sources,
            launches,
        };
        Spec { program: self.program.clone(), variants: vec![variant], tuned: Vec::new() }
    }

    /// Hands each target's results to `check`.
    pub fn run(&self, mut check: impl FnMut(&Arrays)) {
        let kernel = Kernel::from_spec(self.spec());
        let sources = &kernel.spec().variants[0].sources;
        assert_eq!(sources.iter().find_map(|source| source.as_ref().err()), None);
        test_support::each_variant(kernel.spec(), |queue| {
            let mut arrays = BTreeMap::new();
            for (id, _, bytes) in self.params.iter().filter(|p| !matches!(p.1, Param::Scalar(_))) {
                let ty = self.module.element(*id);
                let shape = [bytes.len() / ty.bytes()];
                arrays.insert(*id, RawArray::from_bytes(queue, ty, &shape, &[], bytes)?);
            }
            let args = (self.params.iter())
                .map(|(id, _, bytes)| arrays.get(id).map_or(Arg::Scalar(bytes), Arg::Array));
            kernel.launch(queue, &args.collect::<Vec<_>>())?;
            let mut results = Arrays::new();
            for (id, array) in &arrays {
                let (bytes, ty) = (array.to_bytes()?, array.ty());
                results
                    .insert(*id, bytes.chunks(ty.bytes()).map(|at| Value::read(at, ty)).collect());
            }
            check(&results);
            Ok(())
        });
    }

    pub fn expect(&self, expected: &[(Id, Vec<Value>)]) {
        self.run(|arrays| {
            for (id, values) in expected {
                assert_eq!(&arrays[id], values, "`{}` ({id:?})", self.module.symbol(*id).name);
            }
        });
    }
}
