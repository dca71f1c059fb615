//! One host on PostgreSQL, through all that can happen to the database.

use std::fs;

use anyhow::{Result, ensure};
use moorline_tests::{
    Author, Authority, Cluster, Host, HostBuilder, Postgres, Proxy, eventually, objects, paths,
    shared_pair, stdout_of,
};
use serde_json::json;

use super::Maps;

fn mirroring(cluster: &Cluster, maps: &Maps) -> HostBuilder {
    let members = json!({cluster.name(): {"namespaces": [maps.namespace]}});
    Host::builder().member(cluster).sync("configmaps").config("members", members)
}

#[test]
fn postgres_keeps_the_storage_contract_in_a_schema_that_goes_afterwards() -> Result<()> {
    let server = Postgres::shared()?;
    let database = server.database()?;
    let mut verify = Author::new()?.command("verify postgres --seed 5")?;
    let printed = stdout_of(verify.env("MOORLINE_DATABASE_URL", database.url()))?;
    assert_eq!(printed.lines().filter(|line| line.starts_with("ok ")).count(), 12, "{printed}");
    assert_eq!(
        server
            .sql(&database.name, "SELECT count(*) FROM pg_namespace WHERE nspname ~ 'moorline'")?,
        "0"
    );
    Ok(())
}

#[test]
fn nul_is_stored_and_searched_over_verified_tls_set_by_variables() -> Result<()> {
    let server = Postgres::shared()?;
    let [east, _] = shared_pair()?;
    let database = server.database()?;
    let maps = Maps::new("scale-nul", &[east])?;
    east.api().create(&maps.path, &objects::config_map("nul", json!({"value": "a\0b"})))?;
    let host = mirroring(east, &maps)
        .storage("postgres")
        .config("indexedFields", json!(["data.value"]))
        .env("PGHOST", "localhost")
        .env("PGPORT", server.port().to_string())
        .env("PGUSER", &database.name)
        .env("PGPASSWORD", &database.password)
        .env("PGSSLROOTCERT", server.authority())
        .start()?;
    maps.wait_equal(&host, &[("east", east)])?;
    for (query, count) in
        [("fieldSelector=data.value%3Da%00b", 1), ("names=a%00b", 0), ("names=nul,a%00b", 1)]
    {
        assert_eq!(host.fleet().items(&format!("{}?{query}", maps.path))?.len(), count, "{query}");
    }
    let encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = current_database()";
    assert_eq!(server.sql(&database.name, encrypted)?, "t");
    Ok(())
}

#[test]
fn a_certificate_without_the_servers_name_needs_verify_ca_or_to_be_named_itself() -> Result<()> {
    let mut server = Postgres::start()?;
    let url = format!("{}?sslrootcert={}", server.database()?.url(), server.authority().display());
    let host = Host::builder().member(shared_pair()?[0]).sync("namespaces");
    let with_mode = |mode: &str| host.clone().database(&format!("{url}&sslmode={mode}"));
    let authority = Authority::new("cloud authority")?;
    server.certify(&authority.server("instance.test")?, &authority)?;
    assert!(with_mode("verify-full").refusal()?.contains("`sslmode=verify-ca`"));
    with_mode("verify-ca").start()?.terminate()?;

    server.certify(&authority.own_identity(), &Authority::new("another")?)?;
    assert!(with_mode("verify-ca").refusal()?.contains("name that very certificate"));
    server.certify(&authority.own_identity(), &authority)?;
    with_mode("verify-full").start()?.wait_synced("east", "namespaces")
}

#[test]
fn a_database_that_publishes_all_its_tables_can_be_used() -> Result<()> {
    let server = Postgres::shared()?;
    let database = server.database()?;
    server.sql(&database.name, "CREATE PUBLICATION everything FOR ALL TABLES")?;
    let host = Host::builder().member(shared_pair()?[0]).sync("namespaces");
    let mut host = host.database(&database.url()).start()?;
    host.wait_synced("east", "namespaces")?;
    host.terminate()?;
    let as_released = "ALTER TABLE moorline.moorline_store REPLICA IDENTITY DEFAULT";
    server.sql(&database.name, as_released)?;
    host.restart()?;
    host.wait_synced("east", "namespaces")
}

