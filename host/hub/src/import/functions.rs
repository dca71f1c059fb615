//! The Sprig functions that templates may call. None reads the clock, the environment or the network, so a template
//! gives the same output for the same objects.

use base64::prelude::{BASE64_STANDARD, Engine};
use gtmpl_ng::{Func, FuncError, Value};
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

/// How each of our errors begins.
pub const FAULT: &str = "a function's ";

type Outcome = Result<Value, FuncError>;

pub const ALL: &[(&str, Func)] = &[
    ("b64dec", b64dec),
    ("b64enc", |args| strings(args).map(|[text]| BASE64_STANDARD.encode(text).into())),
    ("coalesce", |args| Ok(args.iter().find(|arg| !is_empty(arg)).cloned().unwrap_or(Value::Nil))),
    ("contains", |args| strings(args).map(|[part, text]| text.contains(part).into())),
    ("default", |args| {
        exactly(args).map(|[other, given]| (if is_empty(given) { other } else { given }).clone())
    }),
    ("empty", |args| exactly(args).map(|[value]| is_empty(value).into())),
    ("get", |args| entry(args).map(|found| found.cloned().unwrap_or_else(|| "".into()))),
    ("has", |args| {
        let [item, list] = exactly(args)?;
        Ok(matches!(list, Value::Array(items) if items.contains(item)).into())
    }),
    ("hasKey", |args| entry(args).map(|found| found.is_some().into())),
    ("hasPrefix", |args| strings(args).map(|[start, text]| text.starts_with(start).into())),
    ("hasSuffix", |args| strings(args).map(|[end, text]| text.ends_with(end).into())),
    ("list", |args| Ok(Value::Array(args.to_vec()))),
    ("lower", |args| strings(args).map(|[text]| text.to_lowercase().into())),
    ("quote", quote),
    ("replace", replace),
    ("sha256sum", |args| strings(args).map(|[text]| hex::encode(Sha256::digest(text)).into())),
    ("splitList", |args| {
        strings(args).map(|[by, text]| Value::Array(text.split(by).map(Into::into).collect()))
    }),
    ("toJson", |args| exactly(args).map(|[value]| to_json(value).to_string().into())),
    ("toString", |args| exactly(args).map(|[value]| value.to_string().into())),
    ("trim", |args| strings(args).map(|[text]| text.trim().into())),
    ("trimPrefix", |args| {
        strings(args).map(|[start, text]| text.strip_prefix(start).unwrap_or(text).into())
    }),
    ("trimSuffix", |args| {
        strings(args).map(|[end, text]| text.strip_suffix(end).unwrap_or(text).into())
    }),
    ("trunc", trunc),
    ("upper", |args| strings(args).map(|[text]| text.to_uppercase().into())),
];

/// A field that is null counts as missing, as it would after an API server had stored it.
pub fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64().unwrap_or_default().into(),
        },
        Json::String(text) => text.into(),
        Json::Array(items) => Value::Array(items.iter().map(from_json).collect()),
        Json::Object(fields) => {
            let given = fields.iter().filter(|(_, value)| !value.is_null());
            Value::Map(given.map(|(key, value)| (key.clone(), from_json(value))).collect())
        }
    }
}

fn to_json(value: &Value) -> Json {
    match value {
        Value::NoValue | Value::Nil | Value::Function(_) => Json::Null,
        Value::Bool(flag) => Json::Bool(*flag),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Json::from),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_json).collect(),
        Value::Map(fields) | Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), to_json(value))).collect()
        }
    }
}

fn b64dec(args: &[Value]) -> Outcome {
    let [text] = strings(args)?;
    let bytes = BASE64_STANDARD.decode(text).map_err(|_| fault("argument is not base64"))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned().into())
}

fn quote(args: &[Value]) -> Outcome {
    let given = args.iter().filter(|arg| !matches!(arg, Value::NoValue | Value::Nil));
    let quoted: Vec<_> = given.map(|arg| Json::from(arg.to_string()).to_string()).collect();
    Ok(quoted.join(" ").into())
}

fn replace(args: &[Value]) -> Outcome {
    let [old, new, text] = strings(args)?;
    if text.matches(old).count().saturating_mul(new.len()) > MAX_OUTPUT_BYTES {
        return Err(fault("result would be too long"));
    }
    Ok(text.replace(old, new).into())
}

/// A negative count keeps the end.
fn trunc(args: &[Value]) -> Outcome {
    let [count, text] = exactly(args)?;
    let count = to_json(count).as_i64().ok_or_else(|| fault("count must be a whole number"))?;
    let text = string(text)?;
    let kept = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX);
    let skipped = if count < 0 { text.chars().count().saturating_sub(kept) } else { 0 };
    Ok(text.chars().skip(skipped).take(kept).collect::<String>().into())
}

fn entry(args: &[Value]) -> Result<Option<&Value>, FuncError> {
    let [map, key] = exactly(args)?;
    match map {
        Value::Map(fields) => Ok(fields.get(string(key)?)),
        Value::NoValue | Value::Nil => Ok(None),
        _ => Err(fault("first argument must be a map")),
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::NoValue | Value::Nil | Value::Function(_) => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_i64() == Some(0) || number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Map(fields) | Value::Object(fields) => fields.is_empty(),
    }
}

fn exactly<const N: usize>(args: &[Value]) -> Result<&[Value; N], FuncError> {
    args.try_into().map_err(|_| fault(&format!("arguments must be {N}, not {}", args.len())))
}

fn strings<const N: usize>(args: &[Value]) -> Result<[&str; N], FuncError> {
    let mut texts = [""; N];
    for (text, arg) in texts.iter_mut().zip(exactly::<N>(args)?) {
        *text = string(arg)?;
    }
    Ok(texts)
}

fn string(value: &Value) -> Result<&str, FuncError> {
    match value {
        Value::String(text) => Ok(text),
        _ => Err(fault("argument must be a string; if it may be missing, give it a `default`")),
    }
}

fn fault(what: &str) -> FuncError {
    FuncError::Generic(format!("{FAULT}{what}"))
}

pub const MAX_OUTPUT_BYTES: usize = 256 << 10;
