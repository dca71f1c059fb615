//! The host's plugin folder: a filter that marks pods, a predicate that can trap, a sink, and a second copy of storage.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use crate::{Receiver, guest, paths};

/// The label by which a pod makes the filter fail, and the ways in which it can.
pub const TRAP_LABEL: &str = "do";
pub const TRAPS: [&str; 5] = ["panic", "loop", "hog", "garbage", "rename"];

/// A custom section named `x`. It changes a component's digest and nothing else.
const EMPTY_SECTION: [u8; 4] = [0, 2, 1, b'x'];

pub struct Plugins {
    pub folder: PathBuf,
    filter: Vec<u8>,
    storage: Vec<u8>,
    filter_swaps: usize,
}

impl Plugins {
    pub fn install(receiver: &Receiver) -> Result<Self> {
        let code = |dir: &str| anyhow::Ok(fs::read(guest::build(dir)?)?);
        let mut plugins = Self {
            folder: paths::scratch("plugins")?,
            filter: code("tests/guests/unruly")?,
            storage: code("plugins/sqlite")?,
            filter_swaps: 0,
        };
        plugins.configure("webhook", &receiver.webhook())?;
        plugins.swap_filter()?;
        plugins.trap_predicate(false)?;
        fs::write(plugins.folder.join("gate.wasm"), code("tests/guests/moody-gate")?)?;
        Ok(plugins)
    }

    /// What the present filter puts in each pod's field `marks`.
    pub fn mark(&self) -> String {
        format!("filter {}", self.filter_swaps)
    }

    /// Puts other code with another mark in place.
    pub fn swap_filter(&mut self) -> Result<()> {
        self.filter_swaps += 1;
        let spec = json!({
            "match": {"kinds": ["Pod"]},
            "settings": {"mark": self.mark()},
            "limits": {"time": "500ms", "memory": "16Mi"},
        });
        self.configure("marker", &spec)?;
        self.mend_filter()
    }

    pub fn break_filter(&self) -> Result<()> {
        Ok(fs::write(self.folder.join("marker.wasm"), &self.filter[..self.filter.len() / 2])?)
    }

    pub fn mend_filter(&self) -> Result<()> {
        let code = [self.filter.clone(), EMPTY_SECTION.repeat(self.filter_swaps % 2)].concat();
        Ok(fs::write(self.folder.join("marker.wasm"), code)?)
    }

    pub fn trap_predicate(&self, traps: bool) -> Result<()> {
        let mode = if traps { "trap" } else { "hold" };
        self.configure("gate", &json!({"settings": {"member": "nobody", "mode": mode}}))
    }

    /// Goes from the built-in backend to a file with the same code, or back.
    pub fn swap_storage(&self) -> Result<()> {
        let file = self.folder.join("sqlite.wasm");
        Ok(if file.exists() { fs::remove_file(file) } else { fs::write(file, &self.storage) }?)
    }

    fn configure(&self, name: &str, spec: &Value) -> Result<()> {
        Ok(fs::write(self.folder.join(format!("{name}.yaml")), spec.to_string())?)
    }
}
