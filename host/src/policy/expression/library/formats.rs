//! Kubernetes' named formats, as in `format.dns1123Label().validate(text)`.

use base64::prelude::{BASE64_STANDARD, Engine};
use cel::common::functions::Function;
use serde_json::json;

use super::arguments::{Arguments, give, give_optional};
use super::registry::LibraryDraft;
use super::urls::is_url;
use crate::model::names;
use crate::policy::expression::opaque::Opaque;
use crate::policy::expression::time::CelTime;
use crate::policy::expression::values::from_json;

struct NamedFormat {
    name: &'static str,
    usage: &'static str,
    /// The function that gives it.
    function: Function,
    accepts: fn(&str) -> bool,
}

macro_rules! named {
    ($name:literal, $accepts:expr) => {
        NamedFormat {
            name: $name,
            usage: concat!("format.", $name, "()"),
            function: |_| give(Opaque::Format($name)),
            accepts: $accepts,
        }
    };
}

const FORMATS: [NamedFormat; 13] = [
    named!("dns1123Label", is_dns_label),
    named!("dns1123Subdomain", is_subdomain),
    named!("dns1035Label", is_dns_1035_label),
    named!("dns1123LabelPrefix", |text| is_dns_label(&completed(text))),
    named!("dns1123SubdomainPrefix", |text| is_subdomain(&completed(text))),
    named!("dns1035LabelPrefix", |text| is_dns_1035_label(&completed(text))),
    named!("qualifiedName", |text| names::qualified_name(text).is_ok()),
    named!("labelValue", |text| names::label_value(text).is_ok()),
    named!("uri", is_url),
    named!("uuid", |text| matches!(text.len(), 32 | 36) && uuid::Uuid::try_parse(text).is_ok()),
    named!("byte", |text| !text.is_empty() && BASE64_STANDARD.decode(text).is_ok()),
    named!("date", |text| CelTime::timestamp(&format!("{text}T00:00:00Z")).is_ok()),
    named!("datetime", |text| CelTime::timestamp(&text.to_ascii_uppercase()).is_ok()),
];

pub(super) fn declare(library: &mut LibraryDraft) {
    FORMATS.iter().for_each(|format| library.function(format.usage, format.function));
    library.function("format.named(string)", |args| {
        give_optional(named(args.text(0)?).map(|one| Box::new(Opaque::Format(one.name)) as _))
    });
    library.method("format.validate(string)", |args| {
        let format =
            args.opaque(0, |one| if let Opaque::Format(name) = one { named(name) } else { None })?;
        let fault = || from_json(&json!([format!("it is not a valid {}", format.name)])) as _;
        give_optional((!(format.accepts)(args.text(1)?)).then(fault))
    });
}

fn named(name: &str) -> Option<&'static NamedFormat> {
    FORMATS.iter().find(|format| format.name == name)
}

fn is_subdomain(text: &str) -> bool {
    names::dns_subdomain(text).is_ok()
}

fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_subdomain(text)
}

fn is_dns_1035_label(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_lowercase()) && is_dns_label(text)
}

/// A prefix may end in a dash. Kubernetes then puts a letter in the place of its last two bytes.
fn completed(prefix: &str) -> String {
    let start = prefix.len().checked_sub(2).and_then(|end| prefix.get(..end));
    start.filter(|_| prefix.ends_with('-')).map_or(prefix.to_owned(), |start| format!("{start}a"))
}
