//! A value that one task keeps current and others read.

use std::sync::Arc;

use parking_lot::RwLock;

pub struct Latest<T>(Arc<RwLock<Option<Arc<T>>>>);

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Latest<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Latest<T> {
    pub fn of(value: T) -> Self {
        Self(Arc::new(RwLock::new(Some(Arc::new(value)))))
    }

    /// `None` until it is first set.
    pub fn get(&self) -> Option<Arc<T>> {
        self.0.read().clone()
    }

    pub fn set(&self, value: T) {
        *self.0.write() = Some(Arc::new(value));
    }
}
