//! From the bytes of a review to the bytes of its answer.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use hyper::StatusCode;

use super::review::Review;
use super::reviewer::Reviewer;
use super::unanswered::Unanswered;
use super::{admit, slow_pool, validate};
use crate::workload::ownership::CONTROLLER_MANAGER;

/// Reviews up to this size are handled where they arrive.
pub const SMALL_REVIEW_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub enum ReviewKind {
    Mutate,
    Validate,
    /// To mutate, but at a path that the registration does not name.
    Unregistered,
}

pub struct Answer {
    /// The `outcome` label in metrics.
    pub outcome: &'static str,
    pub body: Vec<u8>,
}

/// It waits for no fact past the `deadline`.
pub async fn answer(
    reviewer: &Arc<Reviewer>,
    review_kind: ReviewKind,
    bytes: Vec<u8>,
    deadline: Instant,
) -> Result<Answer, Unanswered> {
    let is_large = bytes.len() > SMALL_REVIEW_BYTES;
    // Taken first, since they decide how much of the review is read.
    let policies = reviewer.current_policies().await;
    let has_details =
        policies.as_ref().is_some_and(|policies| policies.serving.kinds().reads.pod_details);
    let bytes = Bytes::from(bytes);
    let replica = reviewer.recent_pods.as_ref().and_then(|recent| recent.recognise(&bytes));
    let known = replica.as_ref().zip(policies.as_ref()).and_then(|(replica, policies)| {
        Some((replica.parsed_for(&policies.serving)?, replica.uid.to_owned()))
    });
    let (review, uid) = match known {
        Some(known) => known,
        None => {
            let mut review = parse(reviewer, bytes.clone(), has_details).await?;
            let uid = std::mem::take(&mut review.uid);
            // Whatever this cluster calls kube-controller-manager, the rest of the webhook knows its usual name.
            if reviewer.installation().is_some_and(|of| of.controllers.contains(&review.username)) {
                review.username = CONTROLLER_MANAGER[0].to_owned();
            }
            (Arc::new(review), uid)
        }
    };
    let response = match review_kind {
        ReviewKind::Mutate => {
            let replica = replica.filter(|replica| replica.uid == uid);
            admit::object(reviewer, policies, review, replica, is_large, deadline).await?
        }
        ReviewKind::Validate => validate::policy(reviewer, review).await?,
        ReviewKind::Unregistered => {
            let message = "only the API server may ask, at the path that the registration names";
            return Err(Unanswered(StatusCode::FORBIDDEN, message.into()));
        }
    };
    Ok(Answer { outcome: response.label(), body: response.encode(&uid) })
}

async fn parse(reviewer: &Reviewer, bytes: Bytes, has_details: bool) -> Result<Review, Unanswered> {
    let is_large = bytes.len() > SMALL_REVIEW_BYTES;
    let parse = move || Review::parse(&bytes, has_details);
    let review =
        if is_large { reviewer.slow_pool.run(slow_pool::LARGE, parse).await? } else { parse() };
    review.map_err(|cause| {
        Unanswered(StatusCode::BAD_REQUEST, format!("not an AdmissionReview: {cause}"))
    })
}
