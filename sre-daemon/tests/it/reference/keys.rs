//! Names and meanings come from the structs' source, and defaults from what the parser fills in.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};
use sre_daemon::config::{Config, Detect};
use syn::{Attribute, Expr, Field, GenericArgument, Item, ItemStruct, Lit, LitStr, Meta, Type};

use super::{code, codes, keep, table};
use crate::fixture::checkout;

const SOURCES: [&str; 16] = [
    "sre-daemon/src/config/outputs.rs",
    "crates/model/src/objective.rs",
    "crates/model/src/incident.rs",
    "sre-daemon/src/config/fleet.rs",
    "sre-daemon/src/config/model.rs",
    "sre-daemon/src/config/place.rs",
    "sre-daemon/src/config/polls.rs",
    "crates/wire/src/protocol.rs",
    "sre-daemon/src/config/remedies.rs",
    "sre-daemon/src/config/mod.rs",
    "sre-daemon/src/config/detect.rs",
    "sre-daemon/src/config/service.rs",
    "crates/control/src/rules.rs",
    "crates/model/src/remedy.rs",
    "crates/model/src/silence.rs",
    "crates/store/src/settings.rs",
];

/// The optional tables that have defaults, with only the keys that they require.
const LEAST: &str = "llm = { base_url = '', model = '' }
    rule = [{ name = '', sql = '' }]
    service = [{ name = '', scrape = {}, slo = {} }]";

fn defaults() -> Value {
    let mut config: Config = toml::from_str(LEAST).unwrap();
    let settings = sre_detect::Settings::default();
    config.detect = Detect {
        k: Some(settings.k),
        window: Some(settings.window),
        warm_up: Some(settings.warm_up),
        accept_after: Some(settings.accept_after),
        max_error_rate: Some(settings.max_error_rate),
        max_p95_ms: Some(settings.max_p95_ms),
        min_latency_rise_ms: Some(settings.min_latency_rise_ms),
        min_error_rise: Some(settings.min_error_rise),
        stall_ms: Some(settings.stall_ms),
        unreachable: Some(settings.on_unreachable),
        degraded: Some(settings.on_degraded),
    };
    json!(config)
}

fn comment(attributes: &[Attribute]) -> String {
    let lines = attributes.iter().filter_map(|it| match &it.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => match &pair.value {
            Expr::Lit(syn::ExprLit {
                lit: Lit::Str(line),
                ..
            }) => Some(line.value()),
            _ => None,
        },
        _ => None,
    });
    String::from_iter(lines).trim().into()
}

/// Each word in `#[serde(...)]`, with its value if it has one.
fn serde_words(attributes: &[Attribute]) -> BTreeMap<String, String> {
    let mut words = BTreeMap::new();
    for attribute in attributes.iter().filter(|it| it.path().is_ident("serde")) {
        let parsed = attribute.parse_nested_meta(|word| {
            let value = word.value().and_then(|value| value.parse::<LitStr>());
            let value = value.map(|text| text.value()).unwrap_or_default();
            words.insert(word.path.require_ident()?.to_string(), value);
            Ok(())
        });
        parsed.unwrap();
    }
    words
}

/// `Option<Vec<Day>>` is `Option`, `Vec`, `Day`.
fn layers(kind: &Type) -> Vec<String> {
    let Type::Path(path) = kind else {
        return Vec::new();
    };
    let last = path.path.segments.last().unwrap();
    let mut names = vec![last.ident.to_string()];
    if let syn::PathArguments::AngleBracketed(inner) = &last.arguments
        && let Some(GenericArgument::Type(inner)) = inner.args.last()
    {
        names.extend(layers(inner));
    }
    names
}

fn spelling(variant: &syn::Variant) -> String {
    let mut name = String::new();
    for letter in variant.ident.to_string().chars() {
        name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
        name.push(letter.to_ascii_lowercase());
    }
    match variant.fields.iter().next().map(|it| layers(&it.ty)) {
        None => name,
        Some(layers) if layers[0] == "Vec" => format!("{{ {name} = [...] }}"),
        Some(_) => format!("{{ {name} = \"...\" }}"),
    }
}

#[derive(Default)]
struct Types {
    tables: BTreeMap<String, ItemStruct>,
    choices: BTreeMap<String, String>,
}

impl Types {
    fn read() -> Self {
        let mut types = Self::default();
        for source in SOURCES {
            let text = fs::read_to_string(checkout().join(source)).unwrap();
            for item in syn::parse_file(&text).unwrap().items {
                match item {
                    Item::Struct(it) => drop(types.tables.insert(it.ident.to_string(), it)),
                    Item::Enum(it) => {
                        let values = codes(it.variants.iter().map(spelling));
                        types.choices.insert(it.ident.to_string(), values);
                    }
                    _ => {}
                }
            }
        }
        types
    }

    fn meaning(&self, field: &Field) -> String {
        let choices = layers(&field.ty).pop().and_then(|it| self.choices.get(&it));
        let text = comment(&field.attrs);
        // One that takes only some of the forms spells them out.
        let choices = choices.filter(|_| !text.contains("`{ command"));
        text + &choices.map_or(String::new(), |values| format!(" Values: {values}."))
    }

    fn keys_of(&self, shape: &ItemStruct) -> Vec<Field> {
        let keys = shape.fields.iter().flat_map(|field| {
            match serde_words(&field.attrs).contains_key("flatten") {
                true => self.keys_of(&self.tables[&layers(&field.ty)[0]]),
                false => vec![field.clone()],
            }
        });
        // A group's `default` holds for each of its keys.
        let of_serde = shape.attrs.iter().filter(|it| it.path().is_ident("serde"));
        let inherit = |mut field: Field| {
            field.attrs.splice(..0, of_serde.clone().cloned());
            field
        };
        keys.map(inherit).collect()
    }

    /// A table's keys, and then the tables within it. A type that is used twice is described once.
    fn describe(&mut self, shape: &ItemStruct, path: &str, defaults: &Value) -> String {
        let (mut rows, mut within) = (Vec::new(), String::new());
        for field in &self.keys_of(shape) {
            let (words, layers) = (serde_words(&field.attrs), layers(&field.ty));
            if words.contains_key("skip") {
                continue;
            }
            let name = field.ident.as_ref().unwrap().to_string();
            let key = words.get("rename").unwrap_or(&name);
            let (default, meaning) = (&defaults[key], self.meaning(field));
            if let Some(inner) = self.tables.remove(layers.last().unwrap()) {
                let path = format!("{path}{key}");
                let title = match layers[0].as_str() {
                    "Vec" => format!("[[{path}]]"),
                    _ => format!("[{path}]"),
                };
                let keys = self.describe(&inner, &(path + "."), default.get(0).unwrap_or(default));
                within += &format!("\n## `{title}`\n\n{meaning}\n\n{keys}");
                continue;
            }
            let optional = words.contains_key("default") || layers[0] == "Option";
            let default = match default {
                _ if !optional => "required".into(),
                Value::Null | Value::Object(_) | Value::Array(_) => String::new(),
                scalar => code(scalar),
            };
            rows.push([code(key), default, meaning]);
        }
        table(["Key", "Default", "Meaning"], rows) + &within
    }
}

#[test]
fn keys() {
    let mut types = Types::read();
    let root = types.tables.remove("Config").unwrap();
    let keys = types.describe(&root, "", &defaults());
    keep(
        "keys.md",
        &format!(
            "# Configuration keys\n\n[Watch a service](../configuration.md) has the file's rules, \
             and examples.\n\n## Top level\n\n{keys}"
        ),
    );
}
