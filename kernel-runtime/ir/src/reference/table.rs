//! Values by integer point, with no shape known in advance.

use super::Value;
use std::collections::BTreeMap;

/// A tree with a level for each coordinate. All the points of one table have the same length.
#[derive(Default)]
pub struct Table {
    value: Option<Value>,
    below: Option<Box<Level>>,
}

/// Coordinates that come up from near zero, as most do, go in `dense`.
#[derive(Default)]
struct Level {
    dense: Vec<Table>,
    sparse: BTreeMap<i64, Table>,
}

impl Table {
    pub fn entry(&mut self, point: &[i64]) -> &mut Option<Value> {
        let [first, rest @ ..] = point else { return &mut self.value };
        let level = self.below.get_or_insert_default();
        let (at, length) = (*first as usize, level.dense.len());
        if at >= length {
            if at > 2 * length + 16 || level.sparse.contains_key(first) {
                return level.sparse.entry(*first).or_default().entry(rest);
            }
            for passed in length..=at {
                level.dense.push(level.sparse.remove(&(passed as i64)).unwrap_or_default());
            }
        }
        level.dense[at].entry(rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_points_given_in_any_order() {
        let points: Vec<i64> =
            [40, -3, i64::MAX, 5].into_iter().chain((6..90).step_by(7)).collect();
        let mut table = Table::default();
        for point in &points {
            *table.entry(&[*point, 1]) = Some(Value::Signed(*point));
        }
        for point in points {
            assert_eq!(*table.entry(&[point, 1]), Some(Value::Signed(point)));
            assert_eq!(*table.entry(&[point, 0]), None);
        }
    }
}
