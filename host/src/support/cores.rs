//! How many threads can run at once.

pub fn available() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
