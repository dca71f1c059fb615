//! Go templates, within limits. An error continues a sentence, and quotes no data, since that holds credentials.

use std::time::Duration;

use gtmpl_ng::{Context, ExecError, Limits, ParseError};
use serde_json::Value;

use super::functions::{self, MAX_OUTPUT_BYTES};

const MAX_TEMPLATE_BYTES: usize = 64 << 10;
const MAX_ITERATIONS: usize = 10_000;
const MAX_RUN_TIME: Duration = Duration::from_secs(2);

/// How those of the engine's messages begin that hold no data.
const SAFE_TO_SHOW: [&str; 5] =
    ["the render ", "a function produced ", "exceeded the ", "only maps ", functions::FAULT];

pub struct Template(Option<gtmpl_ng::Template>);

impl Template {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_TEMPLATE_BYTES {
            return Err(format!("is larger than the limit of {} KiB", MAX_TEMPLATE_BYTES >> 10));
        }
        if text.trim().is_empty() {
            return Ok(Self(None));
        }
        let limits = Limits::default()
            .with_total_iterations(MAX_ITERATIONS)
            .with_output_bytes(MAX_OUTPUT_BYTES)
            .with_function_output(MAX_OUTPUT_BYTES)
            .with_deadline(MAX_RUN_TIME);
        let mut template = gtmpl_ng::Template::with_limits(limits);
        template.add_funcs(functions::ALL);
        template.parse(text).map_err(explain_parsing)?;
        Ok(Self(Some(template)))
    }

    pub fn render(&self, data: &Value) -> Result<String, String> {
        let Some(template) = &self.0 else { return Ok(String::new()) };
        let output = template.render(&Context::from(functions::from_json(data)));
        Ok(output.map_err(explain_running)?.replace("<no value>", ""))
    }
}

/// What the engine puts in quotes is left out: a template may have a credential written into it.
fn explain_parsing(error: ParseError) -> String {
    let (place, message) = match error {
        ParseError::WithContext(at, message) => (format!(" at line {}", at.line), message),
        other => (String::new(), other.to_string()),
    };
    let unquoted = message.split(['"', '`', '\'']).next().unwrap_or_default();
    format!("does not parse{place}: {}", unquoted.trim_end_matches([' ', ':']))
}

fn explain_running(error: ExecError) -> String {
    let (place, message) = match error {
        ExecError::Structured(error) => (
            format!(" at line {}, column {}", error.context.line, error.context.col),
            error.message,
        ),
        other => (String::new(), other.to_string()),
    };
    if SAFE_TO_SHOW.iter().any(|start| message.starts_with(start)) {
        format!("fails{place}: {message}")
    } else {
        format!("fails{place}: a value there is missing, or of the wrong type or size")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn render(text: &str) -> Result<String, String> {
        let data = json!({"name": "vc-Édge", "token": "hunter2", "none": null, "size": 3, "data": {"a.b": "aGk="}});
        Template::parse(text)?.render(&data)
    }

    #[test]
    fn functions_answer_as_sprigs_do() {
        for (text, want) in [
            ("", ""),
            ("[{{ .missing.deeper }}{{ .none.deeper }}]", "[]"),
            (r#"{{ get .data "a.b" | b64dec }} {{ b64enc "hi" }}"#, "hi aGk="),
            (
                r#"{{ hasKey .data "a.b" }} {{ hasKey .none "a" }} [{{ get .none "a" }}]"#,
                "true false []",
            ),
            (
                r#"{{ hasPrefix "vc-" .name }} {{ hasSuffix "vc-" .name }} {{ contains "dg" .name }}"#,
                "true false true",
            ),
            (
                r#"{{ trimPrefix "vc-" .name | lower }} {{ trimSuffix "ge" .name | upper }}"#,
                "édge VC-ÉD",
            ),
            (
                r#"{{ trim " a.b " | replace "." "-" }} {{ trunc 2 "abc" }} {{ trunc -2 "abc" }} {{ trunc 9 "abc" }}"#,
                "a-b ab bc abc",
            ),
            (
                r#"{{ .none | default "x" }} {{ .size | default 1 }} {{ coalesce "" 0 "y" }} {{ empty .data }}"#,
                "x 3 y false",
            ),
            (
                r#"{{ quote "a\"b" }} {{ toJson .data }} {{ toJson .size }} {{ toString .size | quote }}"#,
                r#""a\"b" {"a.b":"aGk="} 3 "3""#,
            ),
            (r#"{{ splitList "/" "a/b" | has "b" }} {{ has 3 (list 1 2) }}"#, "true false"),
            (r#"{{ sha256sum "" | trunc 8 }}"#, "e3b0c442"),
        ] {
            assert_eq!(render(text).as_deref(), Ok(want), "{text}");
        }
    }

    #[test]
    fn a_fault_is_placed_and_quotes_no_value() {
        for (text, named) in [
            ("a\n{{ env \"HOME\" }}", "line 2: function env not defined"),
            ("{{ if .name }}", "does not parse"),
            ("{{ end \"hunter2\" }}", "does not parse"),
            ("\n{{ range .token }}{{ end }}", "fails"),
            ("\n{{ index .token \"a\" }}", "line 2"),
            ("{{ b64dec .token }}", "base64"),
            ("{{ hasPrefix \"a\" .missing }}", "must be a string"),
            (&" ".repeat(MAX_TEMPLATE_BYTES + 1), "64 KiB"),
            ("{{ range 200 }}{{ range 200 }}{{ end }}{{ end }}", "10000 iterations"),
            ("{{ range 9000 }}{{ $ }}{{ end }}", "262144 bytes"),
            ("{{ $s := printf \"%1000s\" \"\" }}{{ replace \" \" $s $s }}", "too long"),
            ("{{ define \"a\" }}{{ template \"a\" }}{{ end }}{{ template \"a\" }}", "depth"),
        ] {
            let error = render(text).unwrap_err();
            assert!(error.contains(named) && !error.contains("hunter2"), "{named}: {error}");
        }
    }
}
