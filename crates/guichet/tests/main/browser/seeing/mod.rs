//! Every reader gives what a person would see on scrolling there.

mod clickable;
mod generated_tables;
mod tables;
mod text;
mod virtual_lists;

use crate::harness::Client;

/// Takes a snapshot, without its heading and its refs.
async fn outline(client: &Client) -> String {
    let snapshot = client.snapshot().await;
    let mut pieces = snapshot.split_once("\n\n").unwrap().1.split(" [ref=");
    let first = pieces.next().unwrap().to_owned();
    pieces.fold(first, |outline, piece| outline + piece.split_once(']').unwrap().1)
}
