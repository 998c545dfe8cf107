//! Keeps the webhook's certificate current and trusted.
//!
//! Replicas share one self-signed certificate through a Secret. A renewal goes in three steps, so that no
//! handshake fails: the new certificate joins the old in the caBundle, replicas present it once the API
//! server has had time to see that, and the old one leaves the bundle after an overlap.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::args::ServeArgs;
use super::installation::Installation;
use super::metrics::Metrics;
use super::registration::{Registrar, trust};
use super::tls::{self, ServerCertificate};
use crate::cluster::resources;
use crate::support::error::{Context, Result};
use crate::support::time::age;

const POLL: Duration = Duration::from_secs(2);
/// How long the API server is given to see a changed caBundle.
const SETTLE: Duration = Duration::from_secs(1);
const LONGEST_OVERLAP: Duration = Duration::from_secs(600);
const ISSUED: &str = "podloom.dev/issued";
const EXPIRES: &str = "podloom.dev/expires";
const NAMES: &str = "podloom.dev/names";

struct Issued {
    certificate: String,
    key: String,
    age: Duration,
    expires: Timestamp,
}

pub struct CertificateKeeper {
    pub args: Arc<ServeArgs>,
    pub certificate: Arc<ServerCertificate>,
    pub metrics: Arc<Metrics>,
    /// Set once the API server trusts the certificate.
    pub is_trusted: Arc<AtomicBool>,
}

impl CertificateKeeper {
    /// `registrar` is absent where there is no registration to keep.
    pub async fn maintain(self, registrar: Option<Arc<Registrar>>) {
        let mut published = None;
        let mut last_problem = None;
        loop {
            let problem = self.step(registrar.as_deref(), &mut published).await.err();
            if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::warn!(
                    cause = %problem,
                    "cannot bring the certificate up to date; trying again"
                );
            }
            last_problem = problem;
            let starting = !self.is_trusted.load(SeqCst) && last_problem.is_none();
            tokio::time::sleep(if starting { SETTLE / 4 } else { POLL }).await;
        }
    }

    /// `published` is the newest certificate, and since when it is known to be in the caBundle.
    async fn step(
        &self,
        registrar: Option<&Registrar>,
        published: &mut Option<(String, Instant)>,
    ) -> Result<()> {
        let Self { args, certificate: presented, .. } = self;
        let Some(registrar) = registrar else {
            return presented.load_files(args);
        };
        if let Some(certificate) = &args.tls_cert {
            let authority = args.tls_ca.as_ref().or(args.webhook_url.as_ref().map(|_| certificate));
            if let Some(authority) = authority {
                let bundle = String::from_utf8_lossy(&tls::read_pem(authority)?).into_owned();
                let since = since(published, &bundle);
                trust::publish(args, registrar, &bundle, since.elapsed() < LONGEST_OVERLAP).await?;
                if since.elapsed() < SETTLE {
                    return Ok(());
                }
            }
            if authority.is_none() {
                registrar.keep_reachable().await?;
            }
            self.is_trusted.store(true, SeqCst);
            return presented.load_files(args);
        }
        let issued = current(args, &registrar.installation).await?;
        let overlap = LONGEST_OVERLAP.min(args.cert_lifetime / 3);
        trust::publish(args, registrar, &issued.certificate, issued.age < overlap).await?;
        let settled = since(published, &issued.certificate).elapsed() >= SETTLE;
        if settled || !presented.is_set() {
            presented.present(tls::pair(issued.certificate.as_bytes(), issued.key.as_bytes())?);
            self.metrics.certificate_expiry.set(issued.expires.as_second());
            self.is_trusted.fetch_or(settled || issued.age > overlap, SeqCst);
        }
        Ok(())
    }
}

fn since(published: &mut Option<(String, Instant)>, certificate: &str) -> Instant {
    published.take_if(|(earlier, _)| earlier != certificate);
    published.get_or_insert_with(|| (certificate.to_owned(), Instant::now())).1
}

