//! `GETFILESTATUS` and `LISTSTATUS`.

use bytes::Bytes;
use dfs_client::{Client, DfsPath, Error, ErrorKind, FileStatus, Page};
use futures_util::{Stream, StreamExt, stream};
use serde::{Serialize, Serializer};

use crate::call::Call;
use crate::exception::{Exception, Result};
use crate::reply::{self, Reply};

const LISTING_START: &[u8] = br#"{"FileStatuses":{"FileStatus":["#;
const LISTING_END: &[u8] = b"]}}";

/// Hadoop's `FileStatus`, with its fields in Hadoop's order.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Status<'a> {
    access_time: i64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    acl_bit: bool,
    block_size: u64,
    children_num: u64,
    file_id: u64,
    group: &'a str,
    length: u64,
    modification_time: i64,
    owner: &'a str,
    path_suffix: &'a str,
    #[serde(serialize_with = "octal")]
    permission: u32,
    replication: u32,
    storage_policy: u8,
    r#type: &'static str,
}

impl<'a> Status<'a> {
    fn new(status: &'a FileStatus, path_suffix: &'a str) -> Self {
        Self {
            access_time: status.accessed_ms,
            acl_bit: status.has_acl,
            block_size: status.block_size,
            children_num: status.children,
            file_id: status.inode.0,
            group: &status.group,
            length: status.length,
            modification_time: status.modified_ms,
            owner: &status.owner,
            path_suffix,
            permission: status.mode,
            replication: status.replication,
            storage_policy: 0,
            r#type: if status.is_directory { "DIRECTORY" } else { "FILE" },
        }
    }
}

fn octal<S: Serializer>(mode: &u32, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{mode:o}"))
}

pub(super) async fn get(call: Call<'_>) -> Result<Reply> {
    #[derive(Serialize)]
    enum Wrapped<'a> {
        FileStatus(Status<'a>),
    }
    Ok(reply::json(&Wrapped::FileStatus(Status::new(&stat(&call).await?, ""))))
}

/// Holds one page at a time, however large the directory is.
pub(super) async fn list(call: Call<'_>) -> Result<Reply> {
    let mut text = LISTING_START.to_vec();
    let page = match call.dfs.list_page(&call.path, "").await {
        Ok(page) => page,
        // A file lists as itself, with no name.
        Err(error) if error.kind() == ErrorKind::NotADirectory => {
            reply::append_json(&mut text, &Status::new(&stat(&call).await?, ""));
            text.extend(LISTING_END);
            return Ok(reply::of(reply::JSON, reply::whole(text)));
        }
        Err(error) => return Err(error.about(&call.path).into()),
    };
    let body = match append_page(&mut text, &page, b"") {
        None => reply::whole(text),
        Some(after) => {
            let rest = later_pages(call.dfs, call.path, page.directory, after);
            reply::streamed(stream::iter([Ok(text.into())]).chain(rest))
        }
    };
    Ok(reply::of(reply::JSON, body))
}

async fn stat(call: &Call<'_>) -> Result<FileStatus> {
    call.dfs.stat(&call.path).await.map_err(|error| Exception::of_lookup(error.about(&call.path)))
}

fn later_pages(
    dfs: Client,
    path: DfsPath,
    directory: dfs_client::InodeId,
    after: String,
) -> impl Stream<Item = Result<Bytes, Error>> {
    stream::try_unfold(Some(after), move |after| {
        let (dfs, path) = (dfs.clone(), path.clone());
        async move {
            let Some(after) = after else { return Ok(None) };
            let page = dfs.list_page(&path, &after).await?;
            if page.directory != directory {
                return Err(Error::new(ErrorKind::NotFound, path, "it was replaced meanwhile"));
            }
            let mut text = Vec::new();
            let after = append_page(&mut text, &page, b",");
            Ok(Some((text.into(), after)))
        }
    })
}

/// Returns the name to go on after, or else ends the listing.
fn append_page(text: &mut Vec<u8>, page: &Page, mut separator: &[u8]) -> Option<String> {
    for entry in &page.entries {
        text.extend(std::mem::replace(&mut separator, b","));
        reply::append_json(text, &Status::new(entry, entry.path.name()));
    }
    let last = page.entries.last().filter(|_| page.more);
    if last.is_none() {
        text.extend(LISTING_END);
    }
    last.map(|last| last.path.name().into())
}
