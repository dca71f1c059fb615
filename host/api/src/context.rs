//! What a context's server URL adds to the fleet's path: `/at/TIME`, then `/merged`.

use moorline_core::identity::FLEET_PATH;

#[derive(Debug, Default, PartialEq)]
pub struct Context {
    pub at: Option<String>,
    pub is_merged: bool,
}

impl Context {
    /// Also returns the path without those parts.
    pub fn of(path: &str) -> (Self, String) {
        let Some(mut rest) = path.strip_prefix(FLEET_PATH) else {
            return (Self::default(), path.into());
        };
        let mut context = Self::default();
        if let Some(after) = rest.strip_prefix("/at/") {
            let time;
            (time, rest) = after.split_at(after.find('/').unwrap_or(after.len()));
            context.at =
                Some(percent_encoding::percent_decode_str(time).decode_utf8_lossy().into());
        }
        if let Some(after) =
            rest.strip_prefix("/merged").filter(|it| it.is_empty() || it.starts_with('/'))
        {
            (context.is_merged, rest) = (true, after);
        }
        (context, format!("{FLEET_PATH}{rest}"))
    }
}
