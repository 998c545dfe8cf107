//! Plain scalars as kubectl types them, which is by YAML 1.1 less dates and base 60.

use serde_json::{Number, Value};

pub fn resolve(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Some(true.into())
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Some(false.into())
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => number(text),
        _ => None,
    }
}

fn number(text: &str) -> Option<Value> {
    if !text.bytes().all(|byte| byte.is_ascii_hexdigit() || b"+-._xXoO".contains(&byte)) {
        return None;
    }
    let bare = text.replace('_', "");
    let unsigned = bare.strip_prefix(['+', '-']).unwrap_or(&bare);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if let Some(size) = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
    {
        let signed = if bare.starts_with('-') { -i128::from(size) } else { size.into() };
        return Number::from_i128(signed).map(Value::Number);
    }
    // kubectl passes floats through JSON, where a whole one becomes an integer.
    let float: f64 = bare.parse().ok()?;
    if float.fract() == 0.0 && float.abs() < 9e15 {
        return Some((float as i64).into());
    }
    Number::from_f64(float).map(Value::Number)
}

/// Whether every YAML version reads this text, unquoted, as the same string.
pub fn is_safe_plain(text: &str) -> bool {
    let tame = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_amount = matches!(unit, "m" | "k" | "M" | "G" | "T" | "Ki" | "Mi" | "Gi" | "Ti");
    tame && (is_amount || text.starts_with(|c: char| c.is_ascii_alphabetic()))
        && resolve(text).is_none()
}
