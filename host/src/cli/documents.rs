//! Works through the documents of many sources in parallel.

use parking_lot::Mutex;
use rayon::prelude::*;

use super::console::Problems;
use super::progress;
use super::remarks::Remarks;
use crate::manifest::{Document, Piece, Source};
use crate::support::error::Result;

/// Larger pieces take turns, so that the memory of a run does not grow with its cores.
const LARGE_PIECE_BYTES: usize = 512 << 10;

/// What was made of each piece of each source.
pub type Results<T> = Vec<Vec<(Piece, T)>>;

/// An item that was cut from a List did not parse, perhaps because it uses another item's anchor. Its
/// source is then processed again with its Lists whole.
struct NeedsItsList;

/// Runs `work` on every document that `wanted` picks by its text or its List's kind, and gathers all problems.
pub fn process<T: Send>(
    sources: &[Source],
    wanted: impl Fn(&str) -> bool + Sync,
    work: impl Fn(&Document) -> Result<T, Problems> + Sync,
) -> Result<Results<T>, Problems> {
    consume(sources, wanted, |document| work(&document))
}

/// As [`process`], for work that frees the document early.
pub fn consume<T: Send>(
    sources: &[Source],
    wanted: impl Fn(&str) -> bool + Sync,
    work: impl Fn(Document) -> Result<T, Problems> + Sync,
) -> Result<Results<T>, Problems> {
    let large_piece = Mutex::new(());
    let pick = |source: &Source, mut pieces: Vec<Piece>| {
        pieces.retain(|piece| {
            wanted(&source.text[piece.range.clone()]) || piece.inherited_kind().is_some_and(&wanted)
        });
        pieces
    };
    let pieces = sources
        .iter()
        .map(|source| Ok(pick(source, source.fine_pieces()?)))
        .collect::<Result<Vec<_>>>()?;
    let bar = progress::documents(pieces.iter().map(Vec::len).sum());
    let run = |source: &Source, pieces: Vec<Piece>| -> Result<Vec<_>, NeedsItsList> {
        let one = |piece: Piece| {
            let _turn = (piece.range.len() > LARGE_PIECE_BYTES).then(|| large_piece.lock());
            let done = match Document::parse(source, &piece) {
                Err(_) if piece.is_list_item() => return Err(NeedsItsList),
                parsed => parsed.map_err(Problems::from).and_then(&work),
            };
            bar.inc(1);
            Ok(done.map(|done| (piece, done)))
        };
        pieces.into_par_iter().map(one).collect()
    };
    let run_whole = |source: &Source| {
        run(source, pick(source, source.pieces().unwrap_or_default())).unwrap_or_default()
    };
    let done = sources
        .par_iter()
        .zip(pieces)
        .map(|(source, pieces)| run(source, pieces).unwrap_or_else(|_| run_whole(source)));
    gather(done.collect())
}

pub fn process_all<T: Send>(
    sources: &[Source],
    work: impl Fn(&Document) -> Result<T, Problems> + Sync,
) -> Result<Results<T>, Problems> {
    process(sources, |_| true, work)
}

/// Every value, or else every problem.
fn gather<T>(by_source: Vec<Vec<Result<T, Problems>>>) -> Result<Vec<Vec<T>>, Problems> {
    let mut problems = Vec::new();
    let mut keep = |result| match result {
        Ok(value) => Some(value),
        Err(Problems(more)) => {
            problems.extend(more);
            None
        }
    };
    let values = by_source
        .into_iter()
        .map(|results| results.into_iter().filter_map(&mut keep).collect())
        .collect();
    if problems.is_empty() { Ok(values) } else { Err(Problems(problems)) }
}

/// Prints the remarks that came with the results, and returns the rest.
pub fn print_remarks<T>(results: Results<(T, Remarks)>) -> Results<T> {
    let mut remarks = Remarks::default();
    let mut split = |(piece, (value, more))| {
        remarks.append(more);
        (piece, value)
    };
    let results =
        results.into_iter().map(|source| source.into_iter().map(&mut split).collect()).collect();
    remarks.print();
    results
}
