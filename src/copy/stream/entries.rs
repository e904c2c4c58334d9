//! Appends a stream's new entries, and compares the two sides' entries byte for byte.

use super::page::{Entry, Page};
use super::{Summary, pending};
use crate::copy::Error;
use crate::copy::key::Job;
use crate::copy::progress::Share;
use crate::copy::server::text;
use crate::state::EntryId;

/// Appends the source's entries after `after`, up to the summary's last ID.
///
/// Only an entry that exists can be made pending, so each pending ID whose entry is gone gets a
/// placeholder, which is later trimmed or deleted like any entry that the source lacks.
pub(super) fn append(
    job: &mut Job,
    source: &Summary,
    after: EntryId,
    share: &mut Share,
) -> Result<(), Error> {
    let mut page = Page::new();
    let mut next = after.next();
    while let Some(from) = next.filter(|&from| from <= source.last_id) {
        page.ask(
            &mut job.link.source,
            b"XRANGE",
            job.key,
            from,
            source.last_id,
        )?;
        page.receive(&mut job.link.source)?;
        let through = page.cut_at().unwrap_or(source.last_id);
        append_page(job, source, &page, from, through)?;
        job.run.progress.entries_written(page.len());
        share.advance(page.len());
        next = through.next();
    }
    Ok(())
}

/// The pending IDs are read after the page: an entry can be deleted while it is pending, but
/// cannot become pending once deleted, so in this order none is missed.
fn append_page(
    job: &mut Job,
    source: &Summary,
    page: &Page,
    from: EntryId,
    through: EntryId,
) -> Result<(), Error> {
    let mut entries = page.entries().peekable();
    let mut next = Some(from);
    while let Some(from) = next.filter(|&from| from <= through) {
        let (pending, reached) = pending::ids(job, source, from, through)?;
        for id in pending {
            while let Some(entry) = entries.next_if(|entry| entry.id < id) {
                add(job, &entry)?;
            }
            if entries.peek().is_none_or(|entry| entry.id != id) {
                job.link.target.write(&[
                    b"XADD",
                    job.key,
                    &text(id),
                    b"millrace:copy",
                    b"deleted",
                ])?;
            }
        }
        next = reached.next();
    }
    entries.try_for_each(|entry| add(job, &entry))
}

fn add(job: &mut Job, entry: &Entry) -> Result<(), Error> {
    let command = [b"XADD", job.key, entry.id_text];
    job.link
        .target
        .write_with_encoded(&command, entry.field_count, entry.fields)
}

/// Walks both sides from newer entries to older ones, where changes are less likely.
pub(super) struct Comparison {
    source: Page,
    target: Page,
    /// The highest ID not yet compared.
    pub next: Option<EntryId>,
}

/// A stretch in which the target has every entry of the source.
#[derive(Default)]
pub(super) struct Window {
    pub matched: usize,
    /// Entries, newest first, that only the target has, between those that the source has.
    pub deleted: Vec<EntryId>,
    /// Whether the target has entries older than all of the source's.
    pub has_trimmed: bool,
}

impl Comparison {
    pub fn down_from(id: EntryId) -> Self {
        Self {
            source: Page::new(),
            target: Page::new(),
            next: Some(id),
        }
    }

    /// Fails if the target lacks an entry or has other fields in it.
    pub fn step(&mut self, job: &mut Job) -> Result<Option<Window>, Error> {
        let Some(upper) = self.next else {
            return Ok(None);
        };
        self.source.ask(
            &mut job.link.source,
            b"XREVRANGE",
            job.key,
            upper,
            EntryId::MIN,
        )?;
        self.target.ask(
            &mut job.link.target,
            b"XREVRANGE",
            job.key,
            upper,
            EntryId::MIN,
        )?;
        self.source.receive(&mut job.link.source)?;
        self.target.receive(&mut job.link.target)?;

        let lower = self
            .source
            .cut_at()
            .max(self.target.cut_at())
            .unwrap_or(EntryId::MIN);
        self.next = lower.previous();
        let mut window = Window::default();
        let mut originals = self.source.entries().peekable();
        for copy in self.target.entries().take_while(|copy| copy.id >= lower) {
            match originals.next_if(|original| original.id >= copy.id) {
                Some(original) if (original.id, original.fields) == (copy.id, copy.fields) => {
                    window.matched += 1;
                }
                Some(_) => return Err(Error::Differs("entries")),
                None if originals.peek().is_some() => window.deleted.push(copy.id),
                None => {
                    window.has_trimmed = true;
                    self.next = None;
                }
            }
        }
        if originals
            .next()
            .is_some_and(|original| original.id >= lower)
        {
            return Err(Error::Differs("entries"));
        }
        Ok(Some(window))
    }
}
