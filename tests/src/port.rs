//! Loopback ports for programs that cannot pick their own.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Result, bail};

use crate::paths;

/// A port that stays free while its server is stopped: it lies below the range that the kernel gives to outgoing
/// connections, and a file lock keeps other labs away.
pub struct Port {
    pub number: u16,
    _claim: File,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        let dir = paths::cache_dir()?.join("ports");
        fs::create_dir_all(&dir)?;
        let range = 21000..22000;
        for number in range.clone() {
            let claim = File::create(dir.join(number.to_string()))?;
            if claim.try_lock().is_ok() && TcpListener::bind((Ipv4Addr::LOCALHOST, number)).is_ok()
            {
                return Ok(Self { number, _claim: claim });
            }
        }
        bail!("no loopback port in {range:?} is free")
    }
}
