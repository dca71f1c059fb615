//! What a URL path names. Nothing here knows which members or types exist.

use moorline_core::resource::ResourceType;
use percent_encoding::percent_decode_str;

use crate::error::ApiError;

pub const SEARCH_GROUP: &str = "clusterpedia.io";
pub const SEARCH_VERSION: &str = "v1beta1";

/// One of the three Kubernetes-style APIs that the host serves, each a kubeconfig context.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum View {
    /// The host's own objects.
    Own,
    Fleet,
    Member(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    Live,
    Ready,
    Metrics,
    Findings,
    Changes,
    Activity,
    Members,
    Deliveries,
    Counts,
    Differences,
    /// Every collection's definition, or one collection's objects.
    Collections(Option<String>),
    Within(View, Endpoint),
    /// What follows `/admin/`.
    Admin(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Version,
    /// A context is healthy whenever the host answers, since a member's objects are served while it is down.
    Health,
    Discovery(Document),
    OpenApi(Schema),
    Objects(Target),
    /// `clusters/NAME/proxy/...`.
    Proxy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Document {
    CoreVersions,
    Groups,
    Group(String),
    Resources { group: String, version: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Schema {
    V2,
    V3Index,
    V3 { group: String, version: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub id: ResourceType,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub subresource: Option<String>,
    /// Asked for under the old `watch/` prefix.
    pub watch: bool,
}

impl View {
    pub fn member(&self) -> Option<&str> {
        if let Self::Member(name) = self { Some(name) } else { None }
    }
}

pub fn parse(path: &str) -> Result<Route, ApiError> {
    let decoded = path.split('/').filter(|segment| !segment.is_empty()).map(decode);
    let decoded = decoded.collect::<Result<Vec<_>, _>>()?;
    let segments: Vec<&str> = decoded.iter().map(String::as_str).collect();
    let (view, rest) = match segments.as_slice() {
        ["livez"] => return Ok(Route::Live),
        ["readyz"] => return Ok(Route::Ready),
        ["metrics"] => return Ok(Route::Metrics),
        ["findings"] => return Ok(Route::Findings),
        ["changes"] => return Ok(Route::Changes),
        ["activity"] => return Ok(Route::Activity),
        ["members"] => return Ok(Route::Members),
        ["deliveries"] => return Ok(Route::Deliveries),
        ["counts"] => return Ok(Route::Counts),
        ["differences"] => return Ok(Route::Differences),
        ["admin", ..] => return Ok(Route::Admin(decoded[1..].to_vec())),
        ["apis", SEARCH_GROUP, SEARCH_VERSION, search @ ..] => match search {
            ["collectionresources"] => return Ok(Route::Collections(None)),
            ["collectionresources", name] => return Ok(Route::Collections(Some((*name).into()))),
            ["resources", "clusters", member, rest @ ..] => (View::Member((*member).into()), rest),
            ["resources", rest @ ..] => (View::Fleet, rest),
            _ => (View::Own, segments.as_slice()),
        },
        all => (View::Own, all),
    };
    Ok(Route::Within(view, endpoint(rest).ok_or_else(ApiError::no_such_path)?))
}

/// Refuses what Kubernetes refuses in a name, so that a segment stays one segment if it is sent on to a member.
fn decode(segment: &str) -> Result<String, ApiError> {
    let text = percent_decode_str(segment).decode_utf8().ok();
    let text = text.filter(|text| text != "." && text != ".." && !text.contains(['/', '%', '\0']));
    text.map(String::from).ok_or_else(|| {
        ApiError::bad_request(format!("the path segment {segment:?} is not a valid name"))
    })
}

fn endpoint(segments: &[&str]) -> Option<Endpoint> {
    Some(match segments {
        ["version"] => Endpoint::Version,
        ["healthz" | "livez" | "readyz"] => Endpoint::Health,
        ["proxy", ..] => Endpoint::Proxy,
        ["api"] => Endpoint::Discovery(Document::CoreVersions),
        ["apis"] => Endpoint::Discovery(Document::Groups),
        ["apis", group] => Endpoint::Discovery(Document::Group((*group).into())),
        ["openapi", "v2"] => Endpoint::OpenApi(Schema::V2),
        ["openapi", "v3"] => Endpoint::OpenApi(Schema::V3Index),
        ["openapi", "v3", rest @ ..] => match group_version(rest)? {
            (group, version, []) => Endpoint::OpenApi(Schema::V3 { group, version }),
            _ => return None,
        },
        _ => match group_version(segments)? {
            (group, version, []) => Endpoint::Discovery(Document::Resources { group, version }),
            (group, version, rest) => Endpoint::Objects(target(&group, &version, rest)?),
        },
    })
}

fn group_version<'a>(segments: &'a [&'a str]) -> Option<(String, String, &'a [&'a str])> {
    match segments {
        ["api", version, rest @ ..] => Some((String::new(), (*version).into(), rest)),
        ["apis", group, version, rest @ ..] => Some(((*group).into(), (*version).into(), rest)),
        _ => None,
    }
}

fn target(group: &str, version: &str, segments: &[&str]) -> Option<Target> {
    let (watch, segments) = match segments {
        ["watch", rest @ ..] if !rest.is_empty() => (true, rest),
        all => (false, all),
    };
    let (namespace, rest) = match segments {
        ["namespaces", _, "status" | "finalize"] => (None, segments),
        ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(*namespace), rest),
        all => (None, all),
    };
    Some(Target {
        id: ResourceType::new(group, version, rest.first()?),
        namespace: namespace.map(String::from),
        name: rest.get(1).copied().map(String::from),
        subresource: rest.get(2..).filter(|rest| !rest.is_empty()).map(|rest| rest.join("/")),
        watch,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use moorline_core::identity::FLEET_PATH;

    fn objects(path: &str) -> String {
        let Ok(Route::Within(view, Endpoint::Objects(target))) = parse(path) else {
            panic!("{path} names no objects")
        };
        let parts = [target.namespace, target.name, target.subresource];
        format!("{view:?} {} {}", target.id, parts.map(Option::unwrap_or_default).join("|"))
    }

    #[test]
    fn a_path_names_a_view_a_type_and_perhaps_an_object() {
        for (path, named) in [
            ("/api/v1/pods/", "Fleet pods/v1 ||"),
            ("/api/v1/namespaces/shop", "Fleet namespaces/v1 |shop|"),
            ("/api/v1/namespaces/shop/status", "Fleet namespaces/v1 |shop|status"),
            ("/api/v1/watch/namespaces/shop/pods", "Fleet pods/v1 shop||"),
            ("/clusters/a/api/v1/namespaces/n/pods/p/log", r#"Member("a") pods/v1 n|p|log"#),
            ("/clusters/a/apis/x.io/v2/roles/a%3Ab", r#"Member("a") roles.x.io/v2 |a:b|"#),
        ] {
            assert_eq!(objects(&format!("{FLEET_PATH}{path}")), named);
        }
        assert_eq!(objects("/apis/moorline.io/v1/plugins"), "Own plugins.moorline.io/v1 ||");
    }

    #[test]
    fn no_sequence_of_segments_panics() {
        let words = ["api", "apis", "v1", "watch", "namespaces", "clusters", "openapi", "v3", "%"];
        let mut paths = vec![String::new()];
        for _ in 0..5 {
            paths =
                paths.iter().flat_map(|path| words.map(|word| format!("{path}/{word}"))).collect();
            for path in &paths {
                let code =
                    parse(&format!("{FLEET_PATH}{path}")).err().map(|error| error.code.as_u16());
                assert_eq!(code == Some(400), path.contains('%'), "{path}");
            }
        }
    }

    #[test]
    fn a_segment_cannot_hide_more_path() {
        for name in ["..", "%2e%2e", "a%2Fb", "a%252Fb", "%ff"] {
            let error = parse(&format!("/api/v1/pods/{name}")).unwrap_err();
            assert_eq!(error.code, 400, "{name}");
        }
    }
}
