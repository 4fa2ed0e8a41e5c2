//! Which server to ask and with what keys, as the usual `AWS_` variables say it.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::LazyLock;

use hyper::Uri;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::sys::cache;

/// The variable that, when set to `false`, allows credentials to be fetched from the instance metadata
/// service. AWS's libraries all read it.
pub(crate) const METADATA_SWITCH: &str = "AWS_EC2_METADATA_DISABLED";
pub(super) const KEY_ID: &str = "AWS_ACCESS_KEY_ID";
pub(super) const SECRET_KEY: &str = "AWS_SECRET_ACCESS_KEY";
const PROFILE: &str = "AWS_PROFILE";
/// With this set to `true`, requests go unsigned, as a public bucket takes them.
const UNSIGNED: &str = "AWS_SKIP_SIGNATURE";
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

    /// As [`Access::from_environment`], with what `AWS_PROFILE` adds to that.
    pub(crate) fn with_profile() -> Result<Self> {
        static ACCESS: LazyLock<Result<Access>> = LazyLock::new(|| Access::from_environment().resolve_profile());
        ACCESS.clone()
    }

    /// A profile may name a role, a single sign-on or another program, so only the AWS CLI can tell what it means.
    fn resolve_profile(mut self) -> Result<Self> {
        let Some(profile) = self.0.remove(PROFILE).filter(|_| !self.has_keys()) else { return Ok(self) };
        let ask = |words: &[&str]| cache::run("the AWS CLI", Command::new("aws").arg("configure").args(words));
        let exported = ask(&["export-credentials", "--format", "process"]).map_err(|error| {
            Error::invalid(format!("{PROFILE}={profile} needs version 2 of the AWS CLI to give its keys: {error}"))
        })?;
        let exported: serde_json::Value = serde_json::from_str(&exported).unwrap_or_default();
        let keys = [(KEY_ID, "AccessKeyId"), (SECRET_KEY, "SecretAccessKey"), ("AWS_SESSION_TOKEN", "SessionToken")];
        self.0
            .extend(keys.iter().filter_map(|&(name, key)| Some((name.to_owned(), exported[key].as_str()?.to_owned()))));
        if self.get("AWS_REGION").or(self.get("AWS_DEFAULT_REGION")).is_none() {
            self.0.extend(ask(&["get", "region"]).map(|region| ("AWS_REGION".to_owned(), region)));
        }
        Ok(match ask(&["get", "endpoint_url"]) {
            Ok(url) if self.endpoint()?.is_none() => self.at(&parse_endpoint(&url)?),
            _ => self,
        })
    }

    pub(super) fn has_keys(&self) -> bool {
        self.get(KEY_ID).and(self.get(SECRET_KEY)).is_some()
    }

    pub(crate) fn is_unsigned(&self) -> bool {
        self.get(UNSIGNED) == Some("true")
    }

    /// The same, or where there are no keys, the access that a public bucket gives to anyone.
    pub(crate) fn or_unsigned(mut self) -> Self {
        if !self.has_keys() && !self.allows_metadata() {
            self.0.insert(UNSIGNED.to_owned(), "true".to_owned());
        }
        self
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

    pub(crate) fn variables(&self) -> impl Iterator<Item = (&String, &String)> {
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
        // Each library reads the server's URL from another variable.
        let all = self.endpoint().ok().flatten().map_or_else(|| self.clone(), |url| self.clone().at(&url));
        command.envs(&all.0).env(METADATA_SWITCH, (!self.allows_metadata()).to_string());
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
