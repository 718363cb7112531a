/// At most `limit` bytes, cut between characters.
pub fn clipped(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// Routes that have no name yet share these labels, so such a label has no history of its own.
pub fn is_pooled_route(label: &str) -> bool {
    label.contains("{name}") || label.contains("{other}")
}

/// A route with its method, which a statement has in it already.
pub fn route_label(method: &str, route: &str) -> String {
    match route.contains(' ') {
        true => route.into(),
        false => format!("{method} {route}").trim_end().into(),
    }
}

/// An image's or a container's id, as the engines show it.
pub fn short_id(id: &str) -> &str {
    clipped(id.trim_start_matches("sha256:"), 12)
}