#[test]
fn an_outage_gives_503_and_keeps_a_watch_waiting_until_storage_has_caught_up() -> Result<()> {
    let mut server = Postgres::start()?;
    let [east, _] = shared_pair()?;
    let proxy = Proxy::to(server.port())?;
    let maps = Maps::new("scale-outage", &[east])?;
    let url = server.database()?.url_at(&[proxy.port()]) + "?connect_timeout=2";
    let host = mirroring(east, &maps).database(&url).start()?;
    host.wait_synced("east", "configmaps")?;
    let mut watch = maps.watch_from(&host.fleet(), maps.revision(&host)?)?;
    for (name, is_silent) in [("while-down", false), ("while-silent", true)] {
        if is_silent {
            proxy.stall_after(0)
        } else {
            server.crash()?
        }
        maps.create(east, name)?;
        let answer = host.fleet().raw(&maps.path)?;
        assert_eq!(
            (answer.status, answer.header("retry-after")),
            (503, Some("1")),
            "{}",
            answer.text()
        );
        eventually("status says why", || {
            ensure!(host.sync_conditions("east", "configmaps")?[0]["reason"] == "StorageFailed");
            Ok(())
        })?;
        if is_silent {
            proxy.resume()
        } else {
            server.restart()?
        }
        assert_eq!(watch.event()?.summary(), format!("ADDED {name}"));
        host.wait_synced("east", "configmaps")?;
    }
    maps.wait_equal(&host, &[("east", east)])?;
    assert!(!host.log().contains("listing again"), "nothing was lost, so nothing is listed");
    Ok(())
}

#[test]
fn with_a_silent_database_a_search_fails_in_one_line_and_the_host_stops_cleanly() -> Result<()> {
    let server = Postgres::shared()?;
    let [east, _] = shared_pair()?;
    let proxy = Proxy::to(server.port())?;
    let maps = Maps::new("scale-silent", &[east])?;
    let url = server.database()?.url_at(&[proxy.port()]);
    let mut host = mirroring(east, &maps).database(&url).start()?;
    host.wait_synced("east", "configmaps")?;
    proxy.stall_after(0);
    let said = String::from_utf8(host.command(&["search", "configmaps"]).output()?.stderr)?;
    assert!(said.starts_with("error: storage plugin") && said.lines().count() == 1, "{said}");
    assert!(host.terminate()?.success());
    Ok(())
}

#[test]
fn a_watch_that_is_catching_up_waits_through_an_outage_too() -> Result<()> {
    let mut server = Postgres::start()?;
    let [east, _] = shared_pair()?;
    let maps = Maps::new("scale-behind", &[east])?;
    let host = mirroring(east, &maps)
        .database(&server.database()?.url())
        .tuning("bookmarkInterval", "1s")
        .config("limits", json!({"slowWatcher": "10m"}))
        .start()?;
    host.wait_synced("east", "configmaps")?;
    let start = maps.revision(&host)?;
    let filler = json!({"filler": "x".repeat(900 << 10)});
    // More than the sockets hold, so the host is still reading them from storage when that goes.
    let names: Vec<_> = (10..30).map(|number| format!("large-{number}")).collect();
    for name in &names {
        east.api().create(&maps.path, &objects::config_map(name, filler.clone()))?;
        eventually("it is stored", || host.cluster("east").get(&format!("{}/{name}", maps.path)))?;
    }
    let path = format!("{}?resourceVersion={start}&allowWatchBookmarks=true", maps.path);
    let mut watch = host.fleet().watch(&path)?;
    server.crash()?;

    let mut bookmarks_in_a_row = 0;
    let mut events = watch.until(|event| {
        bookmarks_in_a_row = if event.kind == "BOOKMARK" { bookmarks_in_a_row + 1 } else { 0 };
        bookmarks_in_a_row == 3
    })?;
    server.restart()?;
    events.extend(watch.until(|event| event.summary() == "ADDED large-29")?);
    events.retain(|event| event.kind != "BOOKMARK");
    assert_eq!(events.iter().map(|event| objects::name(&event.object)).collect::<Vec<_>>(), names);
    east.api().delete(&maps.path).map(drop)
}

