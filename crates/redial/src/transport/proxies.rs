//! Which forward proxy a request goes through.

use std::fmt;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

#[derive(Clone, Default)]
pub(crate) enum Proxies {
    None,
    /// As the environment says, or else the system's settings.
    #[default]
    System,
    /// As these variables say.
    Variables(Vec<(String, String)>),
}

impl Proxies {
    pub(super) fn of(&self, uri: &Uri) -> Option<Intercept> {
        let variable = |name: &str| match self {
            Self::Variables(variables) => variables
                .iter()
                .find(|(other, _)| other.eq_ignore_ascii_case(name))
                .map(|it| it.1.clone()),
            _ => std::env::var(name).or_else(|_| std::env::var(name.to_lowercase())).ok(),
        };
        let named = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(variable);
        let matcher = match (self, named.map(Option::unwrap_or_default)) {
            (Self::None, _) => return None,
            (Self::Variables(_), [http, https, all])
                if [&http, &https, &all].iter().any(|it| !it.is_empty()) =>
            {
                Matcher::builder().http(http).https(https).all(all).build_lossy()
            }
            (Self::Variables(variables), _) if !variables.is_empty() => return None,
            _ => Matcher::from_system(),
        };
        matcher
            .intercept(uri)
            .filter(|_| !is_exempt(uri, &variable("NO_PROXY").unwrap_or_default()))
    }
}

/// Whether the `NO_PROXY` list covers `uri`. hyper-util matches domains and networks, but not
/// ports.
fn is_exempt(uri: &Uri, list: &str) -> bool {
    let port = uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
    let hosts: Vec<_> = (list.split([',', ' ']))
        .map(|entry| {
            entry
                .strip_suffix(&format!(":{port}"))
                .filter(|host| !host.ends_with(':'))
                .unwrap_or(entry)
        })
        .map(|host| host.trim_matches(['[', ']']).trim_start_matches("*."))
        .collect();
    let any_proxy =
        Matcher::builder().all("http://proxy.invalid").no(hosts.join(",")).build_lossy();
    any_proxy.intercept(uri).is_none()
}

/// Leaves out the variables, which may hold a password.
impl fmt::Debug for Proxies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Proxies")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_exempt_by_its_name_its_network_its_port_or_a_star() {
        for (uri, list, expected) in [
            ("http://a.test:81", "b.test, a.test:81", true),
            ("https://x.a.test", "*.a.test:443", true),
            ("http://127.0.0.1:81", "*", true),
            ("http://127.0.0.1:81", "127.0.0.0/8", true),
            ("http://[::1]:81", "[::1]:81", true),
            ("http://a.test:82", "a.test:81", false),
            ("http://a.test", "", false),
        ] {
            assert_eq!(is_exempt(&uri.parse().unwrap(), list), expected, "{uri} {list}");
        }
    }
}
