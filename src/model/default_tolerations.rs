//! The tolerations that the `DefaultTolerationSeconds` admission plugin gives a pod.

use std::borrow::Cow;

use super::{Effect, NOT_READY, Toleration, UNREACHABLE, tolerations::addresses};

/// What the API server's plugin writes unless its flags say otherwise.
pub const STOCK_SECONDS: i64 = 300;

/// How long pods that say nothing on the matter stay on a failed node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Defaults {
    pub not_ready_seconds: i64,
    pub unreachable_seconds: i64,
    /// Also give these values to tolerations that are exactly the stock plugin's.
    pub override_stock: bool,
}

impl Defaults {
    /// Those of an API server whose flags are left alone.
    pub const STOCK: Self = Self {
        not_ready_seconds: STOCK_SECONDS,
        unreachable_seconds: STOCK_SECONDS,
        override_stock: false,
    };

    /// The tolerations that a pod is treated as having, in the order that the plugin leaves them.
    pub fn apply<'a>(&self, written: &'a [Toleration]) -> Cow<'a, [Toleration]> {
        let mut list = Cow::Borrowed(written);
        for (key, seconds) in
            [(NOT_READY, self.not_ready_seconds), (UNREACHABLE, self.unreachable_seconds)]
        {
            // Like the plugin, this ignores operator and value: a toleration that addresses the
            // taint and fails to match it still suppresses the default.
            if !written.iter().any(|each| addresses(each, key, Effect::NoExecute)) {
                list.to_mut().push(default_for(key, seconds));
            } else if self.override_stock {
                let stock = default_for(key, STOCK_SECONDS);
                for each in list.to_mut().iter_mut().filter(|each| **each == stock) {
                    each.seconds = Some(seconds);
                }
            }
        }
        list
    }
}

fn default_for(key: &str, seconds: i64) -> Toleration {
    Toleration::of_key(key, Effect::NoExecute, Some(seconds))
}

#[cfg(test)]
mod tests;
