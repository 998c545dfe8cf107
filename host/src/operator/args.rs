//! The flags of `podloom serve`.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use crate::cluster::ConnectionArgs;
use crate::support::time::duration;

#[derive(clap::Args)]
pub struct ServeArgs {
    /// Serve these policy files, and use no cluster. They are read again when they change
    #[arg(
        short,
        long = "policy",
        value_name = "POLICY",
        conflicts_with_all = ["kubeconfig", "kube_context", "webhook_url", "no_webhook"]
    )]
    pub policies: Vec<PathBuf>,
    /// With -p: Namespaces and classes to consult. May be repeated
    #[arg(long, value_name = "FILE", requires = "policies")]
    pub context: Vec<PathBuf>,
    /// Where the webhook, /healthz, /readyz and /metrics listen
    #[arg(long, env = "PODLOOM_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:8443")]
    pub listen: SocketAddr,
    /// Also serve /healthz, /readyz and /metrics here, without TLS
    #[arg(long, env = "PODLOOM_METRICS_LISTEN", value_name = "ADDRESS")]
    pub metrics_listen: Option<SocketAddr>,
    /// A PEM certificate chain, read again when it changes. Default: made at run time; with -p, no TLS
    #[arg(long, env = "PODLOOM_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, env = "PODLOOM_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// The CA to publish as the caBundle for --tls-cert. Leave it out where cert-manager injects that
    #[arg(long, env = "PODLOOM_TLS_CA", value_name = "FILE", requires = "tls_cert")]
    pub tls_ca: Option<PathBuf>,
    /// How long a certificate that podloom makes is valid. It is renewed after two thirds of that
    #[arg(
        long,
        env = "PODLOOM_CERT_LIFETIME",
        value_name = "TIME",
        default_value = "90d",
        value_parser = lifetime
    )]
    pub cert_lifetime: Duration,
    /// Outside a cluster: the https URL at which the API server reaches --listen
    #[arg(long, env = "PODLOOM_WEBHOOK_URL", value_name = "URL", value_parser = https_url)]
    pub webhook_url: Option<hyper::Uri>,
    /// Run only the controller, which then patches workloads itself
    #[arg(long, env = "PODLOOM_NO_WEBHOOK", conflicts_with = "webhook_url")]
    pub no_webhook: bool,
    /// The name of the Service, the Lease and the webhook configurations; the Secret is NAME-tls
    #[arg(long, env = "PODLOOM_NAME", default_value = "podloom")]
    pub name: String,
    /// podloom's own namespace. Default: the pod's, or else kube-system
    #[arg(short, long, env = "PODLOOM_NAMESPACE")]
    pub namespace: Option<String>,
    /// Leave a namespace alone, as podloom's own, kube-system and kube-node-lease are. May be repeated
    #[arg(long, env = "PODLOOM_EXCLUDE_NAMESPACE", value_name = "NAME", value_delimiter = ',')]
    pub exclude_namespace: Vec<String>,
    /// A username of kube-controller-manager's beside the usual ones. May be repeated
    #[arg(
        long,
        env = "PODLOOM_CONTROLLER_MANAGER_USER",
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub controller_manager_user: Vec<String>,
    /// How many workloads may be rolling out at once in the whole cluster, whatever the policies allow
    #[arg(long, env = "PODLOOM_MAX_IN_FLIGHT", value_name = "N", default_value = "10")]
    pub max_in_flight: NonZeroUsize,
    /// Keep a PolicyReport for each workload that a policy matches, up to this many
    #[arg(long, env = "PODLOOM_POLICY_REPORTS", value_name = "N", conflicts_with = "policies")]
    pub policy_reports: Option<usize>,
    /// How long to keep serving after SIGTERM, while the Service stops sending requests here
    #[arg(
        long,
        env = "PODLOOM_DRAIN_DELAY",
        value_name = "TIME",
        default_value = "0s",
        value_parser = duration
    )]
    pub drain_delay: Duration,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

impl ServeArgs {
    /// The webhook's URL, if it names another host than this one's loopback and only that is listened on.
    pub fn unreachable_url(&self) -> Option<&hyper::Uri> {
        let is_loopback = |host: &str| {
            host == "localhost"
                || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        };
        self.webhook_url
            .as_ref()
            .filter(|url| self.listen.ip().is_loopback() && !url.host().is_some_and(is_loopback))
    }
}

fn lifetime(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|lifetime| lifetime.as_secs() >= 30)
        .ok_or_else(|| "give at least 30s".to_owned())
}

fn https_url(text: &str) -> Result<hyper::Uri, String> {
    let url = text
        .parse::<hyper::Uri>()
        .ok()
        .filter(|url| url.scheme_str() == Some("https") && url.host().is_some());
    url.ok_or_else(|| "expected a URL such as https://127.0.0.1:8443".to_owned())
}
