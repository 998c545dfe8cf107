//! The command line. Doc comments here are the `--help` text.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};

use super::plugin_args::PluginArgs;
use crate::cluster::ConnectionArgs;
use crate::engine::inquiry::survey::Severity;
use crate::manifest::Format;
use crate::model::names;
use crate::operator::{ALWAYS_EXCLUDED, ServeArgs};
use crate::plugin::authoring::{Language, PluginWorld};
use crate::snapshot::node_change::{LabelEdit, TaintEdit};
use crate::snapshot::selector::Selector;
use crate::support::time;

/// Decides where Kubernetes pods run, with sandboxed WebAssembly mutators
#[derive(Parser)]
#[command(name = "podloom", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Log what happens; twice for the libraries' logs too
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,
    /// Also append diagnostics to this file, for callers that discard stderr
    #[arg(long, global = true, env = "PODLOOM_LOG_FILE", value_name = "FILE")]
    pub log_file: Option<PathBuf>,
    #[command(flatten)]
    pub plugins: PluginArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run policies over manifests and print the result
    Mutate(MutateArgs),
    /// Show what policies would change, as a unified diff
    Diff(Input),
    /// Show why each field gets its value
    Explain {
        #[command(flatten)]
        input: Input,
        #[arg(short, long, value_enum, default_value = "text")]
        output: Report,
        /// Also explain the workloads that are refused, up to the refusal; the exit status is still 1
        #[arg(long)]
        keep_going: bool,
    },
    /// Mutate manifests and send them to a cluster by server-side apply
    Apply(ApplyArgs),
    /// Find what is wrong with placement in a cluster, with no policy and no operator
    Survey(SurveyArgs),
    /// Show what a policy, a drain or the loss of nodes would restart, strand or block, changing nothing
    Plan(PlanArgs),
    /// Show where a live object's scheduling fields came from, and why its pods are Pending
    Why(WhyArgs),
    /// Show the installed policies, their rollouts, and the workloads that are out of line
    Status(StatusArgs),
    /// Pause, resume or approve a policy's rollout
    #[command(subcommand)]
    Rollout(RolloutCommand),
    /// Run policies' own test cases
    Test(TestArgs),
    /// Run the admission webhook and the controller
    Serve(Box<ServeArgs>),
    /// Print the CustomResourceDefinitions
    Crd,
    /// Print a JSON Schema of policies and their plugins' settings, for editors
    Schema,
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
    /// Find, write, test and publish plugins
    #[command(subcommand)]
    Plugin(PluginCommand),
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Report {
    #[value(alias = "table")]
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PlanFormat {
    #[value(alias = "table")]
    Text,
    Json,
    Markdown,
    Html,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum SurveyFormat {
    #[value(alias = "table")]
    Text,
    Json,
    Markdown,
    Html,
    Sarif,
    /// Policies in Audit mode, for the findings that bundled plugins can mend
    Policy,
}

#[derive(Args, Default)]
pub struct Input {
    /// A policy file, or a folder of them. May be repeated
    #[arg(short, long = "policy", value_name = "POLICY")]
    pub policies: Vec<PathBuf>,
    /// Manifest files, folders, or - for stdin, which is the default
    #[arg(value_name = "FILE|DIR|-")]
    pub files: Vec<PathBuf>,
    /// Leave out the files and folders with this name or path, which may have `*` in it. May be repeated
    #[arg(long, value_name = "PATTERN")]
    pub exclude: Vec<String>,
    /// The namespace of objects that name none
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// Fail, instead of assuming `default`, when a policy matches by a namespace that is not given
    #[arg(long)]
    pub require_namespace: bool,
    /// Namespaces, classes and other objects to consult but not print. May be repeated
    #[arg(long, value_name = "FILE")]
    pub context: Vec<PathBuf>,
}

#[derive(Args, Default)]
pub struct MutateArgs {
    #[command(flatten)]
    pub input: Input,
    /// Rewrite the files instead of printing them
    #[arg(short, long, conflicts_with_all = ["check", "output"])]
    pub in_place: bool,
    /// Change nothing, and exit 1 if anything would change
    #[arg(long)]
    pub check: bool,
    /// Convert to this format. Default: the input's own
    #[arg(short, long, value_enum)]
    pub output: Option<Format>,
}

#[derive(Args)]
pub struct ApplyArgs {
    #[command(flatten)]
    pub input: Input,
    /// Have the API server check everything and store nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Take over fields that another field manager owns
    #[arg(long)]
    pub force_conflicts: bool,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

/// Where `plan` and `survey` get their objects.
#[derive(Args)]
pub struct ClusterSource {
    /// Report on only this namespace, and make do with its rights
    #[arg(short, long, value_parser = namespace_name)]
    pub namespace: Option<String>,
    /// Objects that stand for the cluster. With --live, objects to add to it, such as pools at zero nodes
    #[arg(long, value_name = "FILE")]
    pub context: Vec<PathBuf>,
    /// Read the cluster as well as --context. Implied by --kubeconfig, and when --context has no workload
    #[arg(long)]
    pub live: bool,
    /// The node label that names a node's pool, for the loads. Default: the usual ones of the cloud providers
    #[arg(long, value_name = "KEY")]
    pub pool_label: Option<String>,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

fn namespace_name(text: &str) -> Result<String, String> {
    names::dns_subdomain(text).map(|()| text.to_owned())
}

#[derive(Args)]
pub struct SurveyArgs {
    /// Exit 1 if there is a finding of this severity, or a worse one
    #[arg(long, value_enum, value_name = "SEVERITY")]
    pub fail_on: Option<Severity>,
    /// Report nothing of this namespace. May be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub exclude_namespace: Vec<String>,
    #[arg(short, long, value_enum, default_value = "text")]
    pub output: SurveyFormat,
    #[command(flatten)]
    pub source: ClusterSource,
}

#[derive(Args)]
#[command(group = ArgGroup::new("what_if").args(["drain", "lose", "nodes"]))]
#[command(group = ArgGroup::new("node_edits").args(["taint", "label"]).multiple(true))]
pub struct PlanArgs {
    /// A policy file, or a folder of them. It replaces an installed policy of the same name. Default: the installed policies
    #[arg(short, long = "policy", value_name = "POLICY")]
    pub policies: Vec<PathBuf>,
    /// Plan the deletion of an installed policy, which takes its edits back. May be repeated
    #[arg(long, value_name = "NAME")]
    pub undo: Vec<String>,
    /// Drain the nodes that this label selector picks, for good. With -p, the policy is rolled out first
    #[arg(long, value_name = "SELECTOR")]
    pub drain: Option<Selector>,
    /// Lose the nodes that this label selector picks, without warning
    #[arg(long, value_name = "SELECTOR")]
    pub lose: Option<Selector>,
    /// Change the nodes that this label selector picks, with --taint and --label
    #[arg(long, value_name = "SELECTOR", requires = "node_edits")]
    pub nodes: Option<Selector>,
    /// A taint as KEY[=VALUE]:EFFECT, with a trailing - to remove it. May be repeated
    #[arg(long, requires = "nodes", conflicts_with_all = ["drain", "lose"])]
    pub taint: Vec<TaintEdit>,
    /// A label as KEY=VALUE, or KEY- to remove it. May be repeated
    #[arg(long, requires = "nodes", conflicts_with_all = ["drain", "lose"])]
    pub label: Vec<LabelEdit>,
    /// Keep the policies out of a namespace, besides those that the operator leaves out. May be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', default_values = ALWAYS_EXCLUDED)]
    pub exclude_namespace: Vec<String>,
    #[arg(short, long, value_enum, default_value = "text")]
    pub output: PlanFormat,
    #[command(flatten)]
    pub source: ClusterSource,
}

#[derive(Args)]
pub struct WhyArgs {
    /// A Pod, a workload or a Node, such as deployment/web
    #[arg(value_name = "KIND/NAME")]
    pub object: String,
    /// The name, where it is not given after a slash
    #[arg(hide = true)]
    pub name: Option<String>,
    /// Default: that of the kubeconfig's context
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// Saved objects to read in place of a cluster. May be repeated
    #[arg(long, value_name = "FILE", conflicts_with_all = ["kubeconfig", "kube_context"])]
    pub context: Vec<PathBuf>,
    #[arg(short, long, value_enum, default_value = "text")]
    pub output: Report,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

#[derive(Args)]
pub struct StatusArgs {
    /// Default: all policies
    pub policy: Option<String>,
    /// Follow the rollouts to their end, and exit 1 if one halts
    #[arg(short, long, conflicts_with = "output")]
    pub watch: bool,
    /// With --watch, exit 1 after this long, such as 30m
    #[arg(long, value_name = "TIME", requires = "watch", value_parser = time::duration)]
    pub timeout: Option<Duration>,
    #[arg(short, long, value_enum, default_value = "text")]
    pub output: Report,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

#[derive(Subcommand)]
pub enum RolloutCommand {
    /// Start no further workload
    Pause(RolloutArgs),
    /// Go on after a pause
    Resume(RolloutArgs),
    /// End a halt, and try the same edits again
    Retry(RolloutArgs),
    /// Let the policy's present revision go on past its canary
    Approve {
        #[command(flatten)]
        args: RolloutArgs,
        /// Approve only if this is still the policy's revision
        #[arg(long)]
        revision: Option<String>,
    },
}

#[derive(Args)]
pub struct RolloutArgs {
    /// The name of a SchedulingPolicy
    pub policy: String,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

#[derive(Args)]
pub struct TestArgs {
    /// Test files, policies that have one beside them, or folders to search for NAME.test.yaml
    #[arg(value_name = "FILE|DIR", default_value = ".")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub run: CaseArgs,
}

#[derive(clap::Args, Default)]
pub struct CaseArgs {
    /// Run only the cases whose names contain this text
    #[arg(long, value_name = "TEXT")]
    pub filter: Option<String>,
    /// Write the actual results into the test files
    #[arg(long)]
    pub update: bool,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum PluginCommand {
    /// List the bundled plugins and those in the plugin folders
    List {
        #[arg(short, long, value_enum, default_value = "text")]
        output: Report,
    },
    /// Show a plugin's grants and settings
    Inspect {
        /// A name, a .wasm or .wasm.gz file, or oci://…
        plugin: String,
        #[arg(short, long, value_enum, default_value = "text")]
        output: Report,
    },
    /// Make a plugin project in a new folder
    New {
        name: String,
        #[arg(long, value_enum, default_value = "rust")]
        lang: Language,
        /// What the plugin edits
        #[arg(long, value_enum, default_value = "pod")]
        world: PluginWorld,
    },
    /// Build the project in a folder into NAME.wasm
    Build {
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Build a project, and run its cases against the component in the sandbox
    Test {
        /// The cases file, or the project's folder
        #[arg(default_value = ".")]
        cases: PathBuf,
        /// The plugin to test. Nothing is built then
        #[arg(long)]
        plugin: Option<String>,
        #[command(flatten)]
        run: CaseArgs,
    },
    /// Run cases against a plugin that answers on stdin and stdout, as the Go SDK's does under `go test`
    #[command(hide = true)]
    TestNative {
        cases: PathBuf,
        #[arg(long, value_enum)]
        world: PluginWorld,
    },
    /// Bring a project's copy of the SDK up to date, or add it if it is missing
    Upgrade {
        #[arg(default_value = ".")]
        folder: PathBuf,
        /// What the plugin edits. Default: as before, or pods for a copy that is missing
        #[arg(long, value_enum)]
        world: Option<PluginWorld>,
    },
    /// Upload a plugin to an OCI registry, and print its reference by digest
    Push { file: PathBuf, reference: String },
    /// Download a plugin from an OCI registry, and print its reference by digest
    Pull {
        reference: String,
        /// Where to write it. Default: NAME.wasm, after the repository
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}
