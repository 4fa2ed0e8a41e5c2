//! The settings of TileDB's own S3 client: the same server, keys and requests in flight as the others have.

use std::collections::BTreeMap;

use crate::backend::Spec;
use crate::base::error::{Error, Result};
use crate::data::Field;
use crate::data::grid::Grid;
use crate::storage::IN_FLIGHT;
use crate::storage::s3::{METADATA_SWITCH, MOST_PARTS, Object, PART, PARTS_IN_FLIGHT};

/// Whether each of a field's files is sure to be no larger than about one part.
fn is_small(spec: &Spec, field: &Field) -> bool {
    // The fragment's metadata grows with the number of tiles.
    let fits = |grid: Grid| grid.chunks() <= 10_000 && grid.chunks() as usize * grid.chunk_size() <= PART;
    field.dtype().is_some() && fits(Grid::new(field, spec.rows, spec.chunk(field)))
}

/// Adds what the user has not set.
pub(super) fn tune(spec: &Spec, settings: &mut BTreeMap<String, String>) {
    // An upload in parts takes three requests. Without parts, a file must fit a buffer, whose size these keys set.
    let buffer = ["vfs.s3.max_parallel_ops", "vfs.s3.multipart_part_size"];
    if spec.fields.iter().all(|field| is_small(spec, field)) && !buffer.iter().any(|&key| settings.contains_key(key)) {
        settings.entry("vfs.s3.use_multipart_upload".to_owned()).or_insert_with(|| "false".to_owned());
    }
    // These threads only wait, as do the other backends' requests in flight.
    for (key, value) in [("sm.io_concurrency_level", IN_FLIGHT), (buffer[0], PARTS_IN_FLIGHT)] {
        settings.entry(key.to_owned()).or_insert_with(|| value.to_string());
    }
}

/// As [`crate::formats::Format::largest_upload`]. The library's parts have 5 MiB, unless an option says otherwise.
pub(super) fn largest_upload(spec: &Spec) -> u64 {
    let part = spec.options.get("vfs.s3.multipart_part_size").and_then(|size| size.parse().ok());
    MOST_PARTS.saturating_mul(part.unwrap_or(5 << 20))
}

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
        // Its pauses double from 50 ms on, so these retries last for about a minute, as the other backends' do.
        ("vfs.s3.connect_max_tries", "10".to_owned()),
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
