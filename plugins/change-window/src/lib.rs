//! The built-in `change-window` predicate: a member that has windows is written only while one of them is open.

mod window;

use jiff::Timestamp;
use moorline_sdk::predicate::{Binding, Predicate, Timing};
use moorline_sdk::{Member, Result};
use serde::Deserialize;

use self::window::Window;

#[derive(Deserialize)]
struct ChangeWindow {
    windows: Vec<Window>,
}

impl Predicate for ChangeWindow {
    type Settings = Self;

    fn new(settings: Self) -> Result<Self> {
        if settings.windows.is_empty() {
            return Err("`windows` is empty; list at least one".into());
        }
        for (index, window) in settings.windows.iter().enumerate() {
            window.check().map_err(|cause| format!("setting `windows[{index}]`: {cause}"))?;
        }
        Ok(settings)
    }

    fn may_write(&self, _: &Binding, member: &Member, _: &[Member], now: u64) -> Result<Timing> {
        let now = Timestamp::from_millisecond(now.try_into()?)?;
        let windows: Vec<_> =
            self.windows.iter().filter(|window| window.members.matches(member)).collect();
        if windows.is_empty() {
            return Ok(Timing::Proceed("the member has no change window".into()));
        }
        if windows.iter().any(|window| window.is_open(now)) {
            return Ok(Timing::Proceed("a change window is open".into()));
        }
        let openings = windows
            .iter()
            .filter_map(|window| Some(window.next_opening(now)?.to_zoned(window.zone().clone())));
        let next = openings.min().ok_or("no change window ever opens")?;
        let reason = format!("the next change window opens on {}", next.strftime("%a %F at %R %Q"));
        Ok(Timing::hold_until(next.timestamp().as_millisecond().try_into()?, reason))
    }
}

moorline_sdk::export_predicate!(ChangeWindow);

#[cfg(test)]
mod tests {
    use moorline_sdk::predicate::Hold;
    use serde_json::{Value, json};

    use super::*;

    fn configured(windows: &Value) -> Result<ChangeWindow> {
        ChangeWindow::new(moorline_sdk::parse_settings(&json!({"windows": windows}).to_string())?)
    }

    fn berlin(days: Value, from: &str, to: &str) -> Value {
        let mut window = json!({"from": from, "to": to, "timeZone": "Europe/Berlin"});
        if !days.is_null() {
            window["days"] = days;
        }
        window
    }

    fn millisecond(time: &str) -> u64 {
        format!("2030-{time}Z").parse::<Timestamp>().unwrap().as_millisecond().try_into().unwrap()
    }

    fn ask(windows: &Value, member: &Member, time: &str) -> Timing {
        let binding = Binding::from_json("{}");
        configured(windows).unwrap().may_write(&binding, member, &[], millisecond(time)).unwrap()
    }

    /// Times are UTC in 2030. January 7 is a Monday; Berlin's clocks change at 01:00 on March 31 and October 27.
    #[test]
    fn a_window_follows_the_wall_clock_of_its_zone() {
        let office = berlin(json!(["Mon", "friday"]), "9:00", "17:00");
        let night = berlin(json!(["Sat"]), "22:00", "04:00");
        let whole_day = berlin(json!(["Mon"]), "00:00", "24:00");
        let skipped = berlin(json!(["Sun"]), "02:15", "02:45");
        let shortened = berlin(json!(null), "02:30", "03:15");
        for (case, window, now, opens) in [
            ("just before", &office, "01-07T07:59:59", Some("01-07T08:00")),
            ("as it opens", &office, "01-07T08:00", None),
            ("its last second", &office, "01-07T15:59:59", None),
            ("as it closes", &office, "01-07T16:00", Some("01-11T08:00")),
            ("in summer", &office, "07-01T06:00", Some("07-01T07:00")),
            ("before midnight", &night, "01-12T22:00", None),
            ("after midnight", &night, "01-13T02:59", None),
            ("the morning of its own day", &night, "01-12T01:00", Some("01-12T21:00")),
            ("the evening after", &night, "01-13T22:00", Some("01-19T21:00")),
            ("a short night", &night, "03-31T02:00", Some("04-06T20:00")),
            ("a long night", &night, "10-27T02:59", None),
            ("a whole day's end", &whole_day, "01-07T22:59", None),
            ("the day after", &whole_day, "01-07T23:00", Some("01-13T23:00")),
            ("an hour that is skipped", &skipped, "03-24T02:00", Some("04-07T00:15")),
            ("an opening that is skipped", &shortened, "03-31T00:00", Some("03-31T01:00")),
            ("an hour that comes twice", &skipped, "10-27T00:50", Some("10-27T01:15")),
        ] {
            let found = match ask(&json!([window]), &Member::new("a", &[]), now) {
                Timing::Proceed(_) => None,
                Timing::Hold(Hold { ask_again_at, .. }) => Some(ask_again_at.unwrap()),
            };
            assert_eq!(found, opens.map(millisecond), "{case}");
        }
    }

    #[test]
    fn a_member_waits_for_the_first_of_its_own_windows() {
        let windows = json!([
            {"members": {"matchLabels": {"env": "prod"}}, "from": "22:00", "to": "23:00", "timeZone": "UTC"},
            {"members": {"names": ["tokyo"]}, "from": "01:00", "to": "02:00", "timeZone": "Asia/Tokyo"},
        ]);
        let prod = |name| Member::new(name, &[("env", "prod")]);
        let hold = |time, day| {
            Timing::hold_until(millisecond(time), format!("the next change window opens on {day}"))
        };
        let proceed = |reason: &str| Timing::Proceed(reason.into());
        for (member, now, want) in [
            (prod("east"), "01-07T12:00", hold("01-07T22:00", "Mon 2030-01-07 at 22:00 UTC")),
            (
                prod("tokyo"),
                "01-07T12:00",
                hold("01-07T16:00", "Tue 2030-01-08 at 01:00 Asia/Tokyo"),
            ),
            (prod("tokyo"), "01-07T22:30", proceed("a change window is open")),
            (Member::new("lab", &[]), "01-07T12:00", proceed("the member has no change window")),
        ] {
            assert_eq!(ask(&windows, &member, now), want, "{} at {now}", member.name);
        }
    }

    #[test]
    fn a_mistake_is_named() {
        let hours = |from, to| json!([berlin(json!(null), from, to)]);
        for (windows, want) in [
            (json!([]), "`windows` is empty"),
            (json!([{"from": "09:00", "to": "10:00"}]), "missing field `timeZone`"),
            (json!([{"timeZone": "Berlin"}]), "`windows[0].timeZone`: `Berlin` is not a time zone"),
            (json!([berlin(json!(["Mon-Fri"]), "09:00", "10:00")]), "`Mon-Fri` is not a day"),
            (json!([berlin(json!([]), "09:00", "10:00")]), "`days` is empty"),
            (hours("9am", "10:00"), "`windows[0].from`: `9am` is not a time of day"),
            (hours("09:00", "25:00"), "`25:00` is not a time of day"),
            (hours("09:00", "09:00"), "are the same"),
            (hours("24:00", "09:00"), "`from` is 24:00"),
        ] {
            let error = configured(&windows).err().unwrap().to_string();
            assert!(error.contains(want), "{windows}: {error}");
        }
    }
}
