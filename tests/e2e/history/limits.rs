//! What history does not keep, and how that is said.

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use moorline_tests::{
    Host, Proxy, Response, eventually, guest, objects, paths, shared_pair, stdout_of,
};
use serde_json::json;

use super::{Maps, builder, contents, moment, value, wait_begun};

/// The host vouches for a moment only once it would have noticed an outage, and nothing shows that.
fn wait_noted(time: Timestamp) -> Result<()> {
    eventually("that time is noted", || {
        ensure!(Timestamp::now().duration_since(time).as_secs() > 8);
        Ok(())
    })
}

fn assert_refused(answer: Result<Response>, words: &str) {
    let answer = answer.unwrap();
    assert!(answer.status == 400 && answer.text().contains(words), "{words}: {}", answer.text());
}

fn bytes(host: &Host) -> Result<f64> {
    let metrics = host.api().raw("/metrics")?.text();
    let series = metrics.lines().filter(|line| line.starts_with("moorline_history_bytes"));
    Ok(series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
}

#[test]
fn the_earliest_changes_give_way_at_the_limit_and_their_time_is_refused() -> Result<()> {
    const LIMIT: f64 = 256.0 * 1024.0;
    let [east, _] = shared_pair()?;
    let maps = Maps::new("past-size", &[east])?;
    let history = json!({"kinds": {"ConfigMap": {"maxSize": "256Ki"}}});
    let host = builder([east.member()]).config("history", history).start()?;
    maps.wait_begun(&host)?;
    let noise =
        || value(String::from_iter((0..2000).map(|_| format!("{:016x}", rand::random::<u64>()))));
    maps.set(east, "large", noise())?;
    let early = maps.wait_equal(&host, east)?;
    (0..30).try_for_each(|_| maps.set(east, "large", noise()))?;
    maps.wait_equal(&host, east)?;
    eventually("history is within its limit", || {
        ensure!((1.0..=LIMIT).contains(&bytes(&host)?), "it has {} bytes", bytes(&host)?);
        Ok(())
    })?;
    assert_refused(maps.at(&host, early), "begins at");
    maps.set(east, "large", value("late"))?;
    let late = maps.wait_equal(&host, east)?;
    maps.delete(east, "large")?;
    maps.wait_equal(&host, east)?;
    assert_eq!(
        contents(&host.fleet().items(&format!("{}?at={late}", maps.path))?),
        json!({"large": value("late")})
    );
    Ok(())
}

#[test]
fn a_time_without_history_is_never_answered_from_what_came_before_it() -> Result<()> {
    let [east, _] = shared_pair()?;
    let maps = Maps::new("past-off", &[east])?;
    let mut host = builder([east.member()]).start()?;
    maps.wait_begun(&host)?;
    maps.set(east, "map", value(1))?;
    let then = maps.wait_equal(&host, east)?;
    host.terminate()?;

    let again = builder([east.member()]).data_dir(host.data_dir());
    let mut host = again
        .clone()
        .config("history", json!({"kinds": {"configmaps": {"enabled": false}}}))
        .start()?;
    maps.set(east, "map", value(2))?;
    maps.wait_equal(&host, east)?;
    assert_refused(maps.at(&host, then), "no history of configmaps is kept");
    assert_refused(host.api().raw("/changes"), "no history of configmaps is kept");
    host.terminate()?;

    let host = again.start()?;
    maps.wait_begun(&host)?;
    assert_refused(maps.at(&host, then), "begins at");
    Ok(())
}

#[test]
fn a_time_that_cannot_be_answered_is_refused_with_the_cause() -> Result<()> {
    let [east, _] = shared_pair()?;
    let maps = Maps::new("past-refusals", &[east])?;
    let host = builder([east.member()]).storage("memory").start()?;
    host.wait_synced("east", "configmaps")?;
    assert_refused(maps.at(&host, Timestamp::now()), "`memory` keeps no history");
    assert_refused(
        maps.at(&host, Timestamp::now() + SignedDuration::from_hours(1)),
        "in the future",
    );
    for (query, words) in [
        ("at=yesterday", "is not a time"),
        ("at=", "is not a time"),
        ("labelSelector=search.moorline.io/at%3D12", "is not a time"),
        ("labelSelector=search.moorline.io/att%3D1700000000", "is not a search label"),
    ] {
        assert_refused(host.fleet().raw(&format!("{}?{query}", maps.path)), words);
    }
    for (path, words) in
        [("/changes?from=2020-01-02&to=2020-01-01", "swap them"), ("/changes?sinse=1h", "sinse")]
    {
        assert_refused(host.api().raw(path), words);
    }
    Ok(())
}

#[test]
fn the_past_of_a_type_that_a_member_has_lost_stays_and_is_put_through_new_filters() -> Result<()> {
    const PATH: &str = "/apis/past.example.com/v1/relics";
    let members @ [east, west] = shared_pair()?;
    Maps::new("past-lost", &members)?;
    for member in members {
        member.install_crd(&objects::crd("past.example.com", "Relic"))?;
        let relic = json!({"apiVersion": "past.example.com/v1", "kind": "Relic", "metadata": {"name": "one"}, "spec": {"owner": "ann"}});
        member.api().create("/apis/past.example.com/v1/namespaces/past-lost/relics", &relic)?;
    }
    let plugins = paths::scratch("plugins")?;
    let host = builder([east.member(), west.member()]).sync("relics.past.example.com");
    let host = host.plugins(&plugins).start()?;
    wait_begun(&host, PATH)?;
    let then = moment();
    wait_noted(then)?;
    for (member, left) in [(west, 1), (east, 0)] {
        member.api().delete(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/relics.past.example.com",
        )?;
        eventually("the member has lost the type", || {
            let answer = host.api().raw("/changes?namespaces=past-lost")?.text();
            ensure!(
                answer.matches("no longer has relics.past.example.com").count() == 2 - left,
                "{answer}"
            );
            ensure!(answer.matches(r#""action":"deleted""#).count() == 2 - left, "{answer}");
            Ok(())
        })?;
        assert_eq!(host.fleet().items(&format!("{PATH}?at={then}"))?.len(), 2);
        assert_eq!(host.api().get(&format!("/counts?namespaces=past-lost&at={then}"))?["total"], 2);
    }
    assert_eq!(host.fleet().raw(PATH)?.status, 404);
    let search = || {
        stdout_of(&mut host.command(&["search", "relic", "-o", "json", "--at", &then.to_string()]))
    };
    assert_eq!(search()?.matches(r#""ann""#).count(), 2);

    let prune = "settings: {paths: [spec.owner]}";
    std::fs::write(plugins.join("prune.yaml"), prune)?;
    eventually("the new filter has reached them", || {
        let past = host.fleet().items(&format!("{PATH}?at={then}"))?;
        ensure!(past.len() == 2 && past.iter().all(|it| it["spec"]["owner"].is_null()), "{past:?}");
        Ok(())
    })
}

#[test]
fn a_filter_that_is_taken_away_and_brought_back_runs_once_on_each_version() -> Result<()> {
    let [east, _] = shared_pair()?;
    let maps = Maps::new("past-twice", &[east])?;
    let plugins = paths::scratch("plugins")?;
    std::fs::copy(guest::build("tests/guests/unruly")?, plugins.join("unruly.wasm"))?;
    let mark_with = |mark: &str| {
        let spec = json!({"match": {"namespaces": ["past-twice"]}, "settings": {"mark": mark}});
        std::fs::write(plugins.join("unruly.yaml"), spec.to_string())
    };
    mark_with("a")?;
    maps.set(east, "map", value(1))?;
    let host = builder([east.member()]).plugins(&plugins).start()?;
    maps.wait_begun(&host)?;
    let read = |query: &str| {
        let map = host.cluster("east").get(&format!("{}/map{query}", maps.path))?;
        anyhow::Ok(json!([map["data"]["value"], map["marks"]]))
    };
    let wait_mirrored = |want: [&str; 2]| {
        eventually(&format!("the mirror has {want:?}"), || {
            ensure!(read("")? == json!(want), "it has {}", read("")?);
            Ok(moment())
        })
    };
    let with_a = wait_mirrored(["1", "a"])?;
    wait_noted(with_a)?;
    mark_with("b")?;
    wait_mirrored(["1", "b"])?;
    maps.set(east, "map", value(2))?;
    let with_b = wait_mirrored(["2", "b"])?;
    let past = |time| eventually("history has been filtered", || read(&format!("?at={time}")));
    assert_eq!(past(with_a)?, json!(["1", "ab"]));
    mark_with("a")?;
    wait_mirrored(["2", "a"])?;
    assert_eq!([past(with_a)?, past(with_b)?], [json!(["1", "ab"]), json!(["2", "ba"])]);
    Ok(())
}

/// An object that fails a filter leaves storage as a list that breaks off does: with objects from different filters.
#[test]
fn a_filter_runs_once_on_each_version_also_where_a_list_has_replaced_only_some() -> Result<()> {
    let [east, _] = shared_pair()?;
    let maps = Maps::new("past-mixed", &[east])?;
    let (proxy, plugins) = (Proxy::to(east.port())?, paths::scratch("plugins")?);
    std::fs::copy(guest::build("tests/guests/unruly")?, plugins.join("unruly.wasm"))?;
    let mark_with = |mark: &str| {
        let spec = json!({"match": {"namespaces": ["past-mixed"]}, "settings": {"mark": mark}});
        std::fs::write(plugins.join("unruly.yaml"), spec.to_string())
    };
    mark_with("a")?;
    ["left", "replaced"].iter().try_for_each(|name| maps.set(east, name, value(1)))?;
    let mut host = builder([east.member().via(&proxy)]).plugins(&plugins).start()?;
    maps.wait_begun(&host)?;
    let read = |host: &Host, query: &str| {
        let all = host.cluster("east").items(&format!("{}{query}", maps.path))?;
        let words = all.iter().flat_map(|it| [&it["data"]["value"], &it["marks"]]);
        anyhow::Ok(Vec::from_iter(words.filter_map(|it| it.as_str())).join(" "))
    };
    let wait_mirrored = |host: &Host, want: &str| {
        eventually(&format!("the mirror has {want}"), || {
            ensure!(read(host, "")? == want, "it has {}", read(host, "")?);
            Ok(moment())
        })
    };
    let label = |what| {
        let patch = json!({"metadata": {"labels": {"do": what}}});
        east.api().patch(&format!("{}/left", maps.path), &patch)
    };
    wait_mirrored(&host, "1 a 1 a")?;
    label("quote")?;
    host.process().wait_for_line(&["not in sync", "cannot use"])?;
    mark_with("b")?;
    wait_mirrored(&host, "1 a 1 b")?;
    maps.set(east, "replaced", value(2))?;
    wait_mirrored(&host, "1 a 2 b")?;

    host.terminate()?;
    proxy.refuse();
    mark_with("a")?;
    host.restart()?;
    wait_mirrored(&host, "1 a 2 ba")?;
    label("nothing")?;
    proxy.resume();
    wait_mirrored(&host, "1 a 2 a")?;
    let changes = eventually("history has been filtered", || maps.changes(&host, "objects=true"))?;
    let versions = changes.iter().flat_map(|it| [&it["before"], &it["after"]]);
    let marks = Vec::from_iter(versions.filter_map(|it| it["marks"].as_str()));
    assert!(marks.contains(&"ba"), "{marks:?}");
    assert!(marks.iter().all(|it| ["a", "ab", "ba"].contains(it)), "{marks:?}");
    Ok(())
}
