//! A real OCI registry on loopback, which asks for a password.

use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::pki::Authority;
use crate::port::Port;
use crate::{Process, paths, token_server, tools};

/// [`Registry::PASSWORD`], by bcrypt.
const HASH: &str = "$2b$04$gD3fCoEgFq57ZwtrOnmY1eWNAdszxQZxe5lf8hVIx7L4W.KlrNi/W";

pub struct Registry {
    process: Process,
    port: Port,
    dir: PathBuf,
}

impl Registry {
    pub const USER: &str = "author";
    pub const PASSWORD: &str = "open sesame";

    pub fn start() -> Result<Self> {
        Self::serve(paths::scratch("registry")?, Value::Null, None)
    }

    /// It asks for the tokens of [`token_server`].
    pub fn start_with_tokens() -> Result<Self> {
        let dir = paths::scratch("registry")?;
        let (realm, certificate) = token_server::start()?;
        fs::write(dir.join("tokens.pem"), certificate)?;
        let name = token_server::NAME;
        let token = json!({"realm": realm, "service": name, "issuer": name, "rootcertbundle": dir.join("tokens.pem")});
        Self::serve(dir, Value::Null, Some(json!({"token": token})))
    }

    /// With TLS. It also returns the file of the authority to trust.
    pub fn start_secure() -> Result<(Self, PathBuf)> {
        let dir = paths::scratch("registry")?;
        let authority = Authority::new("registry")?;
        let identity = authority.loopback_server()?;
        let [ca, certificate, key] = ["ca.pem", "server.pem", "key.pem"].map(|name| dir.join(name));
        fs::write(&ca, authority.pem())?;
        fs::write(&certificate, identity.certificate)?;
        fs::write(&key, identity.key)?;
        Ok((Self::serve(dir, json!({"certificate": certificate, "key": key}), None)?, ca))
    }

    fn serve(dir: PathBuf, tls: Value, auth: Option<Value>) -> Result<Self> {
        let passwords = json!({"htpasswd": {"realm": "lab", "path": dir.join("htpasswd")}});
        let port = Port::reserve()?;
        let config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": dir}},
            "http": {"addr": format!("127.0.0.1:{}", port.number), "tls": tls},
            "auth": auth.unwrap_or(passwords),
        });
        fs::write(dir.join("config.yaml"), config.to_string())?;
        fs::write(dir.join("htpasswd"), format!("{}:{HASH}\n", Self::USER))?;
        let mut serve = Command::new(tools::debian_program("docker-registry")?);
        let mut process =
            Process::spawn(serve.arg("serve").arg(dir.join("config.yaml")), &dir.join("log"))?;
        process.wait_until("the registry listens", || {
            Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port.number))?)
        })?;
        Ok(Self { process, port, dir })
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port.number)
    }

    /// Docker's `config.json` after a login with this password.
    pub fn docker_config(&self, password: &str) -> String {
        let auth = BASE64_STANDARD.encode(format!("{}:{password}", Self::USER));
        json!({"auths": {self.address(): {"auth": auth}}}).to_string()
    }

    /// Where it keeps the blob or manifest with this digest.
    pub fn file_of(&self, digest: &str) -> PathBuf {
        let hex = digest.trim_start_matches("sha256:");
        self.dir.join(format!("docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }

    pub fn stop(&mut self) {
        self.process.kill();
    }
}
