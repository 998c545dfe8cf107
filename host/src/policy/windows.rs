//! The times at which a rollout may start workloads.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::spec::WindowSpec;
use crate::support::time;
use crate::support::time::zone;

pub const MAX_WINDOWS: usize = 32;
/// The 29th of February comes at least this often.
const EIGHT_YEARS: Duration = Duration::from_secs(8 * 366 * 86_400);

#[derive(Clone)]
pub struct Window {
    schedule: Cron,
    duration: Duration,
    zone: TimeZone,
}

impl Window {
    /// The error has the field that is wrong.
    pub fn new(spec: &WindowSpec) -> Result<Self, (&'static str, String)> {
        let parser =
            CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
        let line = &spec.schedule;
        let schedule = parser.parse(line).map_err(|error| {
            (
                "schedule",
                format!(
                    "`{line}` is no cron line of five fields, such as `0 22 * * MON-FRI`: {error}"
                ),
            )
        })?;
        let duration = time::duration(&spec.duration).map_err(|cause| ("duration", cause))?;
        if duration < Duration::from_secs(60) {
            return Err(("duration", "a window must last at least 1m".to_owned()));
        }
        let zone = zone(spec.time_zone.as_deref().unwrap_or("UTC"))
            .map_err(|cause| ("timeZone", cause))?;
        let window = Self { schedule, duration, zone };
        match window.opening_after(Timestamp::UNIX_EPOCH) {
            Some(first) if first < Timestamp::UNIX_EPOCH + EIGHT_YEARS => Ok(window),
            _ => Err(("schedule", format!("`{line}` names a day that never comes"))),
        }
    }

    fn opening_after(&self, time: Timestamp) -> Option<Timestamp> {
        let whole = Timestamp::from_second(time.as_second()).ok()?.to_zoned(self.zone.clone());
        Some(self.schedule.find_next_occurrence(&whole, false).ok()?.timestamp())
    }
}

/// When the next window opens, unless one is open now or there is none.
pub fn closed_until(windows: &[Window], now: Timestamp) -> Option<Timestamp> {
    let opening = |window: &Window| window.opening_after(now.checked_sub(window.duration).ok()?);
    windows.iter().filter_map(opening).min().filter(|opening| *opening > now)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(
        schedule: &str,
        duration: &str,
        zone: &str,
    ) -> Result<Window, (&'static str, String)> {
        let (schedule, duration) = (schedule.to_owned(), duration.to_owned());
        Window::new(&WindowSpec { schedule, duration, time_zone: Some(zone.to_owned()) })
    }

    /// The stretches for which it is open in the 72 hours from `start`, in UTC.
    fn stretches(windows: &[Window], start: &str) -> Vec<String> {
        let start: Timestamp = format!("{start}T00:00:00.5Z").parse().unwrap();
        let times: Vec<_> =
            (0..72 * 12).map(|step| start + Duration::from_secs(step * 300)).collect();
        let is_open = |time: &Timestamp| closed_until(windows, *time).is_none();
        let runs = times.chunk_by(|a, b| is_open(a) == is_open(b)).filter(|run| is_open(&run[0]));
        runs.map(|run| format!("{} +{}m", run[0].strftime("%d %H:%M"), run.len() * 5)).collect()
    }

    #[test]
    fn a_window_follows_the_local_clock_across_daylight_saving_time() {
        // Berlin skips 02:00 to 03:00 on 29 March 2026, and has it twice on 25 October.
        let berlin = |schedule, duration| [window(schedule, duration, "Europe/Berlin").unwrap()];
        let (spring, autumn) = ("2026-03-28", "2026-10-24");
        let cases = [
            (
                berlin("0 9 * * *", "1h"),
                spring,
                vec!["28 08:00 +60m", "29 07:00 +60m", "30 07:00 +60m"],
            ),
            (
                berlin("30 2 * * *", "1h"),
                spring,
                vec!["28 01:30 +60m", "29 01:00 +60m", "30 00:30 +60m"],
            ),
            (
                berlin("30 2 * * *", "20m"),
                autumn,
                vec!["24 00:30 +20m", "25 00:30 +20m", "26 01:30 +20m"],
            ),
            (berlin("0 22 * * SAT", "8h"), spring, vec!["28 21:00 +480m"]),
            (berlin("0 22 * * SAT", "8h"), autumn, vec!["24 20:00 +480m"]),
        ];
        for (windows, start, expected) in cases {
            assert_eq!(stretches(&windows, start), expected);
        }
    }

    #[test]
    fn any_open_window_will_do_and_the_nearest_is_named() {
        let windows = [
            window("0 6 * * SUN", "1h", "UTC").unwrap(),
            window("0 9 * * 1", "30m", "asia/tokyo").unwrap(),
        ];
        assert_eq!(stretches(&windows, "2026-03-28"), ["29 06:00 +60m", "30 00:00 +30m"]);
        let now = "2026-03-29T07:00:00Z".parse().unwrap();
        assert_eq!(closed_until(&windows, now), "2026-03-30T00:00:00Z".parse().ok());
        assert_eq!(closed_until(&[], now), None);
    }

    #[test]
    fn a_bad_window_is_refused_with_its_field() {
        for (schedule, duration, zone, field, words) in [
            ("0 22 * *", "1h", "UTC", "schedule", "five fields"),
            ("0 0 22 * * *", "1h", "UTC", "schedule", "five fields"),
            ("0 25 * * *", "1h", "UTC", "schedule", "`0 25 * * *`"),
            ("0 0 30 2 *", "1h", "UTC", "schedule", "never comes"),
            ("@daily", "60", "UTC", "duration", "such as"),
            ("@daily", "10s", "UTC", "duration", "at least 1m"),
            ("@daily", "1h", "Europe/Berlim", "timeZone", "`Europe/Berlin`?"),
            ("@daily", "1h", "+02:00", "timeZone", "give a name"),
        ] {
            let (found, message) = window(schedule, duration, zone).err().unwrap();
            assert!(found == field && message.contains(words), "{found}: {message}");
        }
    }
}
