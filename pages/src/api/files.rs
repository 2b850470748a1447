//! Directories, files and the places of their blocks, a page at a time.

use dfs_client::{BlockHealth, Client, DfsPath, Error, ErrorKind, FileStatus, Result};
use dfs_protocol::wire::{CheckFiles, CheckPlace};
use dfs_views::cluster::datanode_json;
use serde_json::{Value, json};

use super::content::image_type;

const PAGE_ENTRIES: usize = 100;

/// What is at `path` and, for a directory, its entries whose names do not come before `from`.
pub async fn list(dfs: &Client, path: DfsPath, from: &str) -> Result<Value> {
    let status = dfs.stat(&path).await?;
    let mut object = status_json(&status);
    if !status.is_directory {
        object["is_image"] = image_type(&path).is_some().into();
        return Ok(object);
    }
    let page = dfs.list_page(&path, from).await?;
    // No listing of the root shows `.reserved`.
    let first = match path.join(from).ok().filter(|it| it.as_str() != DfsPath::RESERVED) {
        Some(first) => dfs.try_stat(first).await?,
        None => None,
    };
    let mut entries: Vec<_> = first.into_iter().chain(page.entries).collect();
    // The last that was fetched has to be left to name the next page.
    let shown = PAGE_ENTRIES.min(entries.len().saturating_sub(page.more.into()));
    object["next"] = entries.get(shown).map(|next| next.path.name()).into();
    entries.truncate(shown);
    object["entries"] = entries.iter().map(status_json).collect();
    Ok(object)
}

fn status_json(status: &FileStatus) -> Value {
    json!({
        "path": status.path.as_str(),
        "name": status.path.name(),
        "is_directory": status.is_directory,
        "length": status.length,
        "children": status.children,
        "owner": *status.owner,
        "group": *status.group,
        "mode": status.mode,
        "has_acl": status.has_acl,
        "modified_ms": status.modified_ms,
        "replication": status.replication,
        "block_size": status.block_capacity(),
        "has_writer": status.has_writer,
    })
}

/// The blocks from `offset`, which is 0 or the `next` of an earlier answer, and their datanodes.
pub async fn blocks(dfs: &Client, path: DfsPath, offset: u64) -> Result<Value> {
    let from = Some(CheckPlace { name: String::new(), offset: Some(offset) });
    let request = CheckFiles { path: path.to_string(), from, scrub: false };
    let (page, mut nodes) = tokio::try_join!(dfs.call(request), dfs.datanodes())?;
    let file = page.files.into_iter().find(|file| file.name.is_empty());
    let blocks = file.ok_or_else(|| Error::of(ErrorKind::IsADirectory, &path))?.blocks;
    let holders = blocks.iter().flat_map(|it| [&it.live, &it.silent, &it.corrupt]).flatten();
    let holders: std::collections::HashSet<_> = holders.collect();
    nodes.retain(|status| status.node.as_ref().is_some_and(|node| holders.contains(&node.id)));
    Ok(json!({
        "blocks": blocks.iter().map(block_json).collect::<Value>(),
        "datanodes": nodes.iter().map(datanode_json).collect::<Value>(),
        "next": page.next.and_then(|next| next.offset),
    }))
}

fn block_json(block: &BlockHealth) -> Value {
    let state = match block {
        _ if block.open => "open",
        _ if block.is_missing() => "missing",
        _ if block.is_in_trouble() => "at_risk",
        _ => "healthy",
    };
    json!({
        "id": block.id.unwrap_or_default().to_string(),
        "length": block.length,
        "state": state,
        "live": block.live,
        "silent": block.silent,
        "corrupt": block.corrupt,
    })
}
