//! Decides whether an agent may speak for a member. It does no I/O.

use jiff::Timestamp;
use moorline_core::crypto::digest;
use moorline_core::text::{printable, shortened};

use crate::protocol::{Hello, PROTOCOL, Refusal, VERSION};
use crate::registry::Record;

/// What an agent has said, and what it has proved.
pub struct Applicant<'a> {
    pub hello: &'a Hello,
    /// The digest of a key that it holds.
    pub key: &'a str,
    /// None unless this host's CA has signed its certificate.
    pub valid_until: Option<Timestamp>,
}

pub fn check_protocol(hello: &Hello) -> Result<(), Refusal> {
    if hello.protocol == PROTOCOL {
        return Ok(());
    }
    let older = if hello.protocol < PROTOCOL { "agent" } else { "host" };
    Err(Refusal {
        message: format!(
            "the agent's release, {}, speaks protocol {}, and the host's, {VERSION}, speaks {PROTOCOL}; upgrade the {older}",
            shown(&hello.version),
            hello.protocol
        ),
        // One that has joined waits for the upgrade.
        is_final: hello.secret.is_some(),
    })
}

/// `is_declared` says whether the member is to have an agent. Returns the record to store, if there is a new one.
pub fn judge(
    Applicant { hello, key, valid_until }: &Applicant,
    record: Option<&Record>,
    is_declared: bool,
    now: Timestamp,
) -> Result<Option<Record>, Refusal> {
    let member = shown(&hello.member);
    let refuse = |cause: String| {
        let fix = format!("run `moorline invite {member}`, and give the agent the new invitation");
        Refusal::for_good(format!("{cause}; {fix}"))
    };
    let Some(record) = record else {
        let cause = format!("no agent has been invited for {member}, as far as this host knows");
        // Its data may yet be restored.
        return Err(Refusal { is_final: hello.secret.is_some(), ..refuse(cause) });
    };
    let is_own_key = record.key.as_deref() == Some(key);
    let cause = match (&hello.secret, &record.invitation) {
        (_, None) => Some(format!(
            "member {member} has been removed, which has revoked its agent; to take it back, declare it again"
        )),
        (Some(secret), Some(invitation)) if digest(secret.as_bytes()) != *invitation => {
            Some(format!("the invitation has been replaced by a later one for {member}"))
        }
        (Some(_), _) if record.key.is_some() && !is_own_key => {
            Some(format!("the invitation for {member} has been used by another agent"))
        }
        (Some(_), _) if record.expires < now => {
            Some(format!("the invitation for {member} expired at {:.0}", record.expires))
        }
        (Some(_), _) => None,
        (None, _) => match valid_until.filter(|_| is_own_key) {
            None => Some(format!(
                "a later invitation for {member} has revoked this agent, or the host has been restored to before it joined"
            )),
            Some(end) => (end < now)
                .then(|| format!("the certificate of the agent of {member} expired at {end:.0}")),
        },
    };
    if let Some(cause) = cause {
        return Err(refuse(cause));
    }
    if record.is_restored {
        return Err(Refusal::for_now(waits_for_readmission(&member)));
    }
    if let Some((was, is)) = record.cluster.as_ref().zip(hello.cluster.as_ref())
        && was != is
    {
        return Err(Refusal::for_good(format!(
            "the agent of {member} fronts another cluster than before (its kube-system has the UID {}, not {}); \
             point it at the right one, or if the cluster has been replaced, run `moorline invite {member} --new-cluster`",
            shown(is),
            shown(was)
        )));
    }
    if !is_own_key && record.cluster.is_some() && hello.cluster.is_none() {
        return Err(Refusal::for_now(format!(
            "the agent of {member} cannot show that it fronts the same cluster as before; let it get the namespace kube-system"
        )));
    }
    if !is_declared {
        return Err(Refusal::for_now(format!(
            "the hub shows no PediaCluster {member} with `spec.agent` now"
        )));
    }
    let cluster = record.cluster.clone().or(hello.cluster.clone().map(shortened));
    Ok((!is_own_key).then(|| Record { key: Some(key.to_string()), cluster, ..record.clone() }))
}

