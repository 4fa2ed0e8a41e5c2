//! Which server to ask and with what keys, as the usual `AWS_` variables say it.

use std::collections::BTreeMap;
use std::process::Command;

use hyper::Uri;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};

/// The variable that, when set to `false`, allows credentials to be fetched from the instance metadata
/// service. AWS's libraries all read it.
pub(crate) const METADATA_SWITCH: &str = "AWS_EC2_METADATA_DISABLED";
pub(super) const KEY_ID: &str = "AWS_ACCESS_KEY_ID";
pub(super) const SECRET_KEY: &str = "AWS_SECRET_ACCESS_KEY";
/// The variables that can name the server's URL, in order of precedence.
const ENDPOINTS: [&str; 3] = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];

/// The `AWS_` variables for one server. To keep credentials out of logs and command lines, the type has no `Debug`, and
/// a worker receives the variables through its environment.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Access(BTreeMap<String, String>);

fn inherited() -> impl Iterator<Item = (String, String)> {
    let text = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    text.filter(|(name, _)| name.starts_with("AWS_"))
}

/// Checks a server's URL and strips trailing slashes. An error does not quote the URL, which may hold a password.
pub(crate) fn parse_endpoint(url: &str) -> Result<String> {
    let plain = |uri: Uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.host().is_some_and(|host| !host.is_empty())
            && reqwest::Url::parse(url).is_ok()
    };
    if url.contains(['@', '?', '#']) || !url.parse().is_ok_and(plain) {
        return Err(Error::invalid(format!(
            "an S3 endpoint is a URL such as http://localhost:9000, with any keys in {KEY_ID} and {SECRET_KEY}"
        )));
    }
    Ok(url.trim_end_matches('/').to_owned())
}

impl Access {
    pub(crate) fn from_environment() -> Self {
        Self(inherited().filter(|(_, value)| !value.is_empty()).collect())
    }

    /// Access to `endpoint` with the given credentials, and with none of the user's `AWS_` variables.
    pub(crate) fn only(endpoint: &str, key_id: &str, secret_key: &str) -> Self {
        let variables = [(KEY_ID, key_id), (SECRET_KEY, secret_key), ("AWS_REGION", "us-east-1")];
        Self(variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into()).at(endpoint)
    }

    pub(crate) fn at(mut self, endpoint: &str) -> Self {
        self.0.extend(ENDPOINTS.map(|name| (name.to_owned(), endpoint.to_owned())));
        self.0.insert("AWS_ALLOW_HTTP".to_owned(), endpoint.starts_with("http:").to_string());
        self
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    /// The server's URL, or `None` for AWS itself.
    pub(crate) fn endpoint(&self) -> Result<Option<String>> {
        let given = ENDPOINTS.iter().find_map(|name| Some((name, self.get(name)?)));
        given.map(|(name, url)| parse_endpoint(url).map_err(|error| error.about(name))).transpose()
    }

    pub(crate) fn region(&self) -> &str {
        self.get("AWS_REGION").or(self.get("AWS_DEFAULT_REGION")).unwrap_or("us-east-1")
    }

    pub(crate) fn allows_metadata(&self) -> bool {
        self.get(METADATA_SWITCH).is_some_and(|disabled| disabled.eq_ignore_ascii_case("false"))
    }

    /// Makes these the only `AWS_` variables that a command gets.
    pub(crate) fn hand_to(&self, command: &mut Command) {
        for (name, _) in inherited() {
            command.env_remove(name);
        }
        command.envs(&self.0).env(METADATA_SWITCH, (!self.allows_metadata()).to_string());
    }

    /// The error, with each credential that a server or a library has quoted replaced by its variable's name.
    pub(crate) fn redact(&self, error: &Error) -> Error {
        // Short values are skipped, since a dummy key such as `test` would blank out ordinary words.
        let secrets = self
            .0
            .iter()
            .filter(|(name, value)| value.len() >= 8 && ["KEY", "TOKEN"].iter().any(|word| name.contains(word)));
        Error::new(
            error.kind(),
            secrets.fold(error.to_string(), |text, (name, value)| text.replace(value, &format!("${name}"))),
        )
    }
}
