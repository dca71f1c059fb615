//! Draws the ratios as bars on a logarithmic scale, each with a mark at its goal.

const WIDTH: f64 = 720.0;
const ROW: f64 = 28.0;
const TOP: f64 = 64.0;
/// Where a ratio of one is, and how wide a factor of ten.
const EVEN: f64 = 270.0;
const DECADE: f64 = 190.0;

/// The peer's figure over ours.
pub struct Ratio {
    pub name: String,
    pub value: f64,
    pub goal: f64,
}

pub fn draw(title: &str, ratios: &[Ratio]) -> String {
    let x = |ratio: f64| (EVEN + ratio.log10() * DECADE).clamp(EVEN - 60.0, WIDTH - 50.0).round();
    let bottom = TOP + ROW * ratios.len() as f64;
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{}" font-family="sans-serif" font-size="13">"#,
            bottom + 32.0
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        format!(
            r#"<text x="16" y="26" font-size="16" font-weight="bold">{title}</text>"#
        ),
        r#"<text x="16" y="46" fill="dimgray">Longer is better. A black mark is the goal; orange misses it.</text>"#.into(),
    ];
    for tick in [1.0, 10.0, 100.0] {
        let x = x(tick);
        let below = bottom + 18.0;
        parts.push(format!(r#"<path d="M{x} {TOP}V{bottom}" stroke="lightgray"/>"#));
        parts.push(format!(r#"<text x="{x}" y="{below}" text-anchor="middle">{tick}×</text>"#));
    }
    for (row, Ratio { name, value, goal }) in ratios.iter().enumerate() {
        let middle = TOP + ROW * (row as f64 + 0.5);
        let end = x(*value);
        let mark = x(*goal);
        let line = middle + 5.0;
        let label = end.max(mark) + 8.0;
        let colour = if value >= goal { "steelblue" } else { "darkorange" };
        parts.extend([
            format!(r#"<text x="16" y="{line}">{name}</text>"#),
            format!(r#"<path d="M{EVEN} {middle}H{end}" stroke="{colour}" stroke-width="16"/>"#),
            format!(r#"<path d="M{mark} {}v22" stroke="black" stroke-width="2"/>"#, middle - 11.0),
            format!(r#"<text x="{label}" y="{line}">{}×</text>"#, rounded(*value)),
        ]);
    }
    parts.join("\n") + "\n</svg>\n"
}

/// With two significant digits or more.
pub fn rounded(value: f64) -> String {
    let decimals = usize::from(value < 10.0) + usize::from(value < 1.0);
    format!("{value:.decimals$}")
}
