//! Numbers the nodes of a mesh. A node has a *copy* in each element that touches it.

use anyhow::ensure;
use sem::Mesh;
use std::ops::Range;

/// The kinds of node, in the order in which they are numbered.
#[derive(Clone, Copy)]
enum Kind {
    /// Inside an element or a face, so with one copy or two.
    Plain,
    /// On an edge or a vertex.
    Junction,
    /// Shared with the next rank, and counted by this one.
    Upper,
    /// Shared with the previous rank, and counted by that one.
    Lower,
    /// On the cube's surface, where the solution is given.
    Boundary,
}

const KINDS: usize = Kind::Boundary as usize + 1;

/// Within a kind, nodes are numbered as the elements first meet them, which keeps gathers
/// coalesced. Two ranks therefore number the nodes that they share in the same order.
///
/// Sums over copies are taken in a work array: every copy, then a zero, then a sum for each
/// junction. Shared nodes count as junctions.
pub struct Numbering {
    /// For each copy, its node.
    pub nodes: Vec<u32>,
    /// For each unknown, the two entries of the work array that add up to its sum.
    pub pairs: Vec<[u32; 2]>,
    /// How many copies the pairs name.
    pub plain_copies: usize,
    /// Junction `s` has the copies `junction_copies[junction_starts[s]..junction_starts[s + 1]]`.
    pub junction_starts: Vec<i32>,
    pub junction_copies: Vec<u32>,
    /// For each boundary node, one of its copies.
    pub boundary: Vec<u32>,
    /// The sums in the work array that are shared with the next rank and with the previous one.
    pub upper: Range<usize>,
    pub lower: Range<usize>,
}

impl Numbering {
    pub fn new(mesh: &Mesh) -> anyhow::Result<Numbering> {
        let copies = mesh.elements() as f64 * (mesh.nodes as f64).powi(3);
        ensure!(copies < 1e9, "a rank's {copies} element nodes are too many for 32-bit indices");
        let (mut nodes, kinds) = label(mesh);
        let mut starts = [0; KINDS + 1];
        for kind in &kinds {
            starts[*kind as usize + 1] += 1;
        }
        (0..KINDS).for_each(|kind| starts[kind + 1] += starts[kind]);
        let [_, plain, upper, lower, unknowns, all] = starts;

        let zero = nodes.len() as u32;
        let sum_of = |node: usize| zero as usize + 1 + node - plain;
        let mut pairs = vec![[zero; 2]; plain];
        pairs.extend((plain..unknowns).map(|node| [sum_of(node) as u32, zero]));
        let mut plain_copies = 0;
        let mut boundary = vec![0; all - unknowns];
        let mut junctions = vec![Vec::new(); unknowns - plain];
        let (mut next, mut numbers) = (starts, vec![u32::MAX; all]);
        for (copy, node) in (0..).zip(&mut nodes) {
            let number = &mut numbers[*node as usize];
            let is_new = *number == u32::MAX;
            if is_new {
                let next = &mut next[kinds[*node as usize] as usize];
                *number = *next as u32;
                *next += 1;
            }
            *node = *number;
            match *number as usize {
                node if node < plain => {
                    pairs[node][usize::from(!is_new)] = copy;
                    plain_copies += 1;
                }
                node if node < unknowns => junctions[node - plain].push(copy),
                node => boundary[node - unknowns] = copy,
            }
        }

        let ends = junctions.iter().scan(0, |end, copies| {
            *end += copies.len() as i32;
            Some(*end)
        });
        Ok(Numbering {
            nodes,
            pairs,
            plain_copies,
            junction_starts: [0].into_iter().chain(ends).collect(),
            junction_copies: junctions.concat(),
            boundary,
            upper: sum_of(upper)..sum_of(lower),
            lower: sum_of(lower)..sum_of(unknowns),
        })
    }
}

/// A label for each copy, equal where copies coincide, and each label's kind. Nothing else in the
/// solver knows that the elements form a grid.
fn label(mesh: &Mesh) -> (Vec<u32>, Vec<Kind>) {
    let (n, degree) = (mesh.nodes, mesh.nodes - 1);
    let (first, last, end) =
        (mesh.layers.start * degree, mesh.layers.end * degree, mesh.side * degree);

    let mut labels = Vec::with_capacity(mesh.elements() * n * n * n);
    for [x, y, z] in mesh.cells() {
        for line in 0..n * n {
            let (x, y) = (x * degree + line / n - first, y * degree + line % n);
            let start = ((x * (end + 1) + y) * (end + 1) + z * degree) as u32;
            labels.extend(start..start + n as u32);
        }
    }

    let kind = |x: usize, y: usize, z: usize| {
        let on_face = |at: usize| u8::from(at.is_multiple_of(degree));
        match x {
            _ if x == 0 || y == 0 || z == 0 || x == end || y == end || z == end => Kind::Boundary,
            _ if x == last => Kind::Upper,
            _ if x == first => Kind::Lower,
            _ if on_face(x) + on_face(y) + on_face(z) > 1 => Kind::Junction,
            _ => Kind::Plain,
        }
    };
    let mut kinds = Vec::new();
    for x in first..=last {
        for y in 0..=end {
            kinds.extend((0..end + 1).map(|z| kind(x, y, z)));
        }
    }
    (labels, kinds)
}
