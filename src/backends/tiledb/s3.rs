//! The settings with which TileDB's own S3 client reaches the same server with the same keys.

use crate::error::{Error, Result};
use crate::location::s3::{METADATA_SWITCH, Object};

/// Whether an option's value may be a secret, which would then be in the case's id.
pub(super) fn is_secret(key: &str) -> bool {
    ["_key", "_key_id", "_token", "password", "credential"].iter().any(|end| key.ends_with(end))
}

/// They stay out of the record.
pub(super) fn connection(store: &Object) -> Result<Vec<(&'static str, String)>> {
    let (access, credential) = (store.access(), store.credential()?);
    // The AWS library inside asks the instance metadata service for a region, unless this is set.
    if !access.allows_metadata() && std::env::var(METADATA_SWITCH).ok().is_none_or(|disabled| disabled != "true") {
        return Err(Error::unavailable(format!(
            "TileDB would contact the instance metadata service; set {METADATA_SWITCH}=true"
        )));
    }
    let mut settings = vec![
        ("vfs.s3.region", access.region().to_owned()),
        ("vfs.s3.aws_access_key_id", credential.key_id.clone()),
        ("vfs.s3.aws_secret_access_key", credential.secret_key.clone()),
        // Its own limit on silence is 3 s, where the other backends have 30.
        ("vfs.s3.request_timeout_ms", "30000".to_owned()),
    ];
    settings.extend(credential.token.clone().map(|token| ("vfs.s3.aws_session_token", token)));
    settings.extend(access.get("AWS_CA_BUNDLE").map(|bundle| ("ssl.ca_file", bundle.to_owned())));
    if let Some((scheme, server)) = access.endpoint()?.as_deref().and_then(|url| url.split_once("://")) {
        settings.extend([
            ("vfs.s3.scheme", scheme.to_owned()),
            ("vfs.s3.endpoint_override", server.to_owned()),
            ("vfs.s3.use_virtual_addressing", "false".to_owned()),
        ]);
    }
    Ok(settings)
}
