//! A cluster as a [`FileSystem`].

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};

use super::{Chunks, FileSystem, NewFile, OwnerFilter, Sink, Space};
use crate::{
    Attributes, Client, DeleteScope, DfsPath, FileStatus, FileWriter, RenameMode, Result, Summary,
};

#[async_trait]
impl FileSystem for Client {
    fn identity(&self) -> String {
        self.fingerprint().to_string()
    }

    fn cluster(&self) -> Option<&Client> {
        Some(self)
    }

    async fn stat(&self, path: &DfsPath) -> Result<FileStatus> {
        Client::stat(self, path).await
    }

    fn list(&self, path: &DfsPath) -> BoxStream<'static, Result<FileStatus>> {
        Client::list(self, path)
    }

    fn entries(&self, directory: &FileStatus) -> BoxStream<'static, Result<FileStatus>> {
        // Only the namenode can say whether the caller may list any other, even an empty one.
        let is_public = directory.mode & 0o555 == 0o555 && !directory.has_acl;
        if directory.children == 0 && is_public {
            return stream::empty().boxed();
        }
        Client::list(self, &directory.path)
    }

    async fn read(&self, path: &DfsPath, range: Range<u64>) -> Result<Chunks> {
        let reader = self.open_at(path, range.start).await?.range(range);
        let batches = stream::try_unfold(reader, |mut reader| async move {
            let batch = reader.read_chunks().await?;
            Ok((!batch.is_empty()).then_some((batch, reader)))
        });
        Ok(batches.boxed())
    }

    async fn create(&self, path: &DfsPath, file: NewFile) -> Result<Box<dyn Sink>> {
        let mut options = Client::create(self, path).length_hint(file.length_hint);
        if file.overwrite {
            options = options.overwrite();
        }
        if let Some(replicas) = file.replication {
            options = options.replication(replicas);
        }
        let mut writer = options.await?;
        if let Some(attributes) = file.attributes {
            writer.set_attributes(attributes);
        }
        Ok(Box::new(writer))
    }

    async fn mkdir(&self, path: &DfsPath, mode: u32) -> Result<()> {
        Client::mkdir(self, path).mode(mode).await
    }

    async fn mkdir_all(&self, path: &DfsPath) -> Result<()> {
        Client::mkdir(self, path).parents().await
    }

    async fn rename(&self, from: &DfsPath, to: &DfsPath, mode: RenameMode) -> Result<()> {
        Client::rename(self, from, to).mode(mode).await
    }

    async fn rename_into(&self, from: &DfsPath, to: &DfsPath, mode: RenameMode) -> Result<()> {
        Client::rename(self, from, to).mode(mode).into_directory().await
    }

    async fn delete(&self, path: &DfsPath, scope: DeleteScope) -> Result<()> {
        Client::delete(self, path, scope).await
    }

    async fn set_attributes(&self, path: &DfsPath, attributes: Attributes) -> Result<()> {
        Client::set_attributes(self, path, attributes).await
    }

    async fn owner_filter(&self) -> Result<OwnerFilter> {
        let caller = self.whoami().await?;
        Ok(Box::new(move |attributes| {
            if !caller.superuser {
                attributes.owner = None;
                attributes.group.take_if(|group| !caller.groups.contains(group));
            }
        }))
    }

    async fn check_access(&self, path: &DfsPath, permission: u32) -> Result<()> {
        Client::check_access(self, path, permission).await
    }

    async fn summary(&self, path: &DfsPath) -> Result<Summary> {
        Client::summary(self, path).await
    }

    async fn checksum(&self, path: &DfsPath) -> Result<blake3::Hash> {
        Client::checksum(self, path).await
    }

    async fn space(&self, _path: &DfsPath) -> Result<Space> {
        let mut space = Space::default();
        for node in self.datanodes().await?.into_iter().filter(|node| node.live) {
            let usage = node.usage.unwrap_or_default();
            space.capacity += usage.capacity;
            space.available += usage.available;
            space.used += node.used;
        }
        Ok(space)
    }

    async fn close(&self) {
        Client::close(self).await;
    }
}

#[async_trait]
impl Sink for FileWriter {
    async fn write(&mut self, batch: Vec<Bytes>) -> Result<()> {
        for chunk in batch {
            self.write_bytes(chunk).await?;
        }
        Ok(())
    }

    async fn close(self: Box<Self>) -> Result<()> {
        FileWriter::close(*self).await
    }
}
