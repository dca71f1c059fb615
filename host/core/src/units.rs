//! Durations and sizes as operators write them.

use std::fmt;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Short enough that adding it to the present time cannot overflow.
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

/// Reads `500ms`, `2s`, `5m`, `1h30m` or `7d`.
pub fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = text
        .parse::<jiff::Span>()
        .and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()))
        .ok()
        .and_then(|signed| Duration::try_from(signed).ok());
    parsed
        .filter(|duration| (Duration::from_millis(1)..=MAX_DURATION).contains(duration))
        .ok_or_else(|| {
            format!(
                "`{text}` is not a duration between 1ms and a year; write one like 500ms, 2s, 5m or 7d"
            )
        })
}

/// A duration that can also be written back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Period(#[serde(deserialize_with = "duration")] pub Duration);

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}ms", self.0.as_millis()))
    }
}

/// A number of bytes, written as in Kubernetes: `65536`, `512Ki`, `128Mi` or `2Gi`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub usize);

const UNITS: [(&str, usize); 3] = [("Gi", 1 << 30), ("Mi", 1 << 20), ("Ki", 1 << 10)];

impl Size {
    pub const fn mebibytes(count: usize) -> Self {
        Self(count << 20)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let bare = text.strip_suffix('B').unwrap_or(&text);
        let split =
            UNITS.iter().find_map(|&(suffix, unit)| Some((bare.strip_suffix(suffix)?, unit)));
        let (digits, unit) = split.unwrap_or((bare, 1));
        let bytes = digits.trim().parse::<usize>().ok().and_then(|count| count.checked_mul(unit));
        let invalid = || {
            D::Error::custom(format!("`{text}` is not a size; write one like 512Ki, 128Mi or 2Gi"))
        };
        bytes.filter(|&bytes| bytes > 0).map(Self).ok_or_else(invalid)
    }
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(_, unit)| self.0.is_multiple_of(*unit)) {
            Some((suffix, unit)) => write!(formatter, "{} {suffix}B", self.0 / unit),
            None => write!(formatter, "{} bytes", self.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_in_kubernetes() {
        let read = |text: &str| crate::yaml::documents::<Size>(text).ok().map(|sizes| sizes[0].0);
        assert_eq!(read("4096"), Some(4096));
        assert_eq!(read("128Mi"), Some(128 << 20));
        assert_eq!(read("2 GiB"), Some(2 << 30));
        for wrong in ["0", "-1", "1.5Gi", "12M", "99999999999999999Gi"] {
            assert_eq!(read(wrong), None, "{wrong}");
        }
    }
}
