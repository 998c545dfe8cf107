//! Functions on durations and timestamps. None of them reads a clock.

use cel::ExecutionError;
use cel::common::value::CowVal;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

use super::arguments::{Arguments, CallResult, give_int, give_parsed, give_text, wrong_type};
use super::registry::LibraryDraft;
use crate::policy::expression::cost::charge;
use crate::policy::expression::time::{CelTime, offset};
use crate::support::time::zone;

/// What it costs to read a time zone's rules.
const ZONE_UNITS: usize = 500;

/// Declares a timestamp's method for one field, with and without a time zone.
macro_rules! fields {
    ($library:ident; $($name:literal => $read:expr,)*) => {$(
        for usage in [concat!("timestamp.", $name, "()"), concat!("timestamp.", $name, "(string)")] {
            $library.method(usage, |args| {
                let read: fn(DateTime) -> i16 = $read;
                give_int(read(civil(&args)?))
            });
        }
    )*};
}

pub(super) fn declare(library: &mut LibraryDraft) {
    library.function("duration(string)", |args| {
        give_parsed("duration", CelTime::duration(args.text(0)?))
    });
    library.function("timestamp(string)", |args| {
        give_parsed("timestamp", CelTime::timestamp(args.text(0)?))
    });
    library.function("timestamp(int)", |args| {
        give_parsed("timestamp", CelTime::at(Timestamp::from_second(args.int(0)?), Offset::UTC))
    });
    for usage in ["duration(duration)", "timestamp(timestamp)"] {
        library.function(usage, |mut args| Ok(args.swap_remove(0)));
    }
    for usage in ["string(duration)", "string(timestamp)"] {
        library.conversion(usage, |args| give_text(time(&args)?.to_string()));
    }
    library.conversion("int(duration)", |args| count(&args, 1));
    library.conversion("int(timestamp)", |args| count(&args, 1));
    library.method("duration.getHours()", |args| count(&args, 3_600_000_000_000));
    library.method("duration.getMinutes()", |args| count(&args, 60_000_000_000));
    library.method("duration.getSeconds()", |args| count(&args, 1_000_000_000));
    library.method("duration.getMilliseconds()", |args| count(&args, 1_000_000));
    fields! { library;
        "getFullYear" => |time| time.year(),
        "getMonth" => |time| (time.month() - 1).into(),
        "getDayOfYear" => |time| time.day_of_year() - 1,
        "getDayOfMonth" => |time| (time.day() - 1).into(),
        "getDate" => |time| time.day().into(),
        "getDayOfWeek" => |time| time.weekday().to_sunday_zero_offset().into(),
        "getHours" => |time| time.hour().into(),
        "getMinutes" => |time| time.minute().into(),
        "getSeconds" => |time| time.second().into(),
        "getMilliseconds" => |time| time.millisecond(),
    }
}

fn time(args: &[CowVal]) -> Result<CelTime, ExecutionError> {
    args[0].downcast_ref().copied().ok_or_else(|| wrong_type(args[0].as_ref(), "time"))
}

/// A duration in units of so many nanoseconds, or a timestamp in seconds since 1970.
fn count<'b, 'v>(args: &[CowVal], unit: i64) -> CallResult<'b, 'v> {
    give_int(match time(args)? {
        CelTime::Duration(nanos) => nanos / unit,
        CelTime::Timestamp(time, _) => time.as_second() - i64::from(time.subsec_nanosecond() < 0),
    })
}

/// The timestamp as a calendar shows it in the zone `args[1]`, or else in UTC.
fn civil(args: &Vec<CowVal>) -> Result<DateTime, ExecutionError> {
    let CelTime::Timestamp(time, _) = time(args)? else {
        return Err(wrong_type(args.value(0), "timestamp"));
    };
    let name = if args.len() > 1 { args.text(1)? } else { "UTC" };
    let zone = match offset(name) {
        _ if matches!(name, "" | "UTC") => TimeZone::UTC,
        Some(offset) => offset.to_time_zone(),
        None => {
            charge(ZONE_UNITS)?;
            zone(name).map_err(|cause| ExecutionError::function_error("timestamp", cause))?
        }
    };
    Ok(zone.to_datetime(time))
}