#[test]
fn a_database_that_is_restored_or_emptied_is_filled_again_at_new_revisions() -> Result<()> {
    let server = Postgres::shared()?;
    let [east, _] = shared_pair()?;
    let database = server.database()?;
    let maps = Maps::new("scale-loss", &[east])?;
    let members = [("east", east)];
    ["kept", "restored", "truncated", "dropped"]
        .into_iter()
        .try_for_each(|name| maps.create(east, name))?;
    let host = mirroring(east, &maps).database(&database.url()).start()?;
    maps.wait_equal(&host, &members)?;
    let dump = server.dump(&database)?;
    let tables = "SELECT string_agg('moorline.' || tablename, ', ') FROM pg_tables WHERE schemaname = 'moorline'";
    for loss in ["restored", "truncated", "dropped"] {
        maps.delete(east, loss)?;
        maps.create(east, &format!("before-{loss}"))?;
        maps.wait_equal(&host, &members)?;
        let seen = maps.revision(&host)?;
        let mut watch = maps.watch_from(&host.fleet(), seen)?;
        match loss {
            "restored" => server.restore(&database, &dump)?,
            "truncated" => drop(server.sql(
                &database.name,
                &format!("TRUNCATE {}", server.sql(&database.name, tables)?),
            )?),
            _ => drop(server.sql(&database.name, "DROP SCHEMA moorline CASCADE")?),
        }
        maps.create(east, &format!("after-{loss}"))?;
        maps.wait_equal(&host, &members)?;
        assert_eq!(watch.event()?.object["code"], 410, "{loss}");
        maps.assert_expired(&host, seen)?;
        let refilled = host.cluster("east").get(&format!("{}/before-{loss}", maps.path))?;
        assert!(objects::revision(&refilled)? > seen, "{loss}");
    }
    assert!(host.log().contains("listing again"));
    Ok(())
}

#[test]
fn another_storage_is_filled_from_the_members_and_the_old_one_is_left_alone() -> Result<()> {
    let server = Postgres::shared()?;
    let [east, _] = shared_pair()?;
    let database = server.database()?;
    let maps = Maps::new("scale-change", &[east])?;
    let members = [("east", east)];
    ["a", "b"].into_iter().try_for_each(|name| maps.create(east, name))?;
    let mut first = mirroring(east, &maps).start()?;
    maps.wait_equal(&first, &members)?;
    let on_sqlite = maps.revision(&first)?;
    let same = mirroring(east, &maps).data_dir(first.data_dir());
    first.terminate()?;
    let files = || {
        paths::files_under(&first.data_dir().join("sql"))?
            .iter()
            .map(|file| Ok(fs::read(file)?))
            .collect::<Result<Vec<_>>>()
    };
    let old_files = files()?;
    let real = maps.in_members(&members)?;

    let mut second = same.clone().database(&database.url()).start()?;
    maps.wait_equal(&second, &members)?;
    maps.assert_expired(&second, on_sqlite)?;
    assert_eq!(maps.in_members(&members)?, real);
    maps.delete(east, "a")?;
    maps.wait_equal(&second, &members)?;
    let on_postgres = maps.revision(&second)?;
    second.terminate()?;
    assert!(on_postgres > on_sqlite && files()? == old_files);

    let state = || {
        server.sql(
            &database.name,
            "SELECT head, (SELECT count(*) FROM moorline.versions) FROM moorline.moorline_store",
        )
    };
    let old_state = state()?;
    let third = same.start()?;
    maps.wait_equal(&third, &members)?;
    maps.assert_expired(&third, on_postgres)?;
    assert_eq!(state()?, old_state);
    Ok(())
}
