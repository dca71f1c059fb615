//! A database that cannot be used gets one clear message, and stays as it is.

use std::fs;

use anyhow::Result;
use moorline_tests::{Authority, Database, Host, HostBuilder, Postgres, paths, shared_pair};

fn host() -> Result<HostBuilder> {
    Ok(Host::builder().member(shared_pair()?[0]).sync("namespaces"))
}

#[track_caller]
fn check_refused(database: &Database, url: &str, words: &[&str]) -> Result<()> {
    let state = || {
        let objects = "SELECT (SELECT count(*) FROM pg_class), (SELECT count(*) FROM pg_namespace)";
        Postgres::shared()?.sql(&database.name, objects)
    };
    let before = state()?;
    let printed = host()?.database(url).refusal()?;
    assert!(words.iter().all(|word| printed.contains(word)), "wanted {words:?} in: {printed}");
    assert!(
        printed.trim().lines().count() == 1 && !printed.contains(&database.password),
        "{printed}"
    );
    assert_eq!(state()?, before);
    Ok(())
}

#[test]
fn a_wrong_url_password_or_certificate_is_named() -> Result<()> {
    let server = Postgres::shared()?;
    let database = server.database()?;
    let stranger = paths::scratch("authority")?.join("other.pem");
    fs::write(&stranger, Authority::new("another authority")?.pem())?;
    let url = database.url();
    let password = &database.password;
    let closed = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    for (url, words) in [
        (url.replace("postgres://", "mysql://"), &["database URL", "postgres://USER"][..]),
        (url.replace(password, &format!("a/{password}")), &["percent-encoded"]),
        (format!("{url}?ssl=true"), &["unknown parameter `ssl`"]),
        (database.url_at(&[closed]), &["cannot connect", &closed.to_string()]),
        (
            url.replace(password, &format!("{password}x")),
            &["authentication failed", "check the user and the password"],
        ),
        (format!("{url}x"), &["does not exist", "create the database"]),
        (format!("{url}?sslrootcert={}", stranger.display()), &["certificate", "sslrootcert"]),
        (format!("{url}?sslmode=require"), &["certificate", "sslrootcert"]),
        (
            format!("{url}?sslrootcert={}.gone", stranger.display()),
            &["cannot read", "other.pem.gone"],
        ),
    ] {
        check_refused(&database, &url, words)?;
    }
    Ok(())
}

#[test]
fn a_missing_privilege_foreign_tables_and_a_newer_schema_are_named() -> Result<()> {
    let server = Postgres::shared()?;
    let database = server.database()?;
    let guest = server.database()?;
    let run = |statements: &str| {
        server.sql(
            &database.name,
            &statements.replace("OWNER", &database.name).replace("GUEST", &guest.name),
        )
    };
    let as_guest = format!("{}?dbname={}", guest.url(), database.name);
    check_refused(&database, &as_guest, &["permission denied for database", "grant"])?;

    for table in ["versions", "moorline_store"] {
        run(&format!(
            "SET ROLE OWNER; CREATE SCHEMA moorline; CREATE TABLE moorline.{table} AS SELECT 7 AS theirs"
        ))?;
        check_refused(
            &database,
            &database.url(),
            &["another program's tables", table, "schema=NAME"],
        )?;
        assert_eq!(run(&format!("SELECT theirs FROM moorline.{table}"))?, "7");
        run("DROP SCHEMA moorline CASCADE")?;
    }

    host()?.database(&database.url()).start()?.terminate()?;
    let store = run("SELECT epoch, head FROM moorline.moorline_store")?;
    check_refused(&database, &as_guest, &["USAGE on the schema moorline", "grant it"])?;
    run("GRANT USAGE ON SCHEMA moorline TO GUEST; GRANT ALL ON ALL TABLES IN SCHEMA moorline TO GUEST;
         REVOKE DELETE ON moorline.bodies FROM GUEST")?;
    check_refused(&database, &as_guest, &["DELETE on bodies", "grant it"])?;
    run("UPDATE moorline.moorline_store SET format = 99")?;
    check_refused(&database, &database.url(), &["format 99", "newer version"])?;
    assert_eq!(run("SELECT epoch, head FROM moorline.moorline_store")?, store);
    Ok(())
}
