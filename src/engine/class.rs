//! Mapped and unmapped series have separate limits, so that junk on a page never displaces what matters.

use std::ops::{Index, IndexMut};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// A schema maps it, and it is not one of the runtime's own metrics.
    Mapped,
    Unmapped,
}

impl Class {
    pub fn mapped_if(is_mapped: bool) -> Self {
        if is_mapped { Self::Mapped } else { Self::Unmapped }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct PerClass<T> {
    pub mapped: T,
    pub unmapped: T,
}

impl PerClass<bool> {
    pub fn any(self) -> bool {
        self.mapped || self.unmapped
    }
}

impl<T> Index<Class> for PerClass<T> {
    type Output = T;

    fn index(&self, class: Class) -> &T {
        match class {
            Class::Mapped => &self.mapped,
            Class::Unmapped => &self.unmapped,
        }
    }
}

impl<T> IndexMut<Class> for PerClass<T> {
    fn index_mut(&mut self, class: Class) -> &mut T {
        match class {
            Class::Mapped => &mut self.mapped,
            Class::Unmapped => &mut self.unmapped,
        }
    }
}
