//! Reuses the answer to one Pod for its replicas. They come in bursts, in which the API server's reviews
//! differ only in their `uid` and in the random name of the token volume.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock, Weak};

use memchr::memmem::Finder;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;

use super::response::AdmissionResponse;
use super::review::Review;
use crate::engine::rollout::{Gates, PodWorkload};
use crate::model::edit::Path;
use crate::model::pod::details::TOKEN_VOLUME;
use crate::policy::PolicySet;
use crate::snapshot::ClusterSnapshot;
use crate::workload::EvalContext;

/// How the API server starts every review.
const OPENING: &[u8] =
    br#"{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":""#;
const UID_BYTES: usize = 36;
/// What follows the token volume's name where it is declared, and where it is mounted. No label can look like either.
const AFTER_TOKEN_NAME: [&[u8]; 2] = [br#"","projected":{"#, br#"","readOnly":true,"mountPath":"#];
const SLOTS: usize = 32;
/// A larger review, or answer, is not kept.
const MAX_BYTES: usize = 32 << 10;

/// All that the answer to a Pod depends on, beside its review.
pub struct PodCircumstances {
    pub policies: Weak<PolicySet>,
    pub snapshot: Weak<ClusterSnapshot>,
    pub context: EvalContext,
    pub inherits: bool,
    pub gates: Weak<Gates>,
    pub workload: Option<PodWorkload>,
    pub sized: Vec<Path>,
}

struct AnsweredPod {
    /// The review's text after its `uid`, without the random part of the token volume's name.
    text: Vec<u8>,
    review: Arc<Review>,
    circumstances: PodCircumstances,
    response: AdmissionResponse,
    calls: Vec<Counter>,
}

#[derive(Default)]
struct ReplicaSlot {
    /// The hash of the last text. Only one that comes twice is kept, so that other reviews push none out.
    last_seen: u64,
    answered: Option<Arc<AnsweredPod>>,
}

#[derive(Default)]
pub struct RecentPods {
    slots: [Mutex<ReplicaSlot>; SLOTS],
    hasher: foldhash::quality::RandomState,
}

/// A review whose text has come before.
pub struct RepeatedReview<'a> {
    pub uid: &'a str,
    text: Vec<u8>,
    slot: &'a Mutex<ReplicaSlot>,
    earlier: Option<Arc<AnsweredPod>>,
}

impl PodCircumstances {
    fn equals(&self, other: &Self) -> bool {
        // The cluster's facts are a part of the snapshot.
        let EvalContext { namespace, owners, owner_metadata, cluster: _, facts: _ } = &self.context;
        self.policies.ptr_eq(&other.policies)
            && self.snapshot.ptr_eq(&other.snapshot)
            && self.gates.ptr_eq(&other.gates)
            && self.workload == other.workload
            && (self.inherits, &self.sized) == (other.inherits, &other.sized)
            && *namespace == other.context.namespace
            && *owners == other.context.owners
            && *owner_metadata == other.context.owner_metadata
    }
}

/// Nothing in podloom reads that volume, so its name cannot change an answer.
fn without_token_suffix(mut text: &[u8]) -> Vec<u8> {
    static NAME: LazyLock<Finder> =
        LazyLock::new(|| Finder::new(&format!(r#"{{"name":"{TOKEN_VOLUME}"#)).into_owned());
    let mut kept = Vec::with_capacity(text.len());
    while let Some(start) = NAME.find(text) {
        let (before, suffix) = text.split_at(start + NAME.needle().len());
        kept.extend_from_slice(before);
        let after =
            &suffix[suffix.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count()..];
        let is_token = AFTER_TOKEN_NAME.iter().any(|next| after.starts_with(next));
        text = if is_token { after } else { suffix };
    }
    kept.extend_from_slice(text);
    kept
}

impl RecentPods {
    pub fn recognise<'a>(&'a self, review: &'a [u8]) -> Option<RepeatedReview<'a>> {
        let (uid, text) = review.strip_prefix(OPENING)?.split_at_checked(UID_BYTES)?;
        let is_uuid = uid.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-');
        if !is_uuid || text.len() > MAX_BYTES {
            return None;
        }
        let text = without_token_suffix(text);
        let hash = self.hasher.hash_one(&text);
        let slot = &self.slots[hash as usize % SLOTS];
        let mut locked = slot.lock();
        let earlier = locked.answered.as_ref().filter(|answered| answered.text == text).cloned();
        let is_repeat = std::mem::replace(&mut locked.last_seen, hash) == hash || earlier.is_some();
        is_repeat.then_some(RepeatedReview {
            uid: std::str::from_utf8(uid).ok()?,
            text,
            slot,
            earlier,
        })
    }
}

impl RepeatedReview<'_> {
    /// The policies decide how much of a review is read.
    pub fn parsed_for(&self, policies: &Arc<PolicySet>) -> Option<Arc<Review>> {
        let earlier = self.earlier.as_ref()?;
        std::ptr::eq(earlier.circumstances.policies.as_ptr(), Arc::as_ptr(policies))
            .then(|| earlier.review.clone())
    }

    /// The calls that the earlier answer took are counted again.
    pub fn reuse(&self, circumstances: &PodCircumstances) -> Option<AdmissionResponse> {
        let earlier = self.earlier.as_ref().filter(|of| of.circumstances.equals(circumstances))?;
        earlier.calls.iter().for_each(|counter| _ = counter.inc());
        Some(earlier.response.clone())
    }

    pub fn keep(
        self,
        review: Arc<Review>,
        circumstances: PodCircumstances,
        response: &AdmissionResponse,
        calls: Vec<Counter>,
    ) {
        if response.encode(self.uid).len() <= MAX_BYTES {
            let (text, response) = (self.text, response.clone());
            let answered = AnsweredPod { text, review, circumstances, response, calls };
            self.slot.lock().answered = Some(Arc::new(answered));
        }
    }
}