fn names(args: &ServeArgs, installation: &Installation) -> Vec<String> {
    let host = args.webhook_url.as_ref().and_then(|url| url.host());
    let service = format!("{}.{}.svc", args.name, installation.namespace);
    [service].into_iter().chain(host.map(|host| host.trim_matches(['[', ']']).to_owned())).collect()
}

/// What the Secret holds, unless that is broken, made for other names, or due for renewal.
fn usable(secret: &Value, names: &[String], lifetime: Duration) -> Option<Issued> {
    let note = |key: &str| secret["metadata"]["annotations"][key].as_str();
    let data = |key: &str| {
        String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok()
    };
    let issued: Timestamp = note(ISSUED)?.parse().ok()?;
    let expires: Timestamp = note(EXPIRES)?.parse().ok()?;
    let stored = Issued {
        certificate: data("tls.crt")?,
        key: data("tls.key")?,
        age: age(note(ISSUED)?, Timestamp::now()),
        expires,
    };
    let lifetime = lifetime.min(expires.duration_since(issued).try_into().ok()?);
    let covered = names
        .iter()
        .all(|name| note(NAMES).is_some_and(|all| all.split(',').any(|listed| listed == name)));
    let sound = tls::pair(stored.certificate.as_bytes(), stored.key.as_bytes()).is_ok();
    (covered && sound && stored.age < lifetime * 2 / 3).then_some(stored)
}

async fn current(args: &ServeArgs, installation: &Installation) -> Result<Issued> {
    let resource = resources::secrets();
    let name = format!("{}-tls", args.name);
    let lifetime = args.cert_lifetime;
    let names = names(args, installation);
    loop {
        let secret =
            installation.cluster.get(&resource, Some(&installation.namespace), &name).await;
        let secret =
            secret.map_err(|error| error.explain(format_args!("read the Secret {name}")))?;
        if let Some(issued) = secret.as_ref().and_then(|secret| usable(secret, &names, lifetime)) {
            return Ok(issued);
        }
        let mut fresh = issue(&names, lifetime)?;
        let written = match &secret {
            Some(secret) => installation.cluster.amend(&resource, secret, fresh).await,
            None => {
                fresh["metadata"]["name"] = name.clone().into();
                fresh["metadata"]["namespace"] = installation.namespace.clone().into();
                installation.cluster.create(&resource, fresh, false).await
            }
        };
        match written {
            // On a conflict another replica was first, and its certificate is the one to use.
            Err(error) if error.code != 409 => {
                return Err(error.explain(format_args!("write the Secret {name}")));
            }
            Err(_) => {}
            Ok(_) => tracing::info!(secret = name, "made a certificate"),
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// The parts of a Secret that hold a new certificate.
fn issue(names: &[String], lifetime: Duration) -> Result<Value> {
    let now = SystemTime::now();
    let key = rcgen::KeyPair::generate().cannot("make a key")?;
    let mut params = rcgen::CertificateParams::new(names).cannot("make a certificate")?;
    // Backdated, in case the API server's clock is behind.
    params.not_before = (now - Duration::from_secs(3600)).into();
    params.not_after = (now + lifetime).into();
    params
        .distinguished_name
        .push(rcgen::DnType::CommonName, format!("podloom {}", Timestamp::now()));
    params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
    let certificate = params.self_signed(&key).cannot("sign the certificate")?;
    let expires = Timestamp::try_from(now + lifetime).cannot("tell the time")?;
    Ok(json!({
        "metadata": {"annotations": {
            ISSUED: Timestamp::now().to_string(),
            EXPIRES: expires.to_string(),
            NAMES: names.join(","),
        }},
        "data": {
            "tls.crt": BASE64_STANDARD.encode(certificate.pem()),
            "tls.key": BASE64_STANDARD.encode(key.serialize_pem()),
        },
    }))
}
