//! A copy-on-write array of objects. A clone shares all its pages and objects, and the first
//! change after it copies one of each.

// With no weak count, it needs no atomic write to learn that it is not shared.
use triomphe::Arc;

use super::Object;

const PAGE_SLOTS: usize = 256;

pub type Slot = u32;

#[derive(Clone, Default)]
pub struct Slots {
    pages: Vec<Arc<[Option<Arc<Object>>; PAGE_SLOTS]>>,
}

impl Slots {
    #[inline]
    pub fn get(&self, slot: Slot) -> Option<&Object> {
        self.pages.get(slot as usize / PAGE_SLOTS)?[slot as usize % PAGE_SLOTS].as_deref()
    }

    #[inline]
    pub fn get_mut(&mut self, slot: Slot) -> Option<&mut Object> {
        self.cell(slot).as_mut().map(Arc::make_mut)
    }

    #[inline]
    pub fn cell(&mut self, slot: Slot) -> &mut Option<Arc<Object>> {
        let page = slot as usize / PAGE_SLOTS;
        if page >= self.pages.len() {
            self.pages
                .resize_with(page + 1, || Arc::new([const { None }; PAGE_SLOTS]));
        }
        &mut Arc::make_mut(&mut self.pages[page])[slot as usize % PAGE_SLOTS]
    }

    pub fn iter_from(&self, first: Slot) -> impl Iterator<Item = (Slot, &Object)> {
        let end = (self.pages.len() * PAGE_SLOTS) as Slot;
        (first..end).filter_map(|slot| Some((slot, self.get(slot)?)))
    }
}
