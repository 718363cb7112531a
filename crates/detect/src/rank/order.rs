//! Puts a graph that may have cycles in a line, in linear time.

use std::collections::{BTreeMap, BTreeSet};

pub type Edges<'a> = BTreeMap<&'a str, Vec<&'a str>>;

/// Every node, with edges pointing forward where they can. Of the nodes that can all reach each
/// other, the last is one with an edge out, or else with the highest `key`. Each of the rest has an
/// edge forward.
pub fn downstream<'a, Key: Ord>(edges: &Edges<'a>, key: impl Fn(&str) -> Key) -> Vec<&'a str> {
    let mut reversed = Edges::new();
    for (&from, targets) in edges {
        for &to in targets {
            reversed.entry(to).or_default().push(from);
        }
    }
    // Kosaraju: in this order, what reaches a node and is not yet placed is its component.
    let mut placed: BTreeSet<&str> = BTreeSet::new();
    let mut order: Vec<&str> = Vec::new();
    for start in finishing_order(edges).into_iter().rev() {
        if placed.contains(start) {
            continue;
        }
        let component = nearest_first(start, &reversed, &placed);
        let inside: BTreeSet<&str> = component.into_iter().collect();
        let leads_out = |name: &str| {
            edges
                .get(name)
                .is_some_and(|all| all.iter().any(|to| !inside.contains(to)))
        };
        let last = inside
            .iter()
            .copied()
            .max_by_key(|name| (leads_out(name), key(name)));
        let component = nearest_first(last.unwrap_or(start), &reversed, &placed);
        placed.extend(&component);
        order.extend(component.into_iter().rev());
    }
    order
}

/// The order in which a depth-first search leaves the nodes.
fn finishing_order<'a>(edges: &Edges<'a>) -> Vec<&'a str> {
    let mut seen: BTreeSet<&str> = BTreeSet::new();
    let mut finished: Vec<&str> = Vec::new();
    let mut pending: Vec<(&str, bool)> = edges.keys().map(|&name| (name, false)).collect();
    while let Some((name, leaving)) = pending.pop() {
        if leaving {
            finished.push(name);
        } else if seen.insert(name) {
            pending.push((name, true));
            pending.extend(edges.get(name).into_iter().flatten().map(|&to| (to, false)));
        }
    }
    finished
}

/// A breadth-first search that stays out of `closed`.
fn nearest_first<'a>(start: &'a str, edges: &Edges<'a>, closed: &BTreeSet<&str>) -> Vec<&'a str> {
    let mut seen = BTreeSet::from([start]);
    let mut found = vec![start];
    let mut next = 0;
    while let Some(name) = found.get(next) {
        let targets = edges.get(name).into_iter().flatten();
        found.extend(targets.filter(|&&to| !closed.contains(to) && seen.insert(to)));
        next += 1;
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_ends_at_its_way_out_between_its_caller_and_its_callee() {
        let edges = Edges::from([
            ("web", vec!["a"]),
            ("a", vec!["b"]),
            ("b", vec!["c", "db"]),
            ("c", vec!["a"]),
        ]);
        assert_eq!(
            downstream(&edges, |name| name == "c"),
            ["web", "c", "a", "b", "db"]
        );
    }
}
