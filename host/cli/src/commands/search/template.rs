//! kubectl's JSONPath templates, such as `{range .items[*]}{.metadata.name}{"\n"}{end}`.

use anyhow::{Context, Result, bail, ensure};
use moorline_tables::JsonPath;
use serde_json::Value;

const MAX_DEPTH: usize = 16;

pub struct Template(Vec<Piece>);

enum Piece {
    Text(String),
    Values(JsonPath),
    Range(JsonPath, Template),
}

impl Template {
    pub fn parse(text: &str) -> Result<Self> {
        ensure!(
            text.contains('{'),
            "put each path in braces, as in jsonpath='{{.items[*].metadata.name}}'"
        );
        Self::until_end(&mut &*text, 0)
    }

    fn until_end(rest: &mut &str, depth: usize) -> Result<Self> {
        ensure!(depth <= MAX_DEPTH, "there are more than {MAX_DEPTH} ranges within each other");
        let mut pieces = Vec::new();
        while let Some((text, after)) = rest.split_once('{') {
            pieces.push(Piece::Text(text.into()));
            let mut literals = serde_json::Deserializer::from_str(after).into_iter::<String>();
            let literal = literals.next().and_then(Result::ok);
            let action;
            (action, *rest) =
                after[literals.byte_offset()..].split_once('}').context("a { is not closed")?;
            pieces.push(match (literal, action.trim()) {
                (Some(text), "") => Piece::Text(text),
                (None, "end") if depth > 0 => return Ok(Self(pieces)),
                (None, action) if let Some(over) = action.strip_prefix("range ") => {
                    Piece::Range(path(over)?, Self::until_end(rest, depth + 1)?)
                }
                (_, action) => Piece::Values(path(action)?),
            });
        }
        if depth > 0 {
            bail!("a {{range}} has no {{end}}");
        }
        pieces.push(Piece::Text((*rest).into()));
        Ok(Self(pieces))
    }

    /// Each value goes through `shown`.
    pub fn fill(&self, root: &Value, shown: fn(&str) -> String) -> String {
        let piece = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Values(path) => {
                Vec::from_iter(path.all(root).into_iter().map(|it| shown(&text(it)))).join(" ")
            }
            Piece::Range(path, body) => {
                path.all(root).into_iter().map(|it| body.fill(it, shown)).collect()
            }
        };
        self.0.iter().map(piece).collect()
    }
}

pub fn path(text: &str) -> Result<JsonPath> {
    let bare = text.trim().trim_start_matches(['$', '@']);
    JsonPath::parse(bare)
        .with_context(|| format!("`{text}` is not a JSONPath, such as .spec.containers[*].image"))
}

pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_template_fills_as_in_kubectl() {
        let list = json!({"items": [{"a": "x", "l": [1, 2]}, {"a": "y", "l": []}]});
        for (text, want) in [
            ("{.items[*].a}", "x y"),
            (r#"{range .items[*]}{.a}={range .l[*]}{@},{end}{"}\n"}{end}."#, "x=1,2,}\ny=}\n."),
            (r#"{$.items[?(@.a=="x")].l}{.none}"#, "[1,2]"),
            ("{range .items[*]}{.a}", "a {range} has no {end}"),
            ("{.a", "a { is not closed"),
        ] {
            let filled = Template::parse(text).map(|it| it.fill(&list, str::to_owned));
            assert_eq!(filled.unwrap_or_else(|error| error.to_string()), want);
        }
    }
}
