//! `OPEN`.

use dfs_client::ErrorKind;
use futures_util::{StreamExt, stream};
use http::header::CONTENT_LENGTH;

use crate::call::Call;
use crate::exception::{Class, Exception, Result};
use crate::reply::{self, Reply};

/// Both steps open the file, so that a refusal comes before the redirect.
pub(super) async fn open(call: Call<'_>) -> Result<Reply> {
    let offset = call.parameters.unsigned("offset")?.unwrap_or(0);
    let length = call.parameters.unsigned("length")?.unwrap_or(u64::MAX);
    let first_step = call.first_step()?;

    let path = &call.path;
    let file = call.dfs.open_at(path, offset).await.map_err(|error| match error.kind() {
        ErrorKind::IsADirectory => Class::NOT_FOUND.because(format!("Path is not a file: {path}")),
        _ => Exception::of_lookup(error.about(path)),
    })?;
    let size = file.status().length;
    let rest = size.checked_sub(offset).ok_or_else(|| {
        Class::IO
            .because(format!("Offset={offset} out of the range [0, {size}]; OPEN, path={path}"))
    })?;
    if let Some(reply) = first_step {
        return Ok(reply);
    }

    let length = length.min(rest);
    let mut range = file.range(offset..offset + length);
    // Until the first bytes are here, a failure can still have its own status.
    let first = range.read_chunk().await?;
    let chunks = stream::iter(first.map(Ok)).chain(range.into_stream());
    let mut reply = reply::of(reply::OCTETS, reply::streamed(chunks));
    reply.headers_mut().insert(CONTENT_LENGTH, length.into());
    Ok(reply)
}
