//! A quantity as a value of CEL's.

use std::any::Any;
use std::cmp::Ordering;
use std::fmt;
use std::sync::LazyLock;

use cel::ExecutionError;
use cel::common::traits::Comparer;
use cel::common::types::{CelDouble, CelInt, CelNull, CelUInt, Type};
use cel::common::value::{StaticVal, Val};

use crate::model::quantity::{self, Quantity};

pub static QUANTITY_TYPE: LazyLock<Type> =
    LazyLock::new(|| Type::new_opaque_type("kubernetes.Quantity"));

/// In billionths.
const UNIT: i128 = 1_000_000_000;
const MILLI: i128 = UNIT / 1000;

/// Unlike an amount in a pod, it may be negative, and finer than a thousandth.
#[derive(Clone, Copy, Debug)]
pub struct CelQuantity {
    nanos: i128,
    is_binary: bool,
}

impl From<Quantity> for CelQuantity {
    fn from(amount: Quantity) -> Self {
        Self { nanos: amount.millis() as i128 * MILLI, is_binary: amount.is_binary() }
    }
}

impl CelQuantity {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (nanos, is_binary) = quantity::magnitude(text, 9)?;
        // Kubernetes caps only those with a binary suffix.
        let most = if is_binary { i128::from(i64::MAX) * UNIT } else { i128::MAX };
        let nanos = nanos.min(most.unsigned_abs()) as i128;
        Ok(Self { nanos: if text.starts_with('-') { -nanos } else { nanos }, is_binary })
    }

    /// A number counts as that many units.
    pub fn of(value: &dyn Val) -> Result<Self, ExecutionError> {
        if let Some(amount) = value.downcast_ref::<Self>() {
            return Ok(*amount);
        }
        let whole = value.downcast_ref::<CelInt>().map(|number| i128::from(*number.inner()));
        let whole = whole.or_else(|| Some((*value.downcast_ref::<CelUInt>()?.inner()).into()));
        let fraction = value.downcast_ref::<CelDouble>().map(|number| *number.inner());
        // By way of the 15 digits that a double is sure of, so that 0.1 + 0.2 is 300m.
        let fraction = fraction.and_then(|number| Self::parse(&format!("{number:.14e}")).ok());
        let number = whole.map(|units| Self { nanos: units * UNIT, is_binary: false });
        number.or(fraction).ok_or_else(|| ExecutionError::UnexpectedType {
            got: value.get_type().name().to_owned(),
            want: "a quantity, such as quantity('2')".to_owned(),
        })
    }

    pub fn plus(self, other: Self, sign: i128) -> Self {
        let style = if self.nanos == 0 { other } else { self };
        Self { nanos: self.nanos.saturating_add(other.nanos.saturating_mul(sign)), ..style }
    }

    pub fn sign(self) -> i64 {
        self.nanos.signum() as i64
    }

    pub fn whole(self) -> Option<i64> {
        (self.nanos % UNIT == 0).then(|| (self.nanos / UNIT).try_into().ok())?
    }

    pub fn approximate(self) -> f64 {
        match self.nanos % MILLI {
            0 => (self.nanos / MILLI) as f64 / 1e3,
            _ => self.nanos as f64 / 1e9,
        }
    }
}

impl fmt::Display for CelQuantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.nanos < 0 { "-" } else { "" };
        let millis = (self.nanos / MILLI).unsigned_abs();
        let amount = Quantity::from_millis(millis, self.is_binary);
        match self.nanos {
            nanos if nanos % 1000 != 0 => write!(f, "{nanos}n"),
            nanos if nanos % MILLI != 0 => write!(f, "{}u", nanos / 1000),
            _ => write!(f, "{sign}{amount}"),
        }
    }
}

impl Val for CelQuantity {
    fn get_type(&self) -> &Type {
        &QUANTITY_TYPE
    }

    fn cel_type() -> &'static Type {
        &QUANTITY_TYPE
    }

    fn as_comparer(&self) -> Option<&dyn Comparer> {
        Some(self)
    }

    fn equals(&self, other: &dyn Val) -> bool {
        other.downcast_ref::<Self>().is_some_and(|other| other.nanos == self.nanos)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(*self)
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl StaticVal for CelQuantity {}

impl Comparer for CelQuantity {
    fn compare(&self, other: &dyn Val) -> Result<Ordering, ExecutionError> {
        Ok(self.nanos.cmp(&Self::of(other)?.nanos))
    }
}

pub fn is_quantity(value: &dyn Val) -> bool {
    value.downcast_ref::<CelQuantity>().is_some()
}

/// CEL asks only the left operand, and a number does not know quantities.
pub fn compare(a: &dyn Val, b: &dyn Val) -> Result<Ordering, ExecutionError> {
    if is_quantity(b) {
        return CelQuantity::of(a)?.compare(b);
    }
    let unordered = || {
        let types = [a, b].map(|one| one.get_type().name().to_owned());
        ExecutionError::no_such_overload("_<_", types.into())
    };
    a.as_comparer()
        .ok_or_else(unordered)?
        .compare(b)
        .map_err(|error| if is_quantity(a) { error } else { unordered() })
}

/// CEL's own `==` is false between two types, which would make `requests.cpu == 2` false without a word.
pub fn are_equal(a: &dyn Val, b: &dyn Val) -> Result<bool, ExecutionError> {
    let is_null = |value: &dyn Val| value.downcast_ref::<CelNull>().is_some();
    match (is_quantity(a) || is_quantity(b)) && !(is_null(a) || is_null(b)) {
        true => Ok(CelQuantity::of(a)?.nanos == CelQuantity::of(b)?.nanos),
        false => Ok(a.equals(b)),
    }
}
