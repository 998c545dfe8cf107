//! CEL's durations and timestamps. The `cel` crate's own would bring a second table of time zones.

use std::any::Any;
use std::cmp::Ordering;
use std::fmt;
use std::sync::LazyLock;

use cel::ExecutionError;
use cel::common::traits::{Adder, Comparer, Subtractor, Zeroer};
use cel::common::types::{DYN_TYPE, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use jiff::Timestamp;
use jiff::tz::Offset;
use regex_lite::Regex;

pub static DURATION_TYPE: LazyLock<Type> =
    LazyLock::new(|| Type::new_opaque_type("google.protobuf.Duration"));
pub static TIMESTAMP_TYPE: LazyLock<Type> =
    LazyLock::new(|| Type::new_opaque_type("google.protobuf.Timestamp"));

const SECOND: i64 = 1_000_000_000;
/// The start of the year 1, in seconds since 1970.
const EARLIEST: i64 = -62_135_596_800;
const UNITS: [(&str, i64); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("μs", 1_000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3600 * SECOND),
];

#[derive(Clone, Copy, Debug)]
pub enum CelTime {
    /// In nanoseconds.
    Duration(i64),
    /// With the offset that it is printed in.
    Timestamp(Timestamp, Offset),
}

/// Such as `+02:00` or `-08:00`.
pub fn offset(text: &str) -> Option<Offset> {
    let (hours, minutes) = text.split_once(':')?;
    let minutes =
        i32::from(hours.parse::<i8>().ok()?).abs() * 60 + i32::from(minutes.parse::<u8>().ok()?);
    Offset::from_seconds(minutes * if text.starts_with('-') { -60 } else { 60 }).ok()
}

/// The nanoseconds of a text such as `1h30.5m`.
fn nanoseconds(mut text: &str) -> Option<i128> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0;
    while !text.is_empty() {
        let (number, rest) = text.split_at(text.find(|c| !is_numeric(c))?);
        let (unit, rest) = rest.split_at(rest.find(is_numeric).unwrap_or(rest.len()));
        let (_, unit) = UNITS.into_iter().find(|(name, _)| *name == unit)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        number.parse::<f64>().ok()?;
        let part = format!("0.{fraction}").parse::<f64>().ok()? * unit as f64;
        let whole = format!("0{whole}").parse::<u64>().ok()?;
        total += i128::from(whole) * i128::from(unit) + (part + 1e-3) as i128;
        text = rest;
    }
    Some(total)
}

impl CelTime {
    pub fn duration(text: &str) -> Result<Self, String> {
        let nanos = match text.strip_prefix(['+', '-']).unwrap_or(text) {
            "" => None,
            "0" => Some(0),
            unsigned => nanoseconds(unsigned),
        };
        let signed = nanos.map(|nanos| if text.starts_with('-') { -nanos } else { nanos });
        let fitting = signed.and_then(|nanos| nanos.try_into().ok()).map(Self::Duration);
        fitting.ok_or_else(|| format!("`{text}` is not a duration such as 90s, 1h30m or 24h"))
    }

    pub fn timestamp(text: &str) -> Result<Self, String> {
        static RFC_3339: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"^\d{4}-\d\d-\d\dT\d\d:\d\d:[0-5]\d(?:\.\d{1,9})?(Z|[+-]\d\d:\d\d)$";
            Regex::new(pattern).expect("the pattern is valid")
        });
        let found = RFC_3339.captures(text);
        let time = found.and_then(|found| {
            Self::at(text.parse(), offset(&found[1]).unwrap_or(Offset::UTC)).ok()
        });
        time.ok_or_else(|| format!("`{text}` is not a timestamp such as 2030-01-31T12:00:00Z"))
    }

    pub fn at(time: Result<Timestamp, jiff::Error>, offset: Offset) -> Result<Self, String> {
        let time = time.ok().filter(|time| time.as_second() >= EARLIEST);
        let outside = || "the time is outside the years 1 to 9999".to_owned();
        time.map(|time| Self::Timestamp(time, offset)).ok_or_else(outside)
    }

    fn nanos(self) -> i128 {
        match self {
            Self::Duration(nanos) => nanos.into(),
            Self::Timestamp(time, _) => time.as_nanosecond(),
        }
    }

    fn unsupported(&self, operator: &str, other: &dyn Val) -> ExecutionError {
        let types = [self as &dyn Val, other].map(|one| one.get_type().name().to_owned());
        ExecutionError::no_such_overload(operator, types.into())
    }

    fn combined(self, operator: &str, sign: i128, other: &dyn Val) -> Result<Self, ExecutionError> {
        let right =
            *other.downcast_ref::<Self>().ok_or_else(|| self.unsupported(operator, other))?;
        let nanos = self.nanos() + sign * right.nanos();
        let result = match (self, right, sign) {
            (Self::Timestamp(_, offset), Self::Duration(_), _)
            | (Self::Duration(_), Self::Timestamp(_, offset), 1) => {
                Self::at(Timestamp::from_nanosecond(nanos), offset)
            }
            (Self::Duration(_), Self::Duration(_), _)
            | (Self::Timestamp(..), Self::Timestamp(..), -1) => {
                let too_long = |_| "a duration can be at most 292 years".to_owned();
                nanos.try_into().map(Self::Duration).map_err(too_long)
            }
            _ => return Err(self.unsupported(operator, other)),
        };
        result.map_err(|cause| ExecutionError::function_error(operator, cause))
    }
}

impl fmt::Display for CelTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Duration(nanos) => {
                write!(f, "{}s", (nanos / SECOND) as f64 + (nanos % SECOND) as f64 / 1e9)
            }
            Self::Timestamp(time, Offset::UTC) => time.fmt(f),
            Self::Timestamp(time, offset) => time.display_with_offset(offset).fmt(f),
        }
    }
}

impl Val for CelTime {
    fn get_type(&self) -> &Type {
        match self {
            Self::Duration(_) => &DURATION_TYPE,
            Self::Timestamp(..) => &TIMESTAMP_TYPE,
        }
    }

    fn cel_type() -> &'static Type {
        &DYN_TYPE
    }

    fn as_adder<'b, 'v>(&'b self) -> Option<&'b (dyn Adder + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_subtractor<'b, 'v>(&'b self) -> Option<&'b (dyn Subtractor + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_comparer(&self) -> Option<&dyn Comparer> {
        Some(self)
    }

    fn as_zeroer(&self) -> Option<&dyn Zeroer> {
        Some(self)
    }

    fn equals(&self, other: &dyn Val) -> bool {
        self.compare(other).is_ok_and(Ordering::is_eq)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(*self)
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl StaticVal for CelTime {}

impl Comparer for CelTime {
    fn compare(&self, other: &dyn Val) -> Result<Ordering, ExecutionError> {
        let alike = other.downcast_ref::<Self>().filter(|one| one.get_type() == self.get_type());
        Ok(self.nanos().cmp(&alike.ok_or_else(|| self.unsupported("_<_", other))?.nanos()))
    }
}

impl Adder for CelTime {
    fn add<'b, 'v>(&'b self, other: &(dyn Val + 'v)) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.combined("_+_", 1, other).map(CowVal::owned)
    }
}

impl Subtractor for CelTime {
    fn sub<'b, 'v>(&'b self, other: &(dyn Val + 'v)) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.combined("_-_", -1, other).map(CowVal::owned)
    }
}

impl Zeroer for CelTime {
    fn is_zero_value(&self) -> bool {
        match self {
            Self::Duration(nanos) => *nanos == 0,
            Self::Timestamp(..) => self.nanos() == i128::from(EARLIEST) * i128::from(SECOND),
        }
    }
}
