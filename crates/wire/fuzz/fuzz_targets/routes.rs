#![no_main]

use std::collections::HashSet;

use sre_wire::{RouteId, Routes};

const MAX_ROUTES: usize = 16;

// The first line is a configured template, and the others are paths. A leading `!` marks a 404.
libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.lines();
    let configured = [lines.next().unwrap_or_default().to_owned()];
    let mut routes = Routes::new(&configured, MAX_ROUTES);
    let mut seen: HashSet<RouteId> = HashSet::new();
    for path in lines {
        let route = match path.strip_prefix('!') {
            Some(path) => routes.template_missing(path),
            None => {
                let route = routes.template(path);
                assert_eq!(routes.lookup(path), route);
                route
            }
        };
        let name = routes.name(route);
        assert!(name == configured[0] || !name.contains(['@', '=', '%', ';']));
        seen.insert(route);
    }
    // Beside the learned ones: ten missing ones, the configured one, NONE and OTHER.
    assert!(seen.len() <= MAX_ROUTES + 13);
});
