//! The admission webhook. A request goes from `server` through `routes` to [`answer`], which has
//! `admit` edit an object or `validate` check a policy.

mod admit;
mod endpoints;
mod projection;
mod response;
mod review;
mod route;
mod server;
mod slow_pool;
mod threads;
mod validate;

use std::sync::Arc;

use hyper::StatusCode;

pub use admit::nudge_manager;
pub use server::{Role, serve};
pub use slow_pool::SlowPool;
pub use threads::Threads;

use super::state::Shared;
use review::Review;

/// Reviews up to this size are handled where they arrive.
const SMALL_REVIEW_BYTES: usize = 64 << 10;

/// Why a review gets no verdict. The API server then applies the webhook's failurePolicy.
#[derive(Debug)]
pub struct Unanswered(StatusCode, String);

impl Unanswered {
    fn unavailable(message: impl Into<String>) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, message.into())
    }
}

#[derive(Clone, Copy)]
pub enum ReviewKind {
    Mutate,
    Validate,
}

pub struct Answer {
    /// The `outcome` label in metrics.
    pub outcome: &'static str,
    pub body: Vec<u8>,
}

pub async fn answer(
    shared: &Arc<Shared>,
    review_kind: ReviewKind,
    bytes: Vec<u8>,
) -> Result<Answer, Unanswered> {
    let is_large = bytes.len() > SMALL_REVIEW_BYTES;
    let review = match is_large {
        false => Review::parse(&bytes),
        true => shared.slow_pool.run(slow_pool::LARGE, move || Review::parse(&bytes)).await?,
    };
    let mut review = review.map_err(|cause| {
        Unanswered(StatusCode::BAD_REQUEST, format!("not an AdmissionReview: {cause}"))
    })?;
    let uid = std::mem::take(&mut review.uid);
    let response = match review_kind {
        ReviewKind::Mutate => admit::object(shared, review, is_large).await?,
        ReviewKind::Validate => validate::policy(shared, review).await?,
    };
    Ok(Answer { outcome: response.label(), body: response.encode(&uid) })
}
