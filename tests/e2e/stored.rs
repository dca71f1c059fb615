//! Data that a release stored opens whole, with no member to list it from again.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Result, ensure};
use flate2::read::GzDecoder;
use moorline_tests::frozen::{self, Answers};
use moorline_tests::{HostBuilder, Postgres, Proxy, eventually, paths, shared_pair, stdout_of};

/// `open` is given a release's folder, and makes a host start from its data.
fn assert_answers(
    file: &str,
    open: impl Fn(&Path, HostBuilder) -> Result<HostBuilder>,
) -> Result<()> {
    let [east, _] = shared_pair()?;
    let closed = Proxy::to(east.port())?;
    closed.refuse();
    let releases = frozen::releases()?;
    assert!(!releases.is_empty());
    for release in releases {
        let host = open(&release, frozen::host(east.member().via(&closed)))?.start()?;
        host.wait_condition("east", "ClusterHealthy", "False")?;
        let past =
            host.fleet().raw(&format!("/api/v1/configmaps?at={}", jiff::Timestamp::now()))?;
        assert!(past.text().contains("has not begun yet"), "{}", past.text());
        for (path, want) in serde_json::from_slice::<Answers>(&fs::read(release.join(file))?)? {
            eventually(&format!("{path} is as in {}", release.display()), || {
                let found = frozen::answer(&host, &path)?;
                ensure!(found == want, "it is {found:?}");
                Ok(())
            })?;
        }
    }
    Ok(())
}

/// The manifests are gone, so the hub's objects too can only come from the data.
fn with_an_empty_hub(builder: HostBuilder, data: &Path) -> Result<HostBuilder> {
    Ok(builder.data_dir(data).arg("--propagate").flag("--manifests", paths::scratch("empty")?))
}

#[test]
fn the_data_folder_of_each_release_opens_whole() -> Result<()> {
    assert_answers(frozen::FOLDER_ANSWERS, |release, builder| {
        let data = paths::scratch("data")?;
        tar::Archive::new(GzDecoder::new(File::open(release.join(frozen::FOLDER))?))
            .unpack(&data)?;
        with_an_empty_hub(builder, &data)
    })
}

#[test]
fn the_backup_of_each_release_restores_whole() -> Result<()> {
    assert_answers(frozen::FOLDER_ANSWERS, |release, builder| {
        let data = paths::scratch("data")?;
        let mut restore = std::process::Command::new(paths::moorline()?);
        stdout_of(
            restore.arg("restore").arg(release.join(frozen::BACKUP)).arg("--data-dir").arg(&data),
        )?;
        with_an_empty_hub(builder, &data)
    })
}

#[test]
fn the_postgres_database_of_each_release_opens_whole() -> Result<()> {
    assert_answers(frozen::DATABASE_ANSWERS, |release, builder| {
        let server = Postgres::shared()?;
        let database = server.database()?;
        server.restore(&database, &release.join(frozen::DATABASE))?;
        Ok(builder.database(&database.url()))
    })
}
