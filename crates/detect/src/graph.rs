//! Who calls whom. It may have cycles and may lack edges.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Default)]
pub struct Graph(BTreeMap<String, BTreeSet<String>>);

impl Graph {
    pub fn add(&mut self, caller: &str, callee: &str) {
        let known = self.0.get(caller).is_some_and(|all| all.contains(callee));
        if caller != callee && !known {
            let callees = self.0.entry(caller.to_owned()).or_default();
            callees.insert(callee.to_owned());
        }
    }

    pub fn remove(&mut self, service: &str) {
        self.0.remove(service);
        for callees in self.0.values_mut() {
            callees.remove(service);
        }
    }

    pub fn callees(&self, caller: &str) -> impl Iterator<Item = &str> {
        self.0.get(caller).into_iter().flatten().map(String::as_str)
    }

    /// Everything that `caller` depends on, apart from itself.
    pub fn below(&self, caller: &str) -> BTreeSet<&str> {
        let mut found = self.reach([caller], |_| true);
        found.remove(caller);
        found
    }

    /// The callees of `callers`, and in turn those of each callee that `passes`.
    pub fn reach<'a>(
        &self,
        callers: impl IntoIterator<Item = &'a str>,
        passes: impl Fn(&str) -> bool,
    ) -> BTreeSet<&str> {
        let mut found = BTreeSet::new();
        let mut pending: Vec<&str> = (callers.into_iter())
            .flat_map(|caller| self.callees(caller))
            .collect();
        while let Some(callee) = pending.pop() {
            if found.insert(callee) && passes(callee) {
                pending.extend(self.callees(callee));
            }
        }
        found
    }
}
