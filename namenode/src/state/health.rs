//! What checks need: the blocks of a directory's files, a page at a time, and the scrubs' progress.

use dfs_protocol::wire::{BlockHealth, Caller, CheckFiles, CheckPlace, CheckedFiles, FileHealth};
use dfs_protocol::{BlockId, EXECUTE, NodeId, READ, Result};

use super::access::require;
use super::inode::Inode;
use super::{Block, Change, Scrub, State, keys};

/// Entries and blocks in one page.
const PAGE: usize = 512;

impl Change<'_> {
    pub(super) fn note_scrub(&mut self, scrub: &Scrub) -> Result<()> {
        self.state.table.put(keys::scrub(NodeId(scrub.node)), scrub);
        Ok(())
    }
}

impl State {
    pub fn scrub(&self, node: NodeId) -> Result<Option<Scrub>> {
        self.table.get(&keys::scrub(node))
    }

    /// It shows no more than a listing does, besides which nodes hold the blocks.
    pub fn check_files(
        &self,
        caller: &Caller,
        request: &CheckFiles,
        judge: impl Fn(BlockId, &Block) -> BlockHealth,
    ) -> Result<CheckedFiles> {
        let (path, from) = (&request.path, request.from.clone().unwrap_or_default());
        let top = self.find(caller, path, 0)?.entry.inode;
        let mut page = Page { state: self, judge, room: PAGE, checked: CheckedFiles::default() };
        if !top.is_directory() {
            page.add_file(String::new(), &top, from.offset.unwrap_or(0))?;
            return Ok(page.checked);
        }
        require(caller, &top, READ | EXECUTE, path, || path.clone())?;
        if let Some(offset) = from.offset
            && let Some(entry) = self.child(top.id(), &from.name)?
        {
            page.add_file(from.name.clone(), &entry.inode, offset)?;
        }
        let after = keys::entry(top.id(), from.name.as_bytes());
        let mut name = from.name;
        for row in self.table.scan_after(keys::entry(top.id(), b""), &after)?.decoded::<Inode>() {
            if page.room == 0 {
                page.checked.next.get_or_insert(CheckPlace { name, offset: None });
                break;
            }
            let (key, inode) = row?;
            name = String::from_utf8_lossy(keys::name(&key)).into();
            if inode.is_directory() {
                page.checked.directories.push(name.clone());
            } else {
                page.add_file(name.clone(), &inode, 0)?;
            }
            page.room = page.room.saturating_sub(1);
        }
        Ok(page.checked)
    }
}

struct Page<'a, F> {
    state: &'a State,
    judge: F,
    room: usize,
    checked: CheckedFiles,
}

impl<F: Fn(BlockId, &Block) -> BlockHealth> Page<'_, F> {
    fn add_file(&mut self, name: String, inode: &Inode, offset: u64) -> Result<()> {
        let (status, extents) = (&inode.status, self.state.extents(inode.id(), offset, self.room)?);
        self.room -= extents.len();
        if let Some(&(end, _)) = extents.last().filter(|it| self.room == 0 && it.0 < status.length)
        {
            self.checked.next = Some(CheckPlace { name: name.clone(), offset: Some(end) });
        }
        let health = |(_, id)| Ok((self.judge)(id, &self.state.known_block(id)?));
        self.checked.files.push(FileHealth {
            name,
            length: status.length,
            replication: status.replication,
            has_writer: status.has_writer,
            blocks: extents.into_iter().map(health).collect::<Result<_>>()?,
        });
        Ok(())
    }
}
