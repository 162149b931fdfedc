//! Chooses the proxy as the official client does, which leaves that to Python's `requests`.
//!
//! reqwest can read the variables itself, but it prefers their upper-case names, knows no ports in
//! `no_proxy`, and passes over a proxy that it cannot use. So the variables are picked here, and
//! its matcher is asked about their values.

use std::net::IpAddr;

use firebox_core::{Error, Result};
use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

use super::variables::Variables;

pub(super) struct Proxy {
    /// Messages name the variable, since its value may hold a password.
    pub(super) variable: String,
    pub(super) is_https: bool,
    pub(super) route: reqwest::Proxy,
}

/// The proxy on the way to `server`, if there is one.
pub(super) fn choose(server: &Uri, variables: Variables<'_>) -> Result<Option<Proxy>> {
    // A lower-case variable hides its upper-case twin even if it is empty.
    let for_scheme = |scheme: &str| {
        let lower = format!("{scheme}_proxy");
        let name = if variables.is_set(&lower) { lower } else { lower.to_uppercase() };
        variables.get(&name).map(|address| (name, address))
    };
    let chosen = server.scheme_str().and_then(for_scheme).or_else(|| for_scheme("all"));
    let Some((variable, address)) = chosen.filter(|_| !is_exempt(server, variables)) else {
        return Ok(None);
    };
    let parsed = Matcher::builder().all(&address).build().intercept(server);
    match (parsed, reqwest::Proxy::all(&address)) {
        (Some(parsed), Ok(route)) => {
            let is_https = parsed.uri().scheme_str() == Some("https");
            Ok(Some(Proxy { variable, is_https, route }))
        }
        _ => Err(Error::new(format!(
            "{variable} must have the form `http|https|socks5|socks5h://[user:password@]host[:port]`"
        ))),
    }
}

fn is_exempt(server: &Uri, variables: Variables<'_>) -> bool {
    let host = server.host().unwrap_or_default();
    let ip = host.trim_matches(['[', ']']).parse::<IpAddr>().ok();
    let list = variables.get("no_proxy").or_else(|| variables.get("NO_PROXY")).unwrap_or_default();
    if host.eq_ignore_ascii_case("localhost")
        || ip.is_some_and(|ip| ip.is_loopback())
        || list == "*"
    {
        return true;
    }
    // To `requests`, only a name can have a port, and a star among other entries means nothing.
    let port = server.port().filter(|_| ip.is_none()).map(|port| format!(":{port}"));
    let hosts: Vec<_> = (list.split(',').map(str::trim))
        .map(|entry| port.as_ref().and_then(|port| entry.strip_suffix(port)).unwrap_or(entry))
        .filter(|&entry| entry != "*")
        .collect();
    Matcher::builder().all("any-proxy").no(hosts.join(",")).build().intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The variable that names the proxy. Choosing contacts nothing.
    fn chosen(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let find = |name: &str| Some(variables.iter().find(|(key, _)| *key == name)?.1.into());
        choose(&server.parse().unwrap(), Variables(&find)).unwrap().map(|proxy| proxy.variable)
    }

    #[test]
    fn the_scheme_comes_before_all_and_lower_case_before_upper() {
        let names = ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "http_proxy"];
        let variables = names.map(|name| (name, "proxy.test:3128"));
        for first in 0..4 {
            assert_eq!(chosen("https://a.test", &variables[first..]).unwrap(), names[first]);
        }
        assert_eq!(chosen("https://a.test", &variables[4..]), None);
        assert_eq!(chosen("http://a.test", &variables).unwrap(), "http_proxy");
        assert_eq!(chosen("http://a.test", &[("http_proxy", ""), ("HTTP_PROXY", "p.test")]), None);
    }

    #[test]
    fn no_proxy_exempts_what_it_does_for_requests() {
        for (host, list, is_exempt) in [
            ("mlflow.corp.test", "corp.test", true),
            ("mlflow.corp.test", "other.test, .corp.test", true),
            ("corp.test", ".corp.test", true),
            ("MLflow.corp.test", "mlflow.CORP.test", true),
            ("mlflow.bigcorp.test", "corp.test", false),
            ("mlflow.corp.test", "*.corp.test", false),
            ("mlflow.corp.test", "other.test,*", false),
            ("mlflow.corp.test:5000", "corp.test:5000", true),
            ("mlflow.corp.test:5000", "corp.test:8080", false),
            ("192.0.2.7:5000", "192.0.2.0/24", true),
            ("192.0.2.7:5000", "192.0.2.7", true),
            ("192.0.2.7:5000", "192.0.2.7:5000", false),
            ("192.0.2.7:5000", "192.0.2.128/25", false),
            ("192.0.2.7:5000", "*", true),
            ("[2001:db8::1]:5000", "2001:db8::1", true),
        ] {
            for name in ["no_proxy", "NO_PROXY"] {
                let proxy = chosen(&format!("http://{host}"), &[("all_proxy", "p"), (name, list)]);
                assert_eq!(proxy.is_none(), is_exempt, "{host} with {name}={list}");
            }
        }
        let both = [("all_proxy", "p"), ("no_proxy", "b.test"), ("NO_PROXY", "a.test")];
        assert!(chosen("http://a.test", &both).is_some());
    }

    #[test]
    fn loopback_never_has_a_proxy() {
        for host in ["localhost:5000", "LOCALHOST", "127.0.0.2", "[::1]:5000"] {
            assert_eq!(chosen(&format!("http://{host}"), &[("http_proxy", "p")]), None, "{host}");
        }
    }
}
