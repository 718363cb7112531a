//! Finds service names that may be one name, typed in two ways.

use std::collections::HashMap;

use icu_normalizer::DecomposingNormalizerBorrowed;

use crate::table::{plain, quoted};

/// They stay apart, because a fleet may really have both.
pub fn look_alike_note(services: &[String]) -> Option<String> {
    let mut seen: HashMap<String, &str> = HashMap::new();
    let mut pairs = services.iter().filter_map(|name| {
        seen.insert(
            plain(&DecomposingNormalizerBorrowed::new_nfkd().normalize(name)),
            name,
        )
        .map(|earlier| (earlier, name))
    });
    let (earlier, later) = pairs.next()?;
    Some(format!(
        "{} and {} differ only in letter case, accents or punctuation, and count as two services \
         ({} such in all)",
        quoted(earlier),
        quoted(later),
        1 + pairs.count()
    ))
}

#[cfg(test)]
mod tests {
    use super::look_alike_note;

    #[test]
    fn only_names_with_the_same_letters_and_digits_draw_a_note() {
        let names = ["db", "orders-1", "orders-2", "DB", "orders-1.", "ｄｂ"].map(String::from);
        assert_eq!(look_alike_note(&names[..3]), None);
        let note = look_alike_note(&names).unwrap();
        assert!(note.starts_with(r#""db" and "DB""#), "{note}");
        assert!(note.contains("3 such"), "{note}");
    }
}
