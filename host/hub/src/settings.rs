//! What the flags and the config file say about the hub.

use std::path::PathBuf;

use moorline_core::tuning::Tuning;

use crate::render;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Folder(PathBuf),
    Kubeconfig(PathBuf),
    InCluster,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub location: Location,
    /// Where members' Secrets are, if the operator has said so.
    pub namespace: Option<String>,
    pub tuning: Tuning,
    pub rendering: render::Settings,
}
