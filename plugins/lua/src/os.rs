//! `os.time` and `os.date`, which Lua itself lacks in WebAssembly. All times are in UTC.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use rilua::vm::state::LuaState;
use rilua::{LuaResult, RustFn, runtime_error};
use serde_json::{Value, json};

use crate::convert::{arguments, give};

pub const FUNCTIONS: [(&str, RustFn); 2] = [("time", time), ("date", date)];

fn time(state: &mut LuaState) -> LuaResult<u32> {
    let seconds = match arguments(state)?.first().filter(|it| !it.is_null()) {
        None => Some(Timestamp::now().as_second()),
        Some(parts) => seconds_of(parts),
    };
    give(
        state,
        &seconds.ok_or_else(|| runtime_error("os.time needs a year, a month and a day"))?.into(),
    )
}

fn seconds_of(parts: &Value) -> Option<i64> {
    let part = |key| parts[key].as_i64().or_else(|| parts[key].as_str()?.parse().ok());
    let month =
        Date::new(part("year")?.try_into().ok()?, part("month")?.try_into().ok()?, 1).ok()?;
    let start = month.to_zoned(TimeZone::UTC).ok()?.timestamp().as_second();
    let rest = [
        (part("day")?.checked_sub(1)?, 86_400),
        (part("hour").unwrap_or(12), 3600),
        (part("min").unwrap_or(0), 60),
        (part("sec").unwrap_or(0), 1),
    ];
    rest.into_iter()
        .try_fold(start, |sum, (count, length)| sum.checked_add(count.checked_mul(length)?))
}

fn date(state: &mut LuaState) -> LuaResult<u32> {
    let arguments = arguments(state)?;
    let format = arguments.first().and_then(Value::as_str).unwrap_or("%c").trim_start_matches('!');
    let time = arguments
        .get(1)
        .and_then(Value::as_i64)
        .map_or(Ok(Timestamp::now()), Timestamp::from_second);
    let failed = |error: jiff::Error| runtime_error(format!("os.date: {error}"));
    let time = time.map_err(failed)?.to_zoned(TimeZone::UTC);
    let result = match format {
        "*t" => json!({
            "year": time.year(), "month": time.month(), "day": time.day(),
            "hour": time.hour(), "min": time.minute(), "sec": time.second(),
            "wday": time.weekday().to_sunday_one_offset(), "yday": time.day_of_year(), "isdst": false,
        }),
        _ => jiff::fmt::strtime::format(format, &time).map_err(failed)?.into(),
    };
    give(state, &result)
}

#[cfg(test)]
mod tests {
    use crate::vm::{Script, evaluate};

    #[test]
    fn a_time_that_is_made_from_text_prints_as_that_text() {
        let source =
            "local time = os.time{year = '2030', month = '02', day = '28', hour = 24, sec = 5}
            return os.date('!%Y-%m-%dT%H:%M:%SZ', time) .. ' ' .. os.date('*t', time).wday";
        let script = Script { name: "a".into(), source: source.into() };
        assert_eq!(evaluate(&script, &().into()).unwrap(), "2030-03-01T00:00:05Z 6");
    }
}
