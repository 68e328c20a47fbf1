//! Storage for structs and tuples, which has an array for each field, and the parts of it.

use super::context::{Context, Res, count};
use super::state::{Global, Local};
use super::values::{Item, Value, op};
use crate::diagnostics::Diagnostic;
use crate::syntax::ast::{self, ExprKind as Ast, Name};
use kernel_ir::{Access, ArrayId, DataType, Expr, Op, Span, Structure, Subscript, Type};
use std::rc::Rc;
use std::sync::Arc;

/// Where one element is kept.
#[derive(Clone)]
pub enum Stored {
    Array(ArrayId),
    /// A complex number or a vector, whose parts lie along one more axis.
    Parts(ArrayId, Type),
    /// Every array below has one more axis, of this extent.
    Row(usize, Box<Stored>),
    Struct(Arc<Structure>, Vec<Stored>),
    Tuple(Vec<Stored>),
}

/// An argument or a temporary whose elements are not single values.
pub struct Compound {
    /// How many subscripts select an element.
    pub rank: usize,
    pub stored: Stored,
}

/// An element of a [`Compound`], or a part of one.
#[derive(Clone)]
pub struct Place {
    pub stored: Stored,
    subscripts: Vec<Expr>,
    label: Option<String>,
    span: Span,
}

/// What names, fields and subscripts lead to.
pub enum Path {
    Place(Place),
    Item(Item),
}

impl Compound {
    /// Structs whose fields are in these `arrays`.
    pub fn of(of: &Arc<Structure>, arrays: &[ArrayId], rank: usize) -> Compound {
        let mut fields = arrays.iter().zip(&of.fields).map(|(id, field)| (*id, field.ty));
        let next = &mut || fields.next().expect("each field has an array");
        Compound { rank, stored: Stored::of(&DataType::Struct(of.clone()), next) }
    }
}

impl Stored {
    /// `next` gives each field's array in turn, with that array's element type.
    fn of(ty: &DataType, next: &mut dyn FnMut() -> (ArrayId, Type)) -> Stored {
        match ty {
            DataType::Plain(whole) => match next() {
                (id, own) if own == *whole => Stored::Array(id),
                (id, _) => Stored::Parts(id, *whole),
            },
            DataType::Array(len, element) => Stored::Row(*len, Stored::of(element, next).into()),
            DataType::Struct(of) => {
                let fields = of.members.iter().map(|member| Stored::of(&member.ty, next));
                Stored::Struct(of.clone(), fields.collect())
            }
        }
    }

    /// What this many more subscripts lead to.
    pub fn within_rows(&self, subscripts: usize) -> Option<Stored> {
        let element = |stored: Stored, _| {
            if let Stored::Row(_, element) = stored { Some(*element) } else { None }
        };
        (0..subscripts).try_fold(self.clone(), element)
    }

    /// The array of each field, in order.
    pub fn arrays(&self) -> Vec<ArrayId> {
        match self {
            Stored::Array(id) | Stored::Parts(id, _) => vec![*id],
            Stored::Row(_, element) => element.arrays(),
            Stored::Struct(_, parts) | Stored::Tuple(parts) => {
                parts.iter().flat_map(Stored::arrays).collect()
            }
        }
    }
}

impl Place {
    pub fn new(stored: Stored, subscripts: Vec<Expr>, span: Span) -> Place {
        Place { stored, subscripts, label: None, span }
    }

    fn part(&self, stored: &Stored) -> Place {
        Place {
            stored: stored.clone(),
            subscripts: self.subscripts.clone(),
            label: self.label.clone(),
            span: self.span,
        }
    }

    fn at(&self, stored: &Stored, position: usize) -> Place {
        let mut place = self.part(stored);
        place.subscripts.push(Expr::index((position as i64).into(), self.span));
        place
    }

    /// Its fields, elements, lanes or parts.
    fn parts(&self) -> Vec<Place> {
        match &self.stored {
            Stored::Array(_) => Vec::new(),
            Stored::Parts(id, ty) => {
                (0..ty.lanes().max(2)).map(|at| self.at(&Stored::Array(*id), at)).collect()
            }
            Stored::Row(len, element) => (0..*len).map(|at| self.at(element, at)).collect(),
            Stored::Struct(_, parts) | Stored::Tuple(parts) => {
                parts.iter().map(|part| self.part(part)).collect()
            }
        }
    }
}

/// What a path starts from.
fn root(expr: &ast::Expr) -> Option<Name> {
    match &expr.kind {
        Ast::Element { array, .. } => Some(array.clone()),
        Ast::Field(whole, _) | Ast::Index(whole, _) => root(whole),
        _ => expr.as_name(),
    }
}

/// For messages: `p.x` for `p[i].x`.
fn path_name(expr: &ast::Expr) -> String {
    match &expr.kind {
        Ast::Field(whole, field) => format!("{}.{}", path_name(whole), field.text),
        Ast::Index(whole, _) => path_name(whole),
        Ast::Call(name, _) => name.text.clone(),
        _ => root(expr).map_or("array".to_owned(), |name| name.text),
    }
}

