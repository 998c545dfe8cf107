//! Fetches the images' platforms that a command's evaluations ask for.

use futures::future::join_all;

use super::console;
use crate::model::pod::facts::{ImagePlatforms, UnreadImage};
use crate::plugin::Catalog;
use crate::plugin::oci::{ImageClient, Registry};
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::facts::{FactName, FactValue};
use crate::support::text::count;
use crate::workload::fact_ledger::UnknownImage;

/// On a thread of its own, since the caller may or may not be inside a runtime.
fn fetch(settings: &Registry, images: &[String]) -> Vec<ImagePlatforms> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
        let client = ImageClient::new(settings.clone());
        let answers = runtime.block_on(join_all(images.iter().map(|one| client.platforms(one))));
        // A credential helper may still hang.
        runtime.shutdown_background();
        Some(answers)
    };
    let answers = std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, run).ok()?.join().ok()?
    });
    let failure = || UnreadImage::Unavailable("the registry client did not start".to_owned());
    answers.unwrap_or_else(|| vec![Err(failure()); images.len()])
}

/// Does `work` with the snapshot, or with copies of it, until it has every image that it asks about. Each result but
/// the last is thrown away, so it must print nothing. Work that asks about no image is done once.
pub fn with_images<T>(
    catalog: &Catalog,
    snapshot: &ClusterSnapshot,
    mut work: impl FnMut() -> T,
) -> T {
    let images = catalog.registry.images.clone().or_any();
    let (settings, sheet) = (Registry { images, ..catalog.registry.clone() }, &snapshot.on_demand);
    if settings.images.lists_some() {
        sheet.ask_registries(None);
    }
    let mut unknown = Vec::new();
    let result = loop {
        let result = work();
        let image = |name| if let FactName::Image(image) = name { Some(image) } else { None };
        let missing: Vec<_> = sheet.take_missing().into_iter().filter_map(image).collect();
        if missing.is_empty() {
            break result;
        }
        drop(result);
        for (answer, image) in fetch(&settings, &missing).into_iter().zip(missing) {
            let failure = answer.clone().err().filter(|why| *why != UnreadImage::NotAsked);
            unknown.extend(failure.map(|why| UnknownImage { image: image.clone(), why }));
            sheet.store.insert(FactName::Image(image), FactValue::Platforms(answer));
        }
    };
    match &unknown[..] {
        [] => {}
        [only] => console::warnings(&[only.to_string()]),
        [first, rest @ ..] => {
            console::warnings(&[format!("{first}; nor can {}", count(rest.len(), "other image"))])
        }
    }
    result
}
