//! Ages and durations, as kubectl prints them.

use jiff::Timestamp;

/// The time from `then` to `now` in two or three significant digits, such as `5m30s` or `12d`.
pub fn elapsed(then: Timestamp, now: Timestamp) -> String {
    duration(now.duration_since(then).as_secs())
}

pub fn duration(seconds: i64) -> String {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;
    const YEAR: i64 = 365 * DAY;
    /// Below each bound: the unit, and the smaller one that follows it.
    type Unit = (i64, char);
    const STEPS: [(i64, Unit, Option<Unit>); 8] = [
        (2 * MINUTE, (1, 's'), None),
        (10 * MINUTE, (MINUTE, 'm'), Some((1, 's'))),
        (3 * HOUR, (MINUTE, 'm'), None),
        (8 * HOUR, (HOUR, 'h'), Some((MINUTE, 'm'))),
        (2 * DAY, (HOUR, 'h'), None),
        (8 * DAY, (DAY, 'd'), Some((HOUR, 'h'))),
        (2 * YEAR, (DAY, 'd'), None),
        (8 * YEAR, (YEAR, 'y'), Some((DAY, 'd'))),
    ];
    // A second of clock skew still reads as now.
    if seconds < -1 {
        return "<invalid>".to_owned();
    }
    let seconds = seconds.max(0);
    let (_, (size, unit), smaller) =
        STEPS.into_iter().find(|step| seconds < step.0).unwrap_or((0, (YEAR, 'y'), None));
    match smaller.map(|(smaller, unit)| (seconds % size / smaller, unit)) {
        Some((rest, smaller)) if rest > 0 => format!("{}{unit}{rest}{smaller}", seconds / size),
        _ => format!("{}{unit}", seconds / size),
    }
}
