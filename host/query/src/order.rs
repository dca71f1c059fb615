//! Reads `orderby`: column names and JSON paths, also as Clusterpedia's users spell them in SQL.

use crate::error::{OptionError, quoted};
use crate::filter::KeyPart;
use crate::path::parse_path;
use crate::{Path, Sort, SortKey, limits};

/// Reads the URL form, such as `namespace desc,status.podIP`.
pub fn parse_order(text: &str) -> Result<Vec<Sort>, OptionError> {
    let mut depth = 0usize;
    let fields = text.split(|character| {
        match character {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == ',' && depth == 0
    });
    sorts(fields, " desc").map_err(|problem| OptionError::new("orderby", problem))
}

pub(crate) fn sorts<'a>(
    fields: impl Iterator<Item = &'a str>,
    descending: &str,
) -> Result<Vec<Sort>, String> {
    let mut order = Vec::new();
    for field in fields.map(str::trim).filter(|field| !field.is_empty()) {
        if order.len() == limits::SORT_LEVELS {
            return Err(format!(
                "it has more than {} fields; drop the last ones",
                limits::SORT_LEVELS
            ));
        }
        let stripped = strip_suffix(field, descending);
        order.push(Sort {
            key: sort_key(stripped.unwrap_or(field).trim())?,
            descending: stripped.is_some(),
        });
    }
    Ok(order)
}

fn sort_key(field: &str) -> Result<SortKey, String> {
    let path = match field {
        "cluster" => return Ok(SortKey::Member),
        "namespace" => return Ok(SortKey::Namespace),
        "name" => return Ok(SortKey::Name),
        "created_at" => return Ok(SortKey::Created),
        "resource_version" => return Ok(SortKey::Revision),
        _ if strip_suffix(field, " asc").or(strip_suffix(field, "_asc")).is_some() => {
            return Err(format!("{} names the default direction; leave out asc", quoted(field)));
        }
        _ => json_path(field)?,
    };
    Ok(match KeyPart::at(&path) {
        Some(KeyPart::Member) => SortKey::Member,
        Some(KeyPart::Namespace) => SortKey::Namespace,
        Some(KeyPart::Name) => SortKey::Name,
        None if path.is(["metadata", "creationTimestamp"]) => SortKey::Created,
        None if path.is(["metadata", "resourceVersion"]) => SortKey::Revision,
        None => SortKey::Field(path),
    })
}

fn json_path(field: &str) -> Result<Path, String> {
    let unknown = || {
        format!(
            "unknown field {}; use cluster, namespace, name, created_at, resource_version \
             or a JSON path such as .status.podIP",
            quoted(field)
        )
    };
    let field = call(field, "JSON_UNQUOTE").unwrap_or(field);
    if let Some(arguments) = call(field, "JSON_EXTRACT") {
        let (_, path) = arguments
            .split_once(',')
            .filter(|(column, _)| column.trim() == "object")
            .ok_or_else(unknown)?;
        return parse_path(
            sql_string(path).and_then(|path| path.strip_prefix('$')).ok_or_else(unknown)?,
        );
    }
    if let Some(steps) =
        field.strip_prefix("object").and_then(|rest| rest.trim_start().strip_prefix("->"))
    {
        let mut path = String::new();
        for step in steps.split("->").map(|step| step.strip_prefix('>').unwrap_or(step).trim()) {
            match sql_string(step) {
                Some(key) if key.starts_with('$') => path.push_str(&key[1..]),
                Some(key) => path.push_str(&format!("['{key}']")),
                None => path.push_str(&format!("[{step}]")),
            }
        }
        return parse_path(&path);
    }
    let bare = field.strip_prefix('{').and_then(|inner| inner.strip_suffix('}')).unwrap_or(field);
    // A single word is far more often a mistyped column than a top-level field, which `.word` names.
    if !bare.contains(['.', '[']) {
        return Err(unknown());
    }
    parse_path(bare.strip_prefix('$').unwrap_or(bare))
}

fn call<'a>(text: &'a str, function: &str) -> Option<&'a str> {
    let (name, arguments) = text.split_once('(')?;
    arguments.strip_suffix(')').filter(|_| name.trim().eq_ignore_ascii_case(function))
}

fn sql_string(text: &str) -> Option<&str> {
    ['\'', '"'].into_iter().find_map(|quote| text.trim().strip_prefix(quote)?.strip_suffix(quote))
}

fn strip_suffix<'a>(text: &'a str, suffix: &str) -> Option<&'a str> {
    let (start, end) = text.split_at_checked(text.len().checked_sub(suffix.len())?)?;
    end.eq_ignore_ascii_case(suffix).then_some(start)
}
