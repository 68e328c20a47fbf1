//! The facts about the sizes, in groups that share no variable, so that a question takes in only
//! those that bear on it.

use kernel_ir::{Cond, Var};

#[derive(Default)]
pub struct Facts {
    pub groups: Vec<Vec<Cond>>,
    /// Each variable's group, by rising variable.
    places: Vec<(Var, usize)>,
}

impl Facts {
    pub fn new(all: &Cond) -> Facts {
        let mut facts = Facts::default();
        for fact in all.conjuncts() {
            let (mut own, mut members) = (None, vec![fact.clone()]);
            fact.each_var(&mut |var| {
                let fresh = facts.groups.len();
                match facts.places.binary_search_by_key(&var, |place| place.0) {
                    Err(at) => facts.places.insert(at, (var, *own.get_or_insert(fresh))),
                    Ok(at) => {
                        let other = facts.places[at].1;
                        let own = *own.get_or_insert(other);
                        if other != own {
                            members.append(&mut facts.groups[other]);
                            let moved = facts.places.iter_mut().filter(|place| place.1 == other);
                            moved.for_each(|place| place.1 = own);
                        }
                    }
                }
            });
            match own.and_then(|own| facts.groups.get_mut(own)) {
                Some(group) => group.append(&mut members),
                None => facts.groups.push(members),
            }
        }
        facts
    }

    pub fn group_of(&self, var: Var) -> Option<usize> {
        match self.places.as_slice() {
            places @ [.., last] if var.0 <= last.0.0 => {
                let at = places.binary_search_by_key(&var.0, |place| place.0.0).ok()?;
                Some(places[at].1)
            }
            _ => None,
        }
    }
}
