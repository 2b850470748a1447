//! The reduce side: sorted runs are merged, and the job gets each key with its values.

use std::marker::PhantomData;

use dfs_protocol::wire::jobs::Segment;

use crate::output::Sink;
use crate::sort::Groups;
use crate::{Context, Job, Output, Result, Value};

/// The values of one key. They are streamed, so a group can be larger than memory.
pub struct Values<'a, V: Value + ?Sized> {
    groups: &'a mut Groups,
    context: &'a Context,
    value: PhantomData<V>,
}

impl<V: Value + ?Sized> Values<'_, V> {
    /// The next value, which is borrowed until the next call.
    #[inline]
    pub fn next_value(&mut self) -> Result<Option<V::Of<'_>>> {
        self.groups.next_value(self.context)?.map(V::decode).transpose()
    }
}

/// Runs one reducer.
pub(crate) fn run<J: Job>(context: &Context, segments: Vec<Segment>, sink: Sink<'_>) -> Result<()> {
    let mut job = J::new(context)?;
    let mut groups = Groups::merging(context, segments)?;
    let mut out = Output::new(context, sink);
    let (mut key, mut keys) = (Vec::new(), 0);
    while groups.next_key(context, &mut key)? {
        keys += 1;
        job.reduce(
            &key,
            &mut Values { groups: &mut groups, context, value: PhantomData },
            &mut out,
        )?;
        if keys % 1024 == 0 {
            groups.report_progress(context);
        }
    }
    job.finish_reduce(&mut out)?;
    context.count("REDUCE_INPUT_GROUPS", keys);
    context.count("REDUCE_INPUT_RECORDS", groups.values_read() as i64);
    context.count("REDUCE_OUTPUT_RECORDS", out.finish()? as i64);
    Ok(())
}
