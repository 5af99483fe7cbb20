//! Lets equal values share one allocation.

use std::{collections::HashSet, hash::Hash, sync::Arc};

/// A pool is not swept until it holds this many values.
const SMALL: usize = 64;

/// One copy of each value in use. Values that nobody else holds are dropped in amortized constant
/// time.
pub struct Pool<T: ?Sized> {
    values: HashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T: ?Sized> Default for Pool<T> {
    fn default() -> Self {
        Self { values: HashSet::new(), sweep_at: SMALL }
    }
}

impl<T: Eq + Hash> Pool<T> {
    /// The pool's copy of `value`.
    pub fn keep(&mut self, value: T) -> Arc<T> {
        let mut value = Arc::new(value);
        self.share(&mut value);
        value
    }
}

impl<T: ?Sized + Eq + Hash> Pool<T> {
    /// Points `value` at the pool's copy.
    pub fn share(&mut self, value: &mut Arc<T>) {
        if let Some(shared) = self.values.get(value) {
            *value = shared.clone();
            return;
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|it| Arc::strong_count(it) > 1);
            self.sweep_at = SMALL.max(2 * self.values.len());
            self.values.shrink_to(self.sweep_at);
        }
        self.values.insert(value.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_shared_and_unused_ones_do_not_pile_up() {
        let mut pool = Pool::default();
        let (mut first, mut second) = (Arc::new(0), Arc::new(0));
        pool.share(&mut first);
        for passing in 1..10_000 {
            pool.share(&mut Arc::new(passing));
        }
        pool.share(&mut second);
        assert!(Arc::ptr_eq(&first, &second));
        assert!(pool.values.len() <= SMALL);
    }
}
