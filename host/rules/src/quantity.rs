//! Kubernetes quantities, as whole numbers of billionths.

use serde_json::Value;

pub const ONE: i128 = 1_000_000_000;
/// Kubernetes caps quantities here too.
const MAX_VALUE: i128 = i64::MAX as i128 * ONE;

/// Rounds up, as Kubernetes does. `None` for what is negative, is no quantity, or has over 38 digits.
pub fn parse(text: &str) -> Option<i128> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let binary =
        ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().zip(1..).find(|(unit, _)| **unit == suffix);
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]
        .iter()
        .zip(-3..)
        .find(|(unit, _)| **unit == suffix);
    let (digits, exponent) = match (binary, decimal) {
        (Some((_, power)), _) => (digits.saturating_mul(1 << (10 * power)), 0),
        (_, Some((_, power))) => (digits, 3 * power),
        _ => (digits, i64::from(suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?)),
    };
    let exponent = exponent + 9 - fraction.len() as i64;
    let scale = 10u128.saturating_pow(exponent.unsigned_abs().min(64) as u32);
    let billionths =
        if exponent < 0 { digits.div_ceil(scale) } else { digits.saturating_mul(scale) };
    Some(i128::try_from(billionths).map_or(MAX_VALUE, |billionths| billionths.min(MAX_VALUE)))
}

/// A manifest may have a bare number where the API server would have a string.
pub fn read(value: &Value) -> Option<i128> {
    match value {
        Value::String(text) => parse(text),
        Value::Number(number) => parse(&number.to_string()),
        _ => None,
    }
}

pub fn format(billionths: i128) -> String {
    let units = [(ONE << 30, "Gi"), (ONE << 20, "Mi"), (ONE, ""), (ONE / 1000, "m")];
    let (size, suffix) =
        units.into_iter().find(|(size, _)| billionths % size == 0).unwrap_or((1, "n"));
    format!("{}{suffix}", billionths / size)
}
