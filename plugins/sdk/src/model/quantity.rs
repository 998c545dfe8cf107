//! Exact resource quantities.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Div, Mul, Sub};
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The API server clamps to this.
const MAX_MILLIS: u128 = i64::MAX as u128 * 1000;
const MAX_DIGITS: usize = 35;
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 8] = ["m", "", "k", "M", "G", "T", "P", "E"];

/// A Kubernetes resource amount, such as `500m` or `1.5Gi`.
///
/// It holds whole thousandths, rounded up, as the API server stores it. It compares by value and
/// prints in canonical form.
///
/// ```
/// use podloom_sdk::Quantity;
///
/// let cpu: Quantity = "2.3".parse()?;
/// assert_eq!(cpu.plus_percent(10).to_string(), "2530m");
/// assert_eq!("1024Mi".parse::<Quantity>()?, "1Gi".parse()?);
/// # Ok::<(), String>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    millis: u128,
    binary: bool,
}

impl Quantity {
    /// The amount in thousandths: millicores, or thousandths of a byte.
    pub fn millis(self) -> u128 {
        self.millis
    }

    /// Whether the amount is zero.
    pub fn is_zero(self) -> bool {
        self.millis == 0
    }

    /// The amount with `percent` on top, rounded up to a thousandth.
    pub fn plus_percent(self, percent: u32) -> Self {
        self.with((self.millis * (100 + u128::from(percent))).div_ceil(100))
    }

    /// So many hundredths of the amount, rounded down to a thousandth.
    pub fn percent(self, percent: u32) -> Self {
        self.with(self.millis * u128::from(percent) / 100)
    }

    /// Rounded up to a whole unit, as bytes should be.
    pub fn ceil(self) -> Self {
        self.with(self.millis.next_multiple_of(1000))
    }

    /// Rounded up to a multiple of `step`, and printed in units like its. A step of zero changes nothing.
    pub fn round_up_to(self, step: Self) -> Self {
        self.millis.checked_next_multiple_of(step.millis).map_or(self, |millis| step.with(millis))
    }

    /// With `binary`, it prints in Ki, Mi and so on where it can.
    #[doc(hidden)]
    pub fn from_millis(millis: u128, binary: bool) -> Self {
        Self { millis: 0, binary }.with(millis)
    }

    #[doc(hidden)]
    pub fn is_binary(self) -> bool {
        self.binary
    }

    fn with(self, millis: u128) -> Self {
        Self { millis: millis.min(MAX_MILLIS), ..self }
    }
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    if let Some(index) = BINARY.iter().position(|unit| *unit == suffix) {
        return Some((10 * (index as u32 + 1), 0));
    }
    if let Some(index) = DECIMAL.iter().position(|unit| *unit == suffix) {
        return Some((0, 3 * index as i32 - 3));
    }
    match suffix {
        "n" => Some((0, -9)),
        "u" => Some((0, -6)),
        _ => Some((0, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into())),
    }
}

/// `digits × 2^twos × 10^tens`, rounded up and saturating.
fn scaled(digits: u128, twos: u32, tens: i32) -> u128 {
    if tens >= 0 {
        let power = 10u128.saturating_pow(tens.unsigned_abs());
        return digits.saturating_mul(power).saturating_mul(1 << twos);
    }
    // Long division by doubling keeps every step inside 128 bits.
    let divisor = 10u128.pow(tens.unsigned_abs().min(38));
    let (mut whole, mut rest) = (digits / divisor, digits % divisor);
    for _ in 0..twos {
        whole = whole.saturating_mul(2).saturating_add(u128::from(rest * 2 >= divisor));
        rest = rest * 2 % divisor;
    }
    let whole = whole.saturating_add(u128::from(rest > 0));
    whole.div_ceil(10u128.saturating_pow(tens.unsigned_abs().saturating_sub(38)))
}

