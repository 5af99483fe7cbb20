//! What decides whose call goes first: the class of its removal, and how it got in line.

use std::ops::{Index, IndexMut};

use crate::model::Moment;

/// The one that is served first sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    /// The pod's node is dead, or a rule's `deadline` has come. Nothing may hold it.
    Urgent,
    Planned,
}

/// Why nothing may hold a pod any longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UrgentReason {
    /// It is due under a taint that says its node is dead, whichever taint came first.
    DeadNode,
    /// A rule's `deadline` says that the machine is about to go.
    NodeDeadline,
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

/// When and how a pod got in line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueKey {
    kind: Entry,
    pub since: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Entry {
    /// It goes straight on from the attempt's last call.
    Continued,
    First,
    Retry,
}

impl QueueKey {
    pub fn first(since: Moment) -> Self {
        Self { kind: Entry::First, since }
    }

    pub fn retry(since: Moment) -> Self {
        Self { kind: Entry::Retry, since }
    }

    pub fn continued(self) -> Self {
        Self { kind: Entry::Continued, ..self }
    }

    pub fn is_first(self) -> bool {
        self.kind == Entry::First
    }

    pub fn is_continued(self) -> bool {
        self.kind == Entry::Continued
    }

    pub fn priority(self, class: Class) -> CallPriority {
        CallPriority { class, is_retry: self.kind == Entry::Retry }
    }
}

/// Which line a pod waits in. Retries go after first attempts and get at most half the slots, so they
/// cannot delay those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallPriority {
    pub class: Class,
    pub is_retry: bool,
}

impl CallPriority {
    pub fn first(class: Class) -> Self {
        Self { class, is_retry: false }
    }

    pub fn retry(class: Class) -> Self {
        Self { class, is_retry: true }
    }

    /// The highest comes first.
    pub fn all() -> impl Iterator<Item = Self> {
        Class::ALL.into_iter().flat_map(|class| [Self::first(class), Self::retry(class)])
    }
}
