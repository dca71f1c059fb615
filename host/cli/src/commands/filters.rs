//! The flags by which several commands choose objects.

#[derive(clap::Args)]
pub struct Filters {
    /// Only these members
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',', visible_alias = "member")]
    pub cluster: Vec<String>,

    /// Only these namespaces
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    pub namespace: Vec<String>,

    /// Only names that contain this text; may be repeated
    #[arg(long, value_name = "TEXT", value_parser = name_part)]
    name_contains: Vec<String>,

    /// A label selector, such as app=web; may be repeated
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Vec<String>,

    /// A selector on any JSON path, such as 'spec.containers[].image=nginx:1.27'; may be repeated
    #[arg(short, long, value_name = "SELECTOR", visible_alias = "field-selector")]
    field: Vec<String>,

    /// Only objects with a container of this image: a repository such as nginx, with a tag or a digest, or a digest alone
    #[arg(long, value_name = "REF", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: Option<String>,
}

impl Filters {
    pub fn parameters(&self) -> Vec<(&'static str, String)> {
        let fuzzy = self
            .name_contains
            .iter()
            .map(|part| format!("internalstorage.clusterpedia.io/fuzzy-name={part}"));
        let labels: Vec<_> = self.selector.iter().cloned().chain(fuzzy).collect();
        let all = [
            ("clusters", self.cluster.join(",")),
            ("namespaces", self.namespace.join(",")),
            ("labelSelector", labels.join(",")),
            ("fieldSelector", self.field.join(",")),
            ("image", self.image.clone().unwrap_or_default()),
        ];
        all.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }
}

/// It travels inside a label selector, which has no quoting.
fn name_part(text: &str) -> Result<String, &'static str> {
    let is_syntax = |letter: char| letter.is_whitespace() || "=!(),<>".contains(letter);
    if text.contains(is_syntax) {
        Err("it cannot hold a space or any of = ! ( ) , < >")
    } else {
        Ok(text.to_owned())
    }
}
