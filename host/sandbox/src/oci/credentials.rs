//! Finds a registry's credentials where Docker keeps them: in its configuration, or with a helper that is named there.

use anyhow::{Context, Result, bail};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use moorline_core::yaml;
use oci_client::secrets::RegistryAuth;

/// It blocks, since it may run a helper.
pub fn find(registry: &str) -> Result<RegistryAuth> {
    use CredentialRetrievalError::{
        ConfigNotFound, ConfigReadError, HelperFailure, NoCredentialConfigured,
    };
    let folder = std::env::var_os("DOCKER_CONFIG")
        .map(Into::into)
        .or_else(|| Some(std::env::home_dir()?.join(".docker")));
    let Some(file) = folder.map(|folder| folder.join("config.json")).filter(|file| file.exists())
    else {
        return Ok(RegistryAuth::Anonymous);
    };
    let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry };
    let config = yaml::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
    match docker_credential::get_credential_from_reader(config.as_bytes(), server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            Ok(RegistryAuth::Basic(user, password))
        }
        Ok(DockerCredential::IdentityToken(_)) => {
            bail!(
                "{} holds an identity token for {registry}, which is not supported; log in with a password or access token",
                file.display()
            )
        }
        // A helper also fails when it merely has nothing for this registry.
        Err(ConfigNotFound | NoCredentialConfigured | HelperFailure { .. }) => {
            Ok(RegistryAuth::Anonymous)
        }
        Err(ConfigReadError) => {
            bail!("{} is not a Docker configuration; repair or remove it", file.display())
        }
        Err(error) => bail!(
            "the credentials for {registry} in {} cannot be used: {error}; log in again",
            file.display()
        ),
    }
}
