//! Times as people type and read them: in their own zone, or as a while ago.

use jiff::civil::{DateTime, Time};
use jiff::{Span, Timestamp, Zoned};

pub fn parse(text: &str) -> Result<Timestamp, String> {
    parse_at(text.trim(), &Zoned::now())
}

fn parse_at(text: &str, now: &Zoned) -> Result<Timestamp, String> {
    let local = |time: DateTime| {
        let zoned = now.time_zone().to_ambiguous_timestamp(time).unambiguous();
        zoned.map_err(|_| format!("the clocks were changed at {time}, so it is ambiguous; add an offset, such as {time}+01:00"))
    };
    let time = if text == "now" {
        now.timestamp()
    } else if let Some(span) =
        text.parse::<Span>().ok().filter(|_| text.ends_with(char::is_alphabetic))
    {
        now.checked_sub(span.abs()).map_err(|_| "that is too long ago")?.timestamp()
    } else if let Some(time) =
        ["%H:%M", "%H:%M:%S"].into_iter().find_map(|form| Time::strptime(form, text).ok())
    {
        // The last time that the clock showed it.
        let day = if time > now.time() {
            now.date().yesterday().map_err(|it| it.to_string())?
        } else {
            now.date()
        };
        local(day.to_datetime(time))?
    } else if let Ok(time) = text.replace(" UTC", "Z").parse::<Timestamp>() {
        time
    } else if let Some(time) = text.parse::<DateTime>().ok().filter(|_| text.contains('-')) {
        local(time)?
    } else {
        let seconds = text.parse().ok().filter(|_| text.len() == 10);
        seconds.and_then(|it| Timestamp::from_second(it).ok()).ok_or(
            "write a while ago such as 90m or 2d, a time such as 03:00 or '2026-01-31 08:00', RFC 3339, or Unix seconds",
        )?
    };
    if time > now.timestamp() {
        return Err(format!("that is in the future, as it is {} now", now.strftime(WITH_ZONE)));
    }
    Ok(time)
}

const WITH_ZONE: &str = "%F %T %Z";

/// In the local zone, which it does not name.
pub fn local(time: Timestamp) -> String {
    time.to_zoned(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}

pub fn with_zone(time: Timestamp) -> String {
    time.to_zoned(jiff::tz::TimeZone::system()).strftime(WITH_ZONE).to_string()
}

pub fn announce(time: Timestamp) {
    eprintln!("As of {}.", with_zone(time));
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    #[test]
    fn a_time_is_local_and_past_and_never_a_guess() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let now = "2030-11-10T12:00:00Z".parse::<Timestamp>().unwrap().to_zoned(zone);
        for (text, want) in [
            ("2h", "2030-11-10T10:00:00Z"),
            ("1d 30m ago", "2030-11-09T11:30:00Z"),
            ("3:00", "2030-11-10T02:00:00Z"),
            ("23:15:30", "2030-11-09T22:15:30Z"),
            ("2030-07-01 08:00", "2030-07-01T06:00:00Z"),
            ("2030-11-01", "2030-10-31T23:00:00Z"),
            ("2030-11-01T08:00:00-05:00", "2030-11-01T13:00:00Z"),
            ("2030-11-01 08:00:00 UTC", "2030-11-01T08:00:00Z"),
            ("1900000000", "2030-03-17T17:46:40Z"),
            ("2030-10-27 02:30", "ambiguous"),
            ("2030-11-10 14:00", "in the future"),
            ("3", "write a while ago"),
            ("25:00", "write a while ago"),
            ("yesterdy", "write a while ago"),
        ] {
            let got = parse_at(text, &now).map_or_else(|error| error, |time| time.to_string());
            assert!(got.contains(want), "{text}: {got}");
        }
    }
}