/// An amount without its sign, rounded up to so many decimals, and whether its suffix is a binary one.
pub fn magnitude(text: &str, decimals: i32) -> Result<(u128, bool), String> {
    let malformed = || format!("`{text}` is not a quantity such as 2, 500m, 256Mi or 1G");
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let number_len = unsigned.bytes().take_while(|b| b.is_ascii_digit() || *b == b'.').count();
    let (number, suffix) = unsigned.split_at(number_len);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.len() + fraction.len() == 0 || fraction.contains('.') {
        return Err(malformed());
    }
    let (twos, tens) = scale(suffix).ok_or_else(malformed)?;
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    if whole.len() + fraction.len() > MAX_DIGITS {
        return Err(format!("`{text}` has more than {MAX_DIGITS} digits"));
    }
    let digits = whole.bytes().chain(fraction.bytes());
    let digits = digits.fold(0u128, |sum, digit| sum * 10 + u128::from(digit - b'0'));
    Ok((scaled(digits, twos, tens + decimals - fraction.len() as i32), twos > 0))
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match magnitude(text, 3)? {
            (1.., _) if text.starts_with('-') => Err(format!("`{text}` is negative")),
            (millis, binary) => Ok(Self::from_millis(millis, binary)),
        }
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.write_str("0");
        }
        let in_bytes = self.binary && self.millis.is_multiple_of(1000) && self.millis >= 1_024_000;
        let (mut amount, mut unit, step, larger) = match in_bytes {
            true => (self.millis / 1000, "", 1024, &BINARY[..]),
            false => (self.millis, "m", 1000, &DECIMAL[1..]),
        };
        for next in larger {
            if !amount.is_multiple_of(step) {
                break;
            }
            (amount, unit) = (amount / step, next);
        }
        write!(f, "{amount}{unit}")
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let style = if self.is_zero() { other } else { self };
        style.with(self.millis + other.millis)
    }
}

/// The difference, or zero if `other` is the greater.
impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.with(self.millis.saturating_sub(other.millis))
    }
}

/// One of so many parts, rounded up to a thousandth. It panics if `parts` is zero.
impl Div<u64> for Quantity {
    type Output = Self;

    fn div(self, parts: u64) -> Self {
        self.with(self.millis.div_ceil(parts.into()))
    }
}

impl Mul<u64> for Quantity {
    type Output = Self;

    fn mul(self, times: u64) -> Self {
        self.with(self.millis.saturating_mul(times.into()))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.millis == other.millis
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.millis.cmp(&other.millis)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextOrNumber;

        impl de::Visitor<'_> for TextOrNumber {
            type Value = Quantity;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a quantity such as 2, 500m or 256Mi")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                text.trim().parse().map_err(E::custom)
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
                self.visit_str(&format!("{number:e}"))
            }
        }

        deserializer.deserialize_any(TextOrNumber)
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number"]})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prints_what_the_api_server_stores() {
        for (text, stored) in [
            ("0.5", "500m"),
            ("1000m", "1"),
            ("1e3", "1k"),
            ("+1", "1"),
            ("010", "10"),
            ("1024Mi", "1Gi"),
            ("1.5Gi", "1536Mi"),
            ("1.5G", "1500M"),
            ("0.1Gi", "107374182400m"),
            ("0.0001", "1m"),
            ("1n", "1m"),
            ("1e-9999", "1m"),
            ("0e9999", "0"),
            ("9Ei", "9223372036854775807"),
            ("0.50000000000000000000000000000000001Ki", "512001m"),
            ("1E", "1E"),
        ] {
            assert_eq!(text.parse::<Quantity>().unwrap().to_string(), stored, "{text}");
        }
    }

    #[test]
    fn refuses_what_the_api_server_refuses() {
        for text in ["1K", "1gi", "1 Gi", "", "-1", ".", "1.2.3", "1e", "Mi", "١"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn sums_are_exact() {
        let tenth: Quantity = "0.1".parse().unwrap();
        assert_eq!((tenth + tenth + tenth).to_string(), "300m");
        assert_eq!(("256Mi".parse::<Quantity>().unwrap() * 4).to_string(), "1Gi");
    }
}
