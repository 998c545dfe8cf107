//! The tick that deadlines are counted in. A call counts only the ticks that find it running, so a busy,
//! throttled or suspended host does not blame its plugins.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

pub const TICK: Duration = Duration::from_millis(2);

#[derive(Default)]
struct Activity {
    running: AtomicUsize,
    used_lately: AtomicBool,
    asleep: AtomicBool,
}

pub struct Clock {
    activity: Arc<Activity>,
    thread: Thread,
}

/// Keeps the clock ticking.
pub struct Running<'a>(&'a Activity);

impl Clock {
    pub fn start(engine: &Engine) -> std::io::Result<Self> {
        let (activity, engine) = (Arc::new(Activity::default()), engine.weak());
        let shared = activity.clone();
        let ticker = move || {
            for tick in 1u64.. {
                thread::sleep(TICK);
                let Some(()) = engine.upgrade().map(|engine| engine.increment_epoch()) else {
                    return;
                };
                // An idle operator should not wake 500 times a second.
                if tick % 64 == 0 && !shared.used_lately.swap(false, SeqCst) {
                    shared.asleep.store(true, SeqCst);
                    if shared.running.load(SeqCst) == 0 {
                        thread::park();
                    }
                    shared.asleep.store(false, SeqCst);
                }
            }
        };
        let handle = thread::Builder::new()
            .name("podloom-clock".into())
            .stack_size(128 << 10)
            .spawn(ticker)?;
        Ok(Self { activity, thread: handle.thread().clone() })
    }

    pub fn run(&self) -> Running<'_> {
        self.activity.running.fetch_add(1, SeqCst);
        self.activity.used_lately.store(true, SeqCst);
        if self.activity.asleep.load(SeqCst) {
            self.thread.unpark();
        }
        Running(&self.activity)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}