pub fn waits_for_readmission(member: &str) -> String {
    format!(
        "the host has been restored from a backup, so the agent of {member} may have been revoked since; \
         if it has not, run `moorline readmit {member}`, or else `moorline invite {member}`"
    )
}

/// Anyone may have sent it.
fn shown(text: &str) -> String {
    shortened(printable(text))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Purpose;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn only_the_last_invitation_and_the_key_that_has_used_it_get_in() {
        let invited = Record {
            invitation: Some(digest(b"right")),
            expires: at(100),
            cluster: Some("ours".into()),
            ..Record::default()
        };
        let joined = Record { key: Some("own".into()), ..invited.clone() };
        let removed = Record::after(Some(&joined));
        let [restored, restored_unused] =
            [&joined, &invited].map(|it| Record { is_restored: true, ..it.clone() });
        for (record, secret, key, valid_until, cluster, now, want) in [
            (Some(&invited), Some("right"), "own", None, "ours", 50, "stores"),
            (Some(&joined), Some("right"), "own", None, "ours", 50, "admits"),
            (Some(&joined), None, "own", Some(900), "ours", 500, "admits"),
            (Some(&invited), Some("wrong"), "own", None, "ours", 50, "replaced by a later"),
            (Some(&invited), Some("right"), "own", None, "ours", 500, "expired at 1970"),
            (Some(&invited), Some("right"), "own", None, "other", 50, "another cluster"),
            (Some(&invited), Some("right"), "own", None, "", 50, "cannot show"),
            (Some(&joined), None, "own", Some(900), "", 500, "admits"),
            (Some(&invited), None, "own", Some(900), "ours", 50, "has revoked"),
            (Some(&joined), Some("right"), "other", None, "ours", 50, "has been used"),
            (Some(&joined), None, "another member's", Some(900), "ours", 50, "has revoked"),
            (Some(&joined), None, "own", None, "ours", 50, "has revoked"),
            (Some(&joined), None, "own", Some(400), "ours", 500, "certificate"),
            (Some(&joined), None, "own", Some(900), "other", 500, "another cluster"),
            (Some(&removed), None, "own", Some(900), "ours", 50, "has been removed"),
            (Some(&removed), Some("right"), "own", None, "ours", 50, "has been removed"),
            (Some(&restored), None, "own", Some(900), "ours", 50, "moorline readmit"),
            (Some(&restored_unused), Some("right"), "own", None, "ours", 50, "moorline readmit"),
            (None, Some("right"), "own", None, "ours", 50, "no agent has been invited"),
            (None, None, "own", Some(900), "ours", 50, "no agent has been invited"),
        ] {
            let hello = Hello {
                secret: secret.map(String::from),
                cluster: Some(cluster).filter(|it| !it.is_empty()).map(String::from),
                ..Hello::new(Purpose::Tunnel)
            };
            let applicant = Applicant { hello: &hello, key, valid_until: valid_until.map(at) };
            let got = match judge(&applicant, record, true, at(now)) {
                Ok(Some(stored)) if stored == joined => "stores".into(),
                Ok(other) => other.map_or("admits".into(), |it| format!("{it:?}")),
                Err(refusal) => refusal.message,
            };
            assert!(got.contains(want), "{want}: {got}");
            assert!(judge(&applicant, record, false, at(now)).is_err());
        }
    }

    #[test]
    fn another_protocol_is_told_which_side_to_upgrade() {
        for (protocol, older) in [(0, "upgrade the agent"), (2, "upgrade the host")] {
            let text = format!(
                r#"{{"protocol": {protocol}, "version": "9.9", "purpose": "new", "more": 1}}"#
            );
            let refusal = check_protocol(&serde_json::from_str(&text).unwrap()).unwrap_err();
            assert!(refusal.message.contains("9.9") && refusal.message.ends_with(older));
        }
    }
}
