//! Objects, on the embedded server.

use std::io::Write;
use std::time::Duration;

use super::Access;
use crate::base::error::Error;
use crate::storage::embedded::EmbeddedServer;
use crate::storage::{Location, overlap};

fn bucket() -> (EmbeddedServer, Location) {
    let server = EmbeddedServer::start(&std::env::temp_dir(), "bucket", None, Duration::ZERO).unwrap();
    let root = Location::parse("s3://bucket/".as_ref(), server.access()).unwrap();
    (server, root)
}

#[test]
fn removing_takes_every_page_and_no_neighbour() {
    let (_server, root) = bucket();
    let neighbours = ["data.txt", "data/store-2/0", "data/store2"].map(str::to_owned);
    let names = (0..1100).map(|number| format!("data/store/{number}")).chain(neighbours.clone());
    overlap(names.collect(), |name| Ok(root.join(name).write(b"x")?)).unwrap();
    assert_eq!(root.join("data/store").files().unwrap().len(), 1100);
    root.join("data/store").remove().unwrap();
    assert_eq!(root.files().unwrap(), neighbours.map(|name| (name, 1)));
}

#[test]
fn a_listing_finds_a_lone_object_and_does_not_read_its_neighbours() {
    let (server, root) = bucket();
    overlap((0..200).collect(), |number| Ok(root.join(format!("data-{number}")).write(b"x")?)).unwrap();
    server.traffic();
    assert!(!root.join("data").exists().unwrap() && server.traffic().0.down < 2000);
    assert_eq!(root.join("data-1").files().unwrap(), [(String::new(), 1)]);
}

#[test]
fn cleaning_up_aborts_our_unfinished_uploads_and_no_others() {
    let (_server, root) = bucket();
    for name in ["store/a", "store/b", "store2/a"] {
        root.join(name).create().unwrap().write_all(&vec![0; 9 << 20]).unwrap();
    }
    let unfinished = || root.object().unwrap().unfinished().unwrap().upload.into_iter().map(|begun| begun.key);
    assert_eq!(unfinished().count(), 3);
    root.join("store").clean_up();
    assert_eq!(unfinished().collect::<Vec<_>>(), ["store2/a"]);
}

#[test]
fn keys_in_a_message_give_way_to_their_names() {
    let access = Access::only("http://127.0.0.1:1", "dummy-key-id", "dummy-secret");
    let error = access.redact(&Error::failed("dummy-secret is wrong for dummy-key-id"));
    assert_eq!(error.to_string(), "$AWS_SECRET_ACCESS_KEY is wrong for $AWS_ACCESS_KEY_ID");
}
