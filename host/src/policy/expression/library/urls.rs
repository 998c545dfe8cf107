//! URLs, read as Go reads them. The `url` crate follows browsers, which rewrite hosts, ports and paths.

use std::collections::BTreeMap;

use cel::ExecutionError;
use cel::common::value::CowVal;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde_json::json;

use super::arguments::{Arguments, CallResult, give_bool, give_parsed, give_text};
use super::registry::LibraryDraft;
use crate::policy::expression::cost::charge;
use crate::policy::expression::opaque::Opaque;
use crate::policy::expression::values::from_json;

/// What a path has escaped, once any of it needs escaping.
const ESCAPED_IN_PATH: &AsciiSet = &{
    let (mut set, mut plain) = (NON_ALPHANUMERIC.remove(b'/'), b"-_.~$&+,:;=@".as_slice());
    while let [byte, rest @ ..] = plain {
        (set, plain) = (set.remove(*byte), rest);
    }
    set
};
/// Beside letters and digits.
const IN_PATH: &[u8] = b"-_.~$&+,:;=@/!'()*[]%";
const IN_HOST: &[u8] = b"-_.~$&+,:;=!'()*[]<>\"%";

#[derive(Default)]
struct UrlParts<'a> {
    scheme: &'a str,
    /// With its port.
    host: &'a str,
    path: &'a str,
    query: &'a str,
}

pub(super) fn declare(library: &mut LibraryDraft) {
    library.function("url(string)", |args| {
        let text = args.text(0)?;
        let url = is_url(text).then(|| Opaque::Url(text.to_owned()));
        let refusal = || format!("`{text}` is neither an absolute URL nor an absolute path");
        give_parsed("url", url.ok_or_else(refusal))
    });
    library.function("isURL(string)", |args| give_bool(is_url(args.text(0)?)));
    library.method("url.getScheme()", |args| give_text(parts(&args)?.scheme.to_ascii_lowercase()));
    library.method("url.getHost()", |args| give_text(parts(&args)?.host));
    library.method("url.getHostname()", |args| {
        let (name, _) = name_and_port(parts(&args)?.host);
        give_text(name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(name))
    });
    library.method("url.getPort()", |args| give_text(name_and_port(parts(&args)?.host).1));
    library.method("url.getEscapedPath()", |args| {
        let path = parts(&args)?.path;
        let bytes = || Vec::from_iter(percent_decode_str(path));
        match is_made_of(path, IN_PATH) {
            true => give_text(path),
            false => give_text(percent_encode(&bytes(), ESCAPED_IN_PATH).to_string()),
        }
    });
    library.method("url.getQuery()", query);
}

fn is_made_of(text: &str, marks: &[u8]) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || marks.contains(&byte))
}

fn has_whole_escapes(text: &str) -> bool {
    let is_hex = |digits: &[u8]| digits.iter().all(u8::is_ascii_hexdigit);
    text.split('%').skip(1).all(|rest| rest.as_bytes().get(..2).is_some_and(is_hex))
}

fn name_and_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((host, ""))
}

impl<'a> UrlParts<'a> {
    fn of(text: &'a str) -> Self {
        let text = text.split('#').next().unwrap_or("");
        let (rest, query) = text.split_once('?').unwrap_or((text, ""));
        let is_scheme = |(scheme, _): &(&str, &str)| {
            scheme.starts_with(|c: char| c.is_ascii_alphabetic()) && is_made_of(scheme, b"+-.")
        };
        let (scheme, rest) = rest.split_once(':').filter(is_scheme).unwrap_or(("", rest));
        let has_host = |after: &&str| !(scheme.is_empty() && after.starts_with('/'));
        let Some(after) = rest.strip_prefix("//").filter(has_host) else {
            let path = if rest.starts_with('/') { rest } else { "" };
            return Self { scheme, host: "", path, query };
        };
        let (authority, path) = after.split_at(after.find('/').unwrap_or(after.len()));
        Self { scheme, host: authority.rsplit('@').next().unwrap_or(""), path, query }
    }
}

pub(super) fn is_url(text: &str) -> bool {
    let UrlParts { scheme, host, path, .. } = UrlParts::of(text);
    let (name, port) = name_and_port(host);
    (text.starts_with('/') || !scheme.is_empty())
        && !text.contains(|c: char| c.is_ascii_control())
        && has_whole_escapes(path)
        && is_made_of(&name.replace(|c: char| !c.is_ascii(), ""), IN_HOST)
        && name.starts_with('[') == name.ends_with(']')
        && port.bytes().all(|byte| byte.is_ascii_digit())
}

fn parts<'a>(args: &'a Vec<CowVal>) -> Result<UrlParts<'a>, ExecutionError> {
    args.opaque(0, |one| if let Opaque::Url(text) = one { Some(UrlParts::of(text)) } else { None })
}

fn query<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let decoded =
        |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
    let is_sound = |pair: &&str| !pair.is_empty() && !pair.contains(';') && has_whole_escapes(pair);
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for pair in parts(&args)?.query.split('&').filter(is_sound) {
        charge(3)?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        values.entry(decoded(key)).or_default().push(decoded(value));
    }
    Ok(CowVal::Owned(from_json(&json!(values))))
}
