//! Kubernetes' quantity library for CEL.

use std::any::Any;
use std::cmp::Ordering;
use std::fmt;
use std::sync::LazyLock;

use cel::common::functions::Function;
use cel::common::traits::Comparer;
use cel::common::types::{
    CelBool, CelDouble, CelInt, CelNull, CelString, CelUInt, DYN_TYPE, STRING_TYPE, Type,
};
use cel::common::value::{CowVal, StaticVal, Val};
use cel::{DeclarationError, Env, ExecutionError};

use crate::model::quantity::Quantity;

static QUANTITY_TYPE: LazyLock<Type> =
    LazyLock::new(|| Type::new_opaque_type("kubernetes.Quantity"));

/// Unlike an amount in a pod, it may be negative.
#[derive(Clone, Copy, Debug)]
pub struct CelQuantity {
    millis: i128,
    is_binary: bool,
}

impl From<Quantity> for CelQuantity {
    fn from(amount: Quantity) -> Self {
        Self { millis: amount.millis() as i128, is_binary: amount.is_binary() }
    }
}

impl CelQuantity {
    pub fn parse(text: &str) -> Result<Self, String> {
        let unsigned = text.strip_prefix('-').filter(|rest| !rest.starts_with(['+', '-']));
        let amount = Self::from(unsigned.unwrap_or(text).parse::<Quantity>()?);
        Ok(Self {
            millis: if unsigned.is_some() { -amount.millis } else { amount.millis },
            ..amount
        })
    }

    /// A number counts as that many units.
    fn of(value: &dyn Val) -> Result<Self, ExecutionError> {
        let whole = value.downcast_ref::<CelInt>().map(|number| i128::from(*number.inner()));
        let whole = whole.or_else(|| Some((*value.downcast_ref::<CelUInt>()?.inner()).into()));
        let fraction = value
            .downcast_ref::<CelDouble>()
            .map(|number| *number.inner())
            .filter(|number| number.is_finite());
        let millis = whole
            .map(|units| units * 1000)
            .or(fraction.map(|units| (units * 1000.0).round() as i128));
        let number = millis.map(|millis| Self { millis, is_binary: false });
        value.downcast_ref::<Self>().copied().or(number).ok_or_else(|| {
            ExecutionError::UnexpectedType {
                got: value.get_type().name().to_owned(),
                want: "a quantity, such as quantity('2')".to_owned(),
            }
        })
    }

    fn plus(self, other: Self, sign: i128) -> Self {
        let style = if self.millis == 0 { other } else { self };
        Self { millis: self.millis.saturating_add(other.millis.saturating_mul(sign)), ..style }
    }

    fn whole(self) -> Option<i64> {
        (self.millis % 1000 == 0).then(|| (self.millis / 1000).try_into().ok())?
    }
}

impl fmt::Display for CelQuantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.millis < 0 { "-" } else { "" };
        write!(f, "{sign}{}", Quantity::from_millis(self.millis.unsigned_abs(), self.is_binary))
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
        other.downcast_ref::<Self>().is_some_and(|other| other.millis == self.millis)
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
        Ok(self.millis.cmp(&Self::of(other)?.millis))
    }
}

fn is_quantity(value: &dyn Val) -> bool {
    value.downcast_ref::<CelQuantity>().is_some()
}

/// CEL asks only the left operand, and a number does not know quantities.
pub fn compare(a: &dyn Val, b: &dyn Val) -> Result<Ordering, ExecutionError> {
    if is_quantity(b) {
        return CelQuantity::of(a)?.compare(b);
    }
    let unordered = || ExecutionError::UnexpectedType {
        got: a.get_type().name().to_owned(),
        want: format!("what can be ordered against {}", b.get_type().name()),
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
        true => Ok(CelQuantity::of(a)?.millis == CelQuantity::of(b)?.millis),
        false => Ok(a.equals(b)),
    }
}

fn at(args: &[CowVal], place: usize) -> Result<CelQuantity, ExecutionError> {
    CelQuantity::of(args[place].as_ref())
}

fn order(args: &[CowVal]) -> Result<Ordering, ExecutionError> {
    at(args, 0)?.compare(args[1].as_ref())
}

fn parsed(args: &[CowVal]) -> Result<CelQuantity, String> {
    CelQuantity::parse(args[0].downcast_ref::<CelString>().map_or("", CelString::inner))
}

/// Each with its number of arguments.
pub const METHODS: [(&str, usize, Function); 9] = [
    ("isGreaterThan", 1, |args| Ok(CowVal::owned(CelBool::from(order(&args)?.is_gt())))),
    ("isLessThan", 1, |args| Ok(CowVal::owned(CelBool::from(order(&args)?.is_lt())))),
    ("compareTo", 1, |args| Ok(CowVal::owned(CelInt::from(order(&args)? as i64)))),
    ("add", 1, |args| Ok(CowVal::owned(at(&args, 0)?.plus(at(&args, 1)?, 1)))),
    ("sub", 1, |args| Ok(CowVal::owned(at(&args, 0)?.plus(at(&args, 1)?, -1)))),
    ("sign", 0, |args| Ok(CowVal::owned(CelInt::from(at(&args, 0)?.millis.signum() as i64)))),
    ("isInteger", 0, |args| Ok(CowVal::owned(CelBool::from(at(&args, 0)?.whole().is_some())))),
    ("asInteger", 0, |args| {
        let amount = at(&args, 0)?;
        let cause = || {
            ExecutionError::function_error("asInteger", format!("{amount} is not a whole number"))
        };
        Ok(CowVal::owned(CelInt::from(amount.whole().ok_or_else(cause)?)))
    }),
    ("asApproximateFloat", 0, |args| {
        Ok(CowVal::owned(CelDouble::from(at(&args, 0)?.millis as f64 / 1000.0)))
    }),
];

pub fn extension(env: &mut Env) -> Result<(), DeclarationError> {
    for (name, arguments, function) in METHODS {
        env.add_member_overload(
            name,
            name,
            QUANTITY_TYPE.to_owned(),
            (0..arguments).map(|_| DYN_TYPE).collect(),
            function,
        )?;
    }
    env.add_overload("quantity", "quantity", vec![STRING_TYPE], |args| {
        parsed(&args)
            .map(CowVal::owned)
            .map_err(|cause| ExecutionError::function_error("quantity", cause))
    })?;
    env.add_overload("isQuantity", "isQuantity", vec![STRING_TYPE], |args| {
        Ok(CowVal::owned(CelBool::from(parsed(&args).is_ok())))
    })?;
    env.add_overload("string", "string(quantity)", vec![QUANTITY_TYPE.to_owned()], |args| {
        Ok(CowVal::owned(CelString::from(at(&args, 0)?.to_string())))
    })
}
