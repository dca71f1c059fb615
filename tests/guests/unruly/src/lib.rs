//! Does what the label `do` of each object asks, however harmful, and then what its settings ask.

use std::hint::black_box;
use std::time::{Duration, UNIX_EPOCH};

use moorline_sdk::transform::{Context, Transform, Verdict};
use moorline_sdk::{Object, Result, log};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Unruly {
    /// Appended to `marks` in each object.
    mark: Option<String>,
    /// A top-level field to remove.
    hide: Option<String>,
    /// A label to set to the member's name.
    member_label: Option<String>,
    /// Refuses the settings, quoting this.
    reject: Option<String>,
}

impl Transform for Unruly {
    type Settings = Self;

    fn new(settings: Self) -> Result<Self> {
        match &settings.reject {
            Some(value) => Err(format!("`reject` is {value:?}; remove it").into()),
            None => Ok(settings),
        }
    }

    fn apply(&self, object: &Object, context: &Context) -> Result<Verdict> {
        let mut value: Value = object.parse()?;
        match object.label("do").as_deref().unwrap_or_default() {
            "loop" => while black_box(true) {},
            "hog" => drop(black_box(
                std::iter::repeat_with(|| vec![1u8; 1 << 20])
                    .collect::<std::collections::LinkedList<_>>(),
            )),
            "panic" => panic!("asked to panic"),
            "sleep" => std::thread::sleep(Duration::from_secs(3600)),
            "huge" => return Ok(Verdict::Replace(vec![b' '; 20 << 20])),
            "garbage" => return Ok(Verdict::Replace(b"{\"metadata\":".to_vec())),
            "rename" => value["metadata"]["name"] = "other".into(),
            "mislabel" => value["metadata"]["labels"]["cost"] = 3.into(),
            "stamp" => value["data"]["stamp"] = format!("{:?}", UNIX_EPOCH.elapsed()?).into(),
            "quote" => {
                log::info(format_args!("it has {}", value["data"]));
                return Err(format!("cannot use {}", value["data"]).into());
            }
            "flood" => {
                (0..20_000).for_each(|line| log::info(format_args!("flood {line}\n\x1b[2J")))
            }
            "read" => {
                value["read"] =
                    std::fs::read_to_string(value["path"].as_str().ok_or("no path")?)?.into()
            }
            "write" => std::fs::write(value["path"].as_str().ok_or("no path")?, "written")?,
            _ => {}
        }
        if let Some(mark) = &self.mark {
            value["marks"] =
                json!(format!("{}{mark}", value["marks"].as_str().unwrap_or_default()));
        }
        if let Some((fields, field)) = value.as_object_mut().zip(self.hide.as_ref()) {
            fields.remove(field);
        }
        if let Some(label) = &self.member_label {
            value["metadata"]["labels"][label] = context.member.name.as_str().into();
        }
        Verdict::replace(&value)
    }
}

moorline_sdk::export_transform!(Unruly);
