//! Reads `NO_PROXY` as Go does, and so as kubectl and Docker do. Rust's HTTP crates know neither `*.suffix` nor ports.

use std::net::IpAddr;

use ipnet::IpNet;

/// The variable of this name in upper case, or else in lower case.
pub fn variable(name: &str) -> Option<String> {
    let names = [name.to_owned(), name.to_lowercase()];
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

pub fn is_loopback(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Whether the environment's proxies are not for this server.
pub fn is_direct(host: &str, port: u16) -> bool {
    is_loopback(host) || variable("NO_PROXY").is_some_and(|list| is_listed(&list, host, port))
}

fn is_listed(list: &str, host: &str, port: u16) -> bool {
    let host = host.trim_matches(['[', ']']).to_lowercase();
    list.split(',').any(|entry| matches(&entry.trim().to_lowercase(), &host, port))
}

fn matches(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':').filter(|_| entry.parse::<IpAddr>().is_err()) {
        Some((name, own)) if own.parse() == Ok(port) => name.trim_matches(['[', ']']),
        Some(_) => return false,
        None => entry,
    };
    if address.is_some() {
        return entry == "*" || name.parse().ok() == address;
    }
    match name.strip_prefix("*.").or_else(|| name.strip_prefix('.')) {
        _ if entry == "*" => true,
        Some(domain) => host.ends_with(&format!(".{domain}")),
        None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_means_what_it_does_to_go() {
        for (list, host, want) in [
            ("*", "10.0.0.1", true),
            ("other.test, *", "api.corp.test", true),
            ("corp.test", "corp.test", true),
            ("Corp.Test", "api.CORP.test", true),
            ("corp.test", "mycorp.test", false),
            (".corp.test", "corp.test", false),
            ("*.corp.test", "api.corp.test", true),
            ("*.corp.test", "corp.test", false),
            ("api.corp.test:6443", "api.corp.test", true),
            ("*.corp.test:6443", "api.corp.test", true),
            ("api.corp.test:443", "api.corp.test", false),
            ("10.0.0.0/8", "10.1.2.3", true),
            ("10.0.0.0/8", "11.1.2.3", false),
            ("10.1.2.3:6443", "10.1.2.3", true),
            ("2.3", "10.1.2.3", false),
            ("fd00::1", "[fd00:0::1]", true),
            ("[fd00::1]:6443", "[fd00::1]", true),
            (",, ", "corp.test.", false),
        ] {
            assert_eq!(is_listed(list, host, 6443), want, "{host} in {list}");
        }
    }
}
