//! What requests mean, from their parameters to the objects that they select and their order.

use moorline_query::*;
use serde_json::{Value, json};

/// `~` stands for `search.clusterpedia.io`.
fn parse(query: &str) -> Result<Options, OptionError> {
    let query = query.replace('~', "search.clusterpedia.io");
    let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    Options::parse(
        &pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect::<Vec<_>>(),
    )
}

fn key(name: &str) -> Key {
    Key { member: "east".into(), namespace: "shop".into(), name: name.into() }
}

fn selects(query: &str, group: &str, kind: &str, object: &Value) -> bool {
    let filter = parse(query).unwrap().filter.for_kind(group, kind);
    Matcher::new(&filter).matches(&key("web_1"), object.to_string().as_bytes())
}

#[test]
fn filters_select_what_they_say() {
    let pod = json!({
        "metadata": {"creationTimestamp": "2026-01-02T03:04:05Z", "labels": {"app": "web", "rank": "7", "e": ""},
                     "annotations": {"a.io/b": "x,y=z", "note": "100%_'\"", "path": "C:\\tmp"}},
        "spec": {"containers": [{"image": "a"}, {"image": "nginx:1.27"}], "size": 3, "ratio": 1.5, "on": true,
                 "big": 9007199254740993_i64, "none": null, "ports": [80, 443]},
    });
    for (query, want) in [
        ("labelSelector=app=web,!canary,e=", true),
        ("labelSelector=canary!=yes,canary notin (a,b)", true),
        ("labelSelector=rank>6,rank<8", true),
        ("labelSelector=rank>7", false),
        ("labelSelector=app>0", false),
        ("labelSelector=~/clusters notin (east)", false),
        ("labelSelector=~/clusters!=west,~/names!=x,~/namespaces!=y", true),
        ("labelSelector=~/clusters in (east,west),~/clusters=west", false),
        ("labelSelector=~/clusters!=east&clusters=east", true),
        ("labelSelector=shadow.clusterpedia.io/real", false),
        ("labelSelector=internalstorage.clusterpedia.io/fuzzy-name in (b_,1)", true),
        ("labelSelector=internalstorage.clusterpedia.io/fuzzy-name=w_b", false),
        ("labelSelector=internalstorage.clusterpedia.io/fuzzy-name=w%", false),
        ("since=2026-01-02 03:04:05&before=2026-01-02T04:04:06+01:00", true),
        ("before=1767323045", false),
        ("before=1767323045001", true),
        ("since=1767323045001", false),
        ("fieldSelector=spec.containers[].image=nginx:1.27", true),
        ("fieldSelector=spec.containers[].image!=nginx:1.27", false),
        ("fieldSelector=spec.containers[0].image=nginx:1.27", false),
        ("fieldSelector=spec.containers[1].image in (b, nginx:1.27),!spec.containers[2]", true),
        ("fieldSelector=spec.ports[]>442,spec.ports[]=80", true),
        ("fieldSelector=spec.size=3,spec.on=true,spec.ratio>1,spec.ratio<2", true),
        ("fieldSelector=spec.size=03", false),
        ("fieldSelector=spec.big>9007199254740992", true),
        ("fieldSelector=!spec.none,spec.none!=null,spec.containers", true),
        (r"fieldSelector=metadata.annotations['a.io/b']=x\,y\=z", true),
        (r"fieldSelector=metadata.annotations.path=C:\tmp,metadata.annotations.path=C:\\tmp", true),
        ("fieldSelector=metadata.annotations.note=100%_'\"", true),
        ("fieldSelector=metadata.annotations.note=1%", false),
        ("fieldSelector=metadata.name=web_1,metadata.namespace!=blog", true),
        ("fieldSelector=metadata.namespace=blog&namespaces=shop", false),
    ] {
        assert_eq!(selects(query, "", "Pod", &pod), want, "{query}");
    }
}

#[test]
fn selectors_that_kubectl_sends_mean_what_they_mean_to_an_api_server() {
    let reported = json!({"source": {}, "reportingComponent": "scheduler"});
    for (group, kind, selector, object, want) in [
        ("", "Pod", "spec.nodeName=", json!({}), true),
        ("", "Pod", "spec.nodeName!=", json!({}), false),
        ("", "Pod", "spec.nodeName in (,a)", json!({}), true),
        ("", "Pod", "spec.hostNetwork=false", json!({"spec": {"hostNetwork": true}}), false),
        ("", "Node", "spec.unschedulable=false", json!({}), true),
        ("", "Event", "involvedObject.namespace=", json!({"involvedObject": {}}), true),
        ("", "Event", "source=scheduler", reported.clone(), true),
        ("", "Event", "source!=scheduler", reported, false),
        (
            "",
            "Event",
            "source=kubelet",
            json!({"source": {"component": "kubelet"}, "reportingComponent": "x"}),
            true,
        ),
        ("batch", "Job", "status.successful=2", json!({"status": {"succeeded": 2}}), true),
        ("batch", "Job", "status.successful=0", json!({"status": {}}), true),
        ("example.com", "Pod", "spec.nodeName=", json!({}), false),
    ] {
        assert_eq!(
            selects(&format!("fieldSelector={selector}"), group, kind, &object),
            want,
            "{kind} {selector}"
        );
    }
}

