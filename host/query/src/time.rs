//! Reads the times in a request.

use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use crate::error::quoted;

/// A caller's "now" may be this far ahead of ours.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(2);

pub(crate) fn parse_time(text: &str) -> Result<Timestamp, String> {
    let utc = |time: DateTime| Offset::UTC.to_timestamp(time).ok();
    let time = if text.contains('T') {
        text.parse().ok()
    } else if text.contains(' ') {
        DateTime::strptime("%Y-%m-%d %H:%M:%S", text).ok().and_then(utc)
    } else if text.contains('-') {
        Date::strptime("%Y-%m-%d", text).ok().and_then(|date| utc(date.into()))
    } else {
        match (text.len(), text.parse()) {
            (10, Ok(seconds)) => Timestamp::from_second(seconds).ok(),
            (13, Ok(milliseconds)) => Timestamp::from_millisecond(milliseconds).ok(),
            _ => None,
        }
    };
    time.ok_or_else(|| {
        format!(
            "{} is not a time; write 2026-01-31, 2026-01-31 08:00:00 (UTC), RFC 3339 with + encoded as %2B, \
             or Unix time of 10 or 13 digits",
            quoted(text)
        )
    })
}

/// A time in the past. Without a zone it is UTC.
pub fn parse_moment(text: &str, now: Timestamp) -> Result<Timestamp, String> {
    let in_utc = || {
        ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M"]
            .into_iter()
            .find_map(|form| Offset::UTC.to_timestamp(DateTime::strptime(form, text).ok()?).ok())
    };
    let time = parse_time(text).or_else(|problem| in_utc().ok_or(problem))?;
    if time > now + CLOCK_SKEW {
        return Err(format!("{time} is in the future, as it is {now:.0} now"));
    }
    Ok(time.clamp(Timestamp::UNIX_EPOCH, now))
}

/// Objects are created at whole seconds, so both ends of a range round up.
pub(crate) fn next_whole_second(time: Timestamp) -> i64 {
    time.as_second() + i64::from(time.subsec_nanosecond() > 0)
}
