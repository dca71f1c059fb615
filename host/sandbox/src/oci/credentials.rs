//! Finds a registry's credentials where Docker keeps them: in its configuration, or with a helper that is named there.

use anyhow::{Context, Result, bail};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use moorline_core::yaml;

/// It blocks, since it may run a helper.
pub fn find(registry: &str) -> Result<Option<DockerCredential>> {
    use CredentialRetrievalError::{
        ConfigNotFound, ConfigReadError, HelperCommunicationError, HelperFailure,
        NoCredentialConfigured,
    };
    let folder = std::env::var_os("DOCKER_CONFIG")
        .map(Into::into)
        .or_else(|| Some(std::env::home_dir()?.join(".docker")));
    let Some(file) = folder.map(|folder| folder.join("config.json")).filter(|file| file.exists())
    else {
        return Ok(None);
    };
    let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry };
    let config = yaml::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
    match docker_credential::get_credential_from_reader(config.as_bytes(), server) {
        Ok(credential) => Ok(Some(credential)),
        // A helper also fails when it merely has nothing for this registry, and a copied file may name one that is missing.
        Err(
            ConfigNotFound
            | NoCredentialConfigured
            | HelperFailure { .. }
            | HelperCommunicationError,
        ) => Ok(None),
        Err(ConfigReadError) => {
            bail!("{} is not a Docker configuration; repair or remove it", file.display())
        }
        Err(error) => bail!(
            "the credentials for {registry} in {} cannot be used: {error}; log in again",
            file.display()
        ),
    }
}
