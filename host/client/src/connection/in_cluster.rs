//! The way from a pod to its own cluster.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result};

use super::{Access, Material};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// `user` is what messages call the one who needs it.
pub fn from_service_account(user: &str) -> Result<Access> {
    let variable = |name| {
        env::var(name).ok().with_context(|| {
            format!("{user} needs {name}, which a pod has; elsewhere, pass a kubeconfig")
        })
    };
    let host = variable("KUBERNETES_SERVICE_HOST")?;
    let port = variable("KUBERNETES_SERVICE_PORT")?;
    let file = |name| Some(Material::File(Path::new(SERVICE_ACCOUNT).join(name)));
    let server = if host.contains(':') {
        format!("https://[{host}]:{port}")
    } else {
        format!("https://{host}:{port}")
    };
    Ok(Access { server, authority: file("ca.crt"), token: file("token"), ..Access::default() })
}

pub fn own_namespace() -> Option<String> {
    fs::read_to_string(Path::new(SERVICE_ACCOUNT).join("namespace"))
        .ok()
        .map(|text| text.trim().to_owned())
}