impl Context<'_> {
    /// The compound that this path lies in, if any.
    pub fn compound_of(&self, path: &ast::Expr) -> Option<Rc<Compound>> {
        let name = root(path).filter(|name| self.lexical_value(&name.text).is_none())?;
        match (self.local(&name.text), self.global(&name.text)) {
            (Some(Local::Compound(compound)), _) => Some(compound.clone()),
            (None, Some(Global::Structs(at))) => Some(self.declared.compounds[at].clone()),
            _ => None,
        }
    }

    pub fn is_vector_temporary(&self, name: &Name) -> bool {
        let Some(Local::Stored(id)) = self.local(&name.text) else { return false };
        let array = self.program.array(*id);
        array.ty.lanes() > 1 && array.shape.len() == self.body.temporaries[id].implicit()
    }

    /// The value of a name, an element or a field.
    pub fn path_item(&mut self, expr: &ast::Expr) -> Res<Item> {
        let path = self.path(expr)?;
        Ok(self.read_path(path))
    }

    fn read_path(&mut self, path: Path) -> Item {
        match path {
            Path::Place(place) => self.read(&place),
            Path::Item(item) => item,
        }
    }

    /// A field of a parameter or of a value's `let`, so that the rest of it need not be copied.
    fn lexical_part(&self, expr: &ast::Expr) -> Option<&Item> {
        let Ast::Field(whole, field) = &expr.kind else {
            return self.lexical_value(&expr.as_name()?.text);
        };
        match self.lexical_part(whole)? {
            Item::Struct(of, fields) => {
                fields.get(of.members.iter().position(|each| each.name == field.text)?)
            }
            Item::Tuple(parts) => parts.get(field.text.parse::<usize>().ok()?),
            _ => None,
        }
    }

    pub fn path(&mut self, expr: &ast::Expr) -> Res<Path> {
        let span = expr.span;
        if let (Ast::Field(..), Some(part)) = (&expr.kind, self.lexical_part(expr)) {
            return Ok(Path::Item(self.copy_item(&part.clone())));
        }
        let (name, label, subscripts) = match &expr.kind {
            Ast::Field(whole, field) => {
                let whole = self.path(whole)?;
                return self.field_of(whole, field, span);
            }
            Ast::Index(whole, subscripts) => {
                let (path, subscripts) = (self.path(whole), self.each(subscripts, Self::subscript));
                return self.element_of(&path_name(whole), path?, &subscripts?, span);
            }
            Ast::Name(text) => (Name { text: text.clone(), span }, &None, None),
            Ast::Element { array, label, subscripts } => {
                (array.clone(), label, Some(&subscripts[..]))
            }
            _ => return self.item(expr).map(Path::Item),
        };
        let Some(compound) = self.compound_of(expr) else {
            let item = match subscripts {
                None => self.named(&name),
                Some(subscripts) => {
                    self.element_of_value(&name, subscripts, span).unwrap_or_else(|| {
                        let access = self.element(&name, label.clone(), subscripts, span)?;
                        Ok(Item::One(self.load(access)))
                    })
                }
            };
            return item.map(Path::Item);
        };
        self.check_open(&name)?;
        let mut outer = self.each(subscripts.unwrap_or_default(), Self::subscript)?;
        let has_rows = matches!(compound.stored, Stored::Row(..));
        if outer.len() < compound.rank || outer.len() > compound.rank && !has_rows {
            let (takes, given) = (count(compound.rank, "subscript"), outer.len());
            return self.fail(span, format!("`{}` takes {takes}, but has {given} here", name.text));
        }
        let inner = outer.split_off(compound.rank);
        let place = Place {
            stored: compound.stored.clone(),
            subscripts: outer,
            label: label.clone(),
            span,
        };
        self.element_of(&name.text, Path::Place(place), &inner, span)
    }

    fn field_of(&mut self, whole: Path, field: &Name, span: Span) -> Res<Path> {
        if let Path::Place(place) = &whole {
            let position = match &place.stored {
                Stored::Struct(of, _) => Some(self.member(of, field)?),
                Stored::Tuple(parts) => field.text.parse().ok().filter(|at| *at < parts.len()),
                Stored::Parts(..) => {
                    let value = self.read(place).into_leaves().remove(0);
                    Some(self.part(&value, field)?)
                }
                Stored::Array(_) | Stored::Row(..) => None,
            };
            if let Some(position) = position {
                return Ok(Path::Place(Place { span, ..place.parts().swap_remove(position) }));
            }
        }
        let item = self.read_path(whole);
        self.field(item, field, span).map(Path::Item)
    }

    fn element_of(
        &mut self,
        name: &str,
        mut path: Path,
        subscripts: &[Expr],
        span: Span,
    ) -> Res<Path> {
        let mut rest = subscripts;
        while let (Path::Place(place), Some(subscript)) = (&mut path, rest.first())
            && let Stored::Row(_, element) = &place.stored
        {
            (place.stored, place.span) = (Stored::clone(element), span);
            place.subscripts.push(subscript.clone());
            rest = &rest[1..];
        }
        if rest.is_empty() {
            return Ok(path);
        }
        let (item, taken) = (self.read_path(path), subscripts.len() - rest.len());
        if taken > 0 && !matches!(&item, Item::One(value) if value.expr.ty.lanes() > 1) {
            let (takes, given) = (count(taken, "subscript"), subscripts.len());
            return self.fail(span, format!("`{name}` takes {takes}, but has {given} here"));
        }
        self.subscripted(name, &item, rest, span).map(Path::Item)
    }

    /// What an array's name with too few subscripts stands for, if the other extents are constant.
    pub fn rows(&mut self, expr: &ast::Expr) -> Option<Res<Item>> {
        let (name, subscripts) = match &expr.kind {
            Ast::Element { array, subscripts, .. } => (array.clone(), &subscripts[..]),
            _ => (expr.as_name()?, &[][..]),
        };
        let (id, implicit) = match (self.local(&name.text), self.global(&name.text)) {
            _ if self.lexical_value(&name.text).is_some() => return None,
            (Some(Local::Stored(id)), _) => (*id, self.body.temporaries[id].implicit()),
            (None, Some(Global::Array(id))) => (id, 0),
            _ => return None,
        };
        let extents = self.program.array(id).shape.get(implicit + subscripts.len()..)?;
        let stored = extents.iter().rev().try_fold(Stored::Array(id), |inner, extent| {
            let len = usize::try_from(extent.as_constant()?).ok();
            Some(Stored::Row(
                len.filter(|len| (1..=crate::limits::STRUCT_VALUES).contains(len))?,
                inner.into(),
            ))
        });
        let stored = stored.filter(|_| !extents.is_empty())?;
        let subscripts =
            self.check_open(&name).and_then(|()| self.each(subscripts, Self::subscript));
        Some(subscripts.map(|subscripts| self.read(&Place::new(stored, subscripts, expr.span))))
    }

    /// The element of `array`, which holds this place.
    pub fn access(&mut self, array: ArrayId, place: &Place) -> Access {
        let span = place.span;
        self.spend(1 + place.subscripts.iter().map(super::context::size).sum::<usize>());
        let implicit =
            self.implicit_point(array).into_iter().map(|var| Expr::index(var.into(), span));
        let subscripts = implicit.chain(place.subscripts.iter().cloned()).map(Subscript::Checked);
        Access {
            subscripts: subscripts.collect(),
            label: place.label.clone(),
            ..Access::new(array, [], span)
        }
    }

    pub fn read(&mut self, place: &Place) -> Item {
        let parts: Vec<Item> = place.parts().iter().map(|part| self.read(part)).collect();
        match &place.stored {
            Stored::Array(id) => {
                let access = self.access(*id, place);
                Item::One(self.load(access))
            }
            Stored::Parts(_, ty) => {
                let build = if ty.lanes() > 1 { Op::Vector } else { Op::Complex };
                let parts = parts.into_iter().flat_map(Item::into_leaves).map(|part| part.expr);
                Item::One(Value::strong(op(build, parts.collect(), *ty, place.span)))
            }
            Stored::Row(..) => Item::List(parts),
            Stored::Struct(of, _) => Item::Struct(of.clone(), parts),
            Stored::Tuple(_) => Item::Tuple(parts),
        }
    }

    /// The elements that storing `item` writes, each with its value. `span` is the item's.
    pub fn stores(&mut self, place: &Place, item: Item, span: Span) -> Res<Vec<(Access, Value)>> {
        let parts = match (&place.stored, item) {
            (Stored::Array(id), item) => {
                let lanes = Some(self.program.array(*id).ty).filter(|ty| ty.lanes() > 1);
                let item = match lanes {
                    Some(ty) => self.as_vector(item, Some(ty.scalar()), span)?,
                    None => item,
                };
                return Ok(vec![(self.access(*id, place), self.single(item, span)?)]);
            }
            (Stored::Parts(_, ty), item) => {
                match self.conform(item, &DataType::Plain(*ty), span)? {
                    Item::One(complex) if ty.lanes() == 1 => {
                        let real = Type::Scalar(ty.scalar().real());
                        let part = |part| op(part, vec![complex.expr.clone()], real, span);
                        Item::tuple([Op::Re, Op::Im].map(part).map(Value::strong)).into_parts()
                    }
                    vector => self.as_list(vector, span).into_parts(),
                }
            }
            (Stored::Row(len, _), item) => self.elements(item, *len, span)?,
            (Stored::Struct(of, _), Item::Struct(own, fields)) if own == *of => fields,
            (Stored::Tuple(parts), item) if parts.len() > 1 => {
                self.take_apart(item, parts.len(), span)?
            }
            (_, item) => {
                let wanted = self.read(place).describe();
                let message = format!("expected {wanted}, and this is {}", item.describe());
                return Err(self.report(Diagnostic::error(span, message)));
            }
        };
        let stores = self.each(place.parts().iter().zip(parts), |context, (place, part)| {
            context.stores(place, part, span)
        })?;
        Ok(stores.concat())
    }
}