#[test]
fn a_bad_option_is_refused_by_name() {
    let many = |item: &str, count| vec![item; count].join(",");
    for (query, named) in [
        ("labelSelector=a in (b", "labelSelector"),
        ("labelSelector=a=b c", "labelSelector"),
        ("labelSelector=a=b,", "labelSelector"),
        ("labelSelector=a=%", "label value"),
        ("labelSelector=~/size=3", "search.clusterpedia.io/limit"),
        ("labelSelector=~/since in (2020-01-01,2021-01-01)", "/since"),
        ("labelSelector=~/limit!=3", "/limit"),
        ("fieldSelector=a>b", "integer"),
        ("fieldSelector=a>=1", "there is no >="),
        ("fieldSelector=a..b", "a..b"),
        ("fieldSelector=[0]", "index"),
        ("fieldSelector=a['b", "not closed"),
        (&format!("fieldSelector={}", many("a", 101)), "100 requirements"),
        (&format!("fieldSelector=a in ({})", many("b", 1001)), "1000 values"),
        (&format!("fieldSelector={}", ".a".repeat(33)), "32 segments"),
        (&format!("names={}", "n".repeat(40_000)), "32768 bytes"),
        (&format!("orderby={}", many("name", 9)), "8 fields"),
        ("orderby=nmae", "nmae"),
        ("orderby=name asc", "asc"),
        ("orderby=name; DROP TABLE resources", "unknown field"),
        ("orderby=(SELECT a.b)", "orderby"),
        ("limit=-1", "limit"),
        ("limit=1&limit=2", "more than once"),
        ("continue=-1", "continue"),
        ("continue=abc&withContinue=true", "continue"),
        ("since=2021-01-01&before=2020-01-01", "since"),
        ("ownerName=a&ownerSeniority=-1", "ownerSeniority"),
        ("ownerName=a&ownerSeniority=11", "ownerSeniority"),
        ("ownerGR=nodes", "ownerGR"),
        ("ownerUID=u&watch=1", "ownerUID"),
        ("whereSQL=1", "whereSQL"),
        ("cluster=east", "\"cluster\""),
        ("resourceVersion=abc", "resourceVersion"),
        ("resourceVersionMatch=Exact&resourceVersion=0", "resourceVersionMatch"),
        ("resourceVersionMatch=NotOlderThan", "resourceVersionMatch"),
        ("continue=abc&resourceVersion=5", "resourceVersion"),
        ("sendInitialEvents=true&watch=true", "sendInitialEvents"),
        ("includeObject=All", "includeObject"),
    ] {
        let error = parse(query).expect_err(query).to_string();
        assert!(error.contains(named) && error.len() < 400, "{query}: {error}");
    }
}

#[test]
fn paging_is_by_offset_only_for_those_who_ask() {
    for (query, want) in [
        ("limit=5&timeout=32s", Paging::Cursor(None)),
        ("continue=abc", Paging::Cursor(Some("abc".into()))),
        ("continue=8", Paging::Offset { skip: 8, with_continue: true }),
        ("withContinue=no", Paging::Offset { skip: 0, with_continue: true }),
        ("withContinue=FALSE", Paging::Offset { skip: 0, with_continue: false }),
        ("labelSelector=~/offset=2&continue=4", Paging::Offset { skip: 4, with_continue: true }),
    ] {
        assert_eq!(parse(query).unwrap().paging, want, "{query}");
    }
}

#[test]
fn every_spelling_of_a_path_sorts_alike() {
    let want = [
        Sort { key: SortKey::Field("status.podIP".parse().unwrap()), descending: true },
        Sort { key: SortKey::Name, descending: false },
    ];
    for query in [
        "orderby=status.podIP desc,name",
        "orderby={.status.podIP} DESC, metadata.name",
        "orderby=JSON_EXTRACT(object, '$.status.podIP') desc,name",
        "orderby=json_unquote(json_extract(object,'$.status.\"podIP\"')) desc,name",
        "orderby=object->>'$.status.podIP' desc,name",
        "orderby=object -> 'status' ->> 'podIP' desc,name",
        "labelSelector=~/orderby in (status.podIP_desc,name)",
    ] {
        assert_eq!(parse(query).unwrap().order, want, "{query}");
    }
}

#[test]
fn ranks_put_missing_first_numbers_by_value_and_ties_by_key() {
    let rising = [
        "null",
        "false",
        "true",
        "-1.5",
        "0",
        "99",
        "1e2",
        "9007199254740992",
        "9007199254740993",
        "\"10\"",
        "\"9\"",
    ];
    let rank = |order, name, value: &str| {
        Rank::of(
            &parse_order(order).unwrap(),
            &key(name),
            1,
            format!(r#"{{"v":{value}}}"#).as_bytes(),
        )
    };
    for pair in rising.windows(2) {
        assert!(rank(".v", "b", pair[0]) < rank(".v", "a", pair[1]), "{pair:?}");
        assert!(rank(".v desc", "a", pair[0]) > rank(".v desc", "b", pair[1]), "{pair:?}");
        let first = rank(".v desc", "a", pair[0]);
        assert!(first < rank(".v desc", "b", pair[0]));
        assert_eq!(
            serde_json::from_str::<Rank>(&serde_json::to_string(&first).unwrap()).unwrap(),
            first
        );
    }
    let by_revision = parse_order("resource_version").unwrap();
    assert!(
        Rank::of(&by_revision, &key("b"), 99, b"") < Rank::of(&by_revision, &key("a"), 100, b"")
    );
}

#[test]
fn a_restricted_filter_keeps_only_what_both_allow() {
    let scope = |query| parse(query).unwrap().filter.scopes.remove(0);
    let mut filter = parse("clusters=east,west").unwrap().filter;
    filter.restrict(&[scope("clusters=east&namespaces=shop"), scope("clusters=north")]);
    assert_eq!(filter.scopes, [scope("clusters=east&namespaces=shop")]);
    assert!(filter.admits_member("east") && !filter.admits_member("west"));
    filter.restrict(&[]);
    assert!(!Matcher::new(&filter).admits_key(&key("a")));
}
