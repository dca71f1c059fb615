//! The name of a member, made from that of its context.

use sha2::{Digest, Sha256};

/// That of a DNS label, and of a label's value.
const MAX_NAME_LENGTH: usize = 63;

/// A DNS label that depends on `context` alone. Stored objects are filed under it, so the rule must never change.
pub fn member_name(context: &str) -> String {
    let words = context
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    if context.is_ascii() && (1..=MAX_NAME_LENGTH).contains(&name.len()) {
        return name;
    }
    // What is left out may be all that tells two contexts apart.
    let digest = hex::encode(&Sha256::digest(context)[..4]);
    name.truncate(MAX_NAME_LENGTH - digest.len() - 1);
    match name.trim_end_matches('-') {
        "" => format!("member-{digest}"),
        start => format!("{start}-{digest}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_that_providers_give_become_dns_labels() {
        for (context, name) in [
            ("prod", "prod"),
            ("arn:aws:eks:eu-west-1:1234:cluster/prod", "arn-aws-eks-eu-west-1-1234-cluster-prod"),
            ("gke_shop_europe-west4_Main", "gke-shop-europe-west4-main"),
            ("kubernetes-admin@cluster.local", "kubernetes-admin-cluster-local"),
            ("/default//api:6443/", "default-api-6443"),
            ("", "member-e3b0c442"),
        ] {
            assert_eq!(member_name(context), name);
        }
    }

    #[test]
    fn contexts_that_differ_only_in_what_is_left_out_keep_apart() {
        let long = "x".repeat(53) + "-" + &"y".repeat(20);
        for (one, other) in
            [(format!("{long}1"), format!("{long}2")), ("生产-1".into(), "测试-1".into())]
        {
            let names = [member_name(&one), member_name(&other)];
            assert_ne!(names[0], names[1]);
            for name in names {
                assert_eq!(member_name(&name), name, "a name is its own name");
            }
        }
    }
}
