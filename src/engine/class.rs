//! The two classes of removal, which never wait in the same line.

use std::ops::{Index, IndexMut};

/// The one that is served first sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    /// The pod's node is dead, or a rule's `deadline` has come. Nothing may hold it.
    Urgent,
    Planned,
}

/// One `T` for each [`Class`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ByClass<T> {
    pub urgent: T,
    pub planned: T,
}

impl Class {
    pub const ALL: [Self; 2] = [Self::Urgent, Self::Planned];
}

impl<T> Index<Class> for ByClass<T> {
    type Output = T;

    fn index(&self, class: Class) -> &T {
        match class {
            Class::Urgent => &self.urgent,
            Class::Planned => &self.planned,
        }
    }
}

impl<T> IndexMut<Class> for ByClass<T> {
    fn index_mut(&mut self, class: Class) -> &mut T {
        match class {
            Class::Urgent => &mut self.urgent,
            Class::Planned => &mut self.planned,
        }
    }
}
