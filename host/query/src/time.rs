//! Reads the times of `since` and `before`.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;

use crate::error::quoted;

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

/// Objects are created at whole seconds, so both ends of a range round up.
pub(crate) fn next_whole_second(time: Timestamp) -> i64 {
    time.as_second() + i64::from(time.subsec_nanosecond() > 0)
}
