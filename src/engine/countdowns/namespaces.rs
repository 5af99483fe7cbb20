//! The labels of namespaces, while the policy reads them.
//!
//! A pod whose namespace the watch has not shown is either newer than the watch or has outlived its
//! namespace. Only a consistent read tells which, so such a namespace is read, one at a time.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use crate::model::{Labels, Moment};

const RETRY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Namespaces {
    /// `None` until they have been listed.
    labels: Option<HashMap<Arc<str>, Labels>>,
    /// Those that a pod waits for.
    missing: VecDeque<Arc<str>>,
    reading: bool,
    /// Set after a read that failed.
    paused_until: Option<Moment>,
}

impl Namespaces {
    pub fn labels_of(&self, name: &str) -> Option<&Labels> {
        self.labels.as_ref()?.get(name)
    }

    /// Takes them all, and gives those that were known before.
    pub fn listed(&mut self, all: HashMap<Arc<str>, Labels>) -> HashMap<Arc<str>, Labels> {
        self.labels.replace(all).unwrap_or_default()
    }

    /// Returns whether that is news.
    pub fn set(&mut self, name: Arc<str>, labels: Labels) -> bool {
        self.labels.get_or_insert_default().insert(name, labels.clone()) != Some(labels)
    }

    pub fn remove(&mut self, name: &str) {
        if let Some(all) = &mut self.labels {
            all.remove(name);
        }
    }

    pub fn forget_all(&mut self) {
        (self.labels, self.missing) = (None, VecDeque::new());
    }

    /// Has the namespace read, if the list lacks it.
    pub fn want(&mut self, name: &Arc<str>) {
        if self.is_missing(name) && !self.missing.contains(name) {
            self.missing.push_back(name.clone());
        }
    }

    /// The namespace to read next.
    pub fn poll_read(&mut self) -> Option<Arc<str>> {
        while !self.reading && self.paused_until.is_none() {
            let name = self.missing.pop_front()?;
            if self.is_missing(&name) {
                self.reading = true;
                return Some(name);
            }
        }
        None
    }

    /// Takes the labels that a read found; `None` if there is no such namespace. What the watch has
    /// shown meanwhile may be later, and stands. Returns whether that is news.
    pub fn read_ended(&mut self, name: &Arc<str>, labels: Option<Labels>) -> bool {
        self.reading = false;
        let labels = labels.unwrap_or_else(|| Labels::of_namespace(name, []));
        self.is_missing(name) && self.set(name.clone(), labels)
    }

    pub fn read_failed(&mut self, name: &Arc<str>, now: Moment) {
        (self.reading, self.paused_until) = (false, Some(now + RETRY));
        self.want(name);
    }

    pub fn advance(&mut self, now: Moment) {
        self.paused_until.take_if(|until| *until <= now);
    }

    pub fn next_wake(&self) -> Moment {
        self.paused_until.unwrap_or(Moment::NEVER)
    }

    fn is_missing(&self, name: &str) -> bool {
        self.labels.as_ref().is_some_and(|all| !all.contains_key(name))
    }
}
