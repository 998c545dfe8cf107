//! The threads that serve reviews, one to a core. A connection stays on its thread.
//!
//! On a work-stealing runtime each request wakes a second thread, and the next one starts there with cold
//! caches. That costs more than the plugins do. Apart, these threads also never wait for a watch or the
//! controller.

use std::sync::Arc;

use tokio::runtime::{Builder, Handle};

use crate::plugin::sandbox::{MAX_BRIEF_THREADS, wipe_spent};
use crate::support::cores;
use crate::support::error::{Context, Result};

struct Thread {
    runtime: Handle,
    /// Each task holds a clone, so the reference count is the load.
    tasks: Arc<()>,
}

pub struct Threads(Vec<Thread>);

impl Threads {
    /// They run until the process ends, since the cluster client may keep a connection on one.
    pub fn start() -> Result<Self> {
        let start_one = |index: usize| -> std::io::Result<Thread> {
            let runtime =
                Builder::new_current_thread().on_thread_park(wipe_spent).enable_all().build()?;
            let thread = Thread { runtime: runtime.handle().clone(), tasks: Arc::default() };
            std::thread::Builder::new()
                .name(format!("podloom-http-{index}"))
                .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
            Ok(thread)
        };
        let count = cores::available().min(MAX_BRIEF_THREADS);
        let threads = (0..count).map(start_one).collect::<Result<_, _>>();
        threads.map(Self).cannot("start the server's threads")
    }

    /// Runs a task on the thread that has the fewest.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let idlest = self.0.iter().min_by_key(|thread| Arc::strong_count(&thread.tasks));
        let Thread { runtime, tasks } = idlest.expect("there is at least one core");
        let counted = tasks.clone();
        runtime.spawn(async move {
            task.await;
            drop(counted);
        });
    }
}
