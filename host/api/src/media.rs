//! Chooses the form of an answer from the `Accept` and `Accept-Encoding` headers.

use http::HeaderMap;
use http::header::{ACCEPT, ACCEPT_ENCODING, HeaderName};

use crate::error::ApiError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Yaml,
}

/// What the objects are turned into. Each variant holds the `apiVersion` that was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Plain,
    Table(&'static str),
    Metadata(&'static str),
    AggregatedDiscovery(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Media {
    pub syntax: Syntax,
    pub shape: Shape,
    pub gzip: bool,
}

impl Media {
    /// The first of the caller's choices that `offered` accepts.
    pub fn choose(headers: &HeaderMap, offered: impl Fn(Self) -> bool) -> Result<Self, ApiError> {
        let gzip = choices(headers, ACCEPT_ENCODING).iter().any(|choice| choice.name == "gzip");
        let mut choices = choices(headers, ACCEPT);
        if choices.is_empty() {
            choices.push(Choice { name: "*/*".into(), parameters: Vec::new() });
        }
        let understood = choices.iter().filter_map(|choice| {
            Some(Self { syntax: choice.syntax()?, shape: choice.shape()?, gzip })
        });
        understood.into_iter().find(|&media| offered(media)).ok_or_else(|| {
            ApiError::not_acceptable(
                "none of the accepted media types is served here; accept application/json",
            )
        })
    }

    pub fn is_plain(self) -> bool {
        self.shape == Shape::Plain
    }

    pub fn shows_objects(self) -> bool {
        !matches!(self.shape, Shape::AggregatedDiscovery(_))
    }

    pub fn content_type(self) -> String {
        let base = match self.syntax {
            Syntax::Json => "application/json",
            Syntax::Yaml => "application/yaml",
        };
        match self.shape {
            Shape::AggregatedDiscovery(api_version) => {
                format!("{base};g={};as=APIGroupDiscoveryList", api_version.replace('/', ";v="))
            }
            _ => base.into(),
        }
    }
}

struct Choice<'a> {
    name: String,
    parameters: Vec<(&'a str, &'a str)>,
}

/// The entries of a list header, best first, less those of quality 0.
fn choices(headers: &HeaderMap, name: HeaderName) -> Vec<Choice<'_>> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    let entries = values.flat_map(|value| value.split(',')).map(|entry| {
        let mut parts = entry.split(';').map(str::trim);
        let name = parts.next().unwrap_or_default().to_ascii_lowercase();
        Choice { name, parameters: parts.filter_map(|part| part.split_once('=')).collect() }
    });
    let mut choices: Vec<_> =
        entries.filter(|choice| !choice.name.is_empty() && choice.quality() > 0.0).collect();
    choices.sort_by(|left, right| right.quality().total_cmp(&left.quality()));
    choices
}

impl Choice<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(key, _)| *key == name).map(|(_, value)| *value)
    }

    fn quality(&self) -> f32 {
        self.get("q").and_then(|quality| quality.parse().ok()).unwrap_or(1.0)
    }

    fn syntax(&self) -> Option<Syntax> {
        match self.name.as_str() {
            "application/json" | "application/*" | "*/*" => Some(Syntax::Json),
            "application/yaml" => Some(Syntax::Yaml),
            _ => None,
        }
    }

    fn shape(&self) -> Option<Shape> {
        let Some(kind) = self.get("as") else { return Some(Shape::Plain) };
        let asked = (self.get("g")?, self.get("v")?);
        let among = |known: [&'static str; 2]| {
            known.into_iter().find(|known| known.split_once('/') == Some(asked))
        };
        let meta = among(["meta.k8s.io/v1", "meta.k8s.io/v1beta1"]);
        match kind {
            "Table" => meta.map(Shape::Table),
            "PartialObjectMetadata" | "PartialObjectMetadataList" => meta.map(Shape::Metadata),
            "APIGroupDiscoveryList" => {
                among(["apidiscovery.k8s.io/v2", "apidiscovery.k8s.io/v2beta1"])
                    .map(Shape::AggregatedDiscovery)
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(name: HeaderName, value: &str) -> Option<Media> {
        let headers = HeaderMap::from_iter([(name, value.parse().unwrap())]);
        Media::choose(&headers, Media::shows_objects).ok()
    }

    #[test]
    fn the_best_choice_that_is_served_wins() {
        let plain = |syntax| Some((syntax, Shape::Plain));
        for (accept, chosen) in [
            ("", plain(Syntax::Json)),
            ("application/vnd.kubernetes.protobuf, */*", plain(Syntax::Json)),
            ("application/json;q=0.5, application/yaml", plain(Syntax::Yaml)),
            ("application/json;as=Table;v=v9;g=meta.k8s.io,application/json", plain(Syntax::Json)),
            (
                "application/json; as=Table; v=v1; g=meta.k8s.io; profile=nopeer",
                Some((Syntax::Json, Shape::Table("meta.k8s.io/v1"))),
            ),
            ("application/json;as=APIGroupDiscoveryList;v=v2;g=apidiscovery.k8s.io", None),
            ("text/html", None),
        ] {
            let media = choose(ACCEPT, accept);
            assert_eq!(media.map(|media| (media.syntax, media.shape)), chosen, "{accept}");
        }
    }

    #[test]
    fn gzip_can_be_declined() {
        assert!(choose(ACCEPT_ENCODING, "br, GZIP").unwrap().gzip);
        assert!(!choose(ACCEPT_ENCODING, "gzip;q=0").unwrap().gzip);
    }
}
