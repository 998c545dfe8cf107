//! What `--help` shows beyond the doc comments: an example for each command, and the plugin flags that apply to it.

use clap::{Arg, Command, CommandFactory};

use super::args::Cli;
use super::plugin_args::HEADING;

const CLOSING: &str = "\
Examples:
  podloom survey
  podloom diff -p policy.yaml app.yaml
  podloom plan -p policy.yaml

With no command and a ResourceList on stdin, podloom is a KRM function.

Exit status: 0 done; 1 denied, a plugin failed, a watched rollout halted, or --check, --fail-on, plan or test found \
something; 2 bad usage, policy or input.";

/// `-h` shows only these plugin flags, and `--help` all that apply.
const USUAL: [&str; 4] = ["plugin_dir", "cache_dir", "plugin_memory", "plugin_timeout"];

/// What a command does with plugins or registries.
#[derive(Clone, Copy)]
enum Uses {
    Nothing,
    PluginFolders,
    Images,
    PluginRegistry,
    Plugins,
    Everything,
}

impl Uses {
    fn has_flag(self, id: &str) -> bool {
        let reaches_registry =
            matches!(id, "cache_dir" | "registry_ca" | "plain_http" | "registry_timeout");
        let is_for_images = matches!(id, "image_registry" | "image_mirror");
        match self {
            Self::Nothing => false,
            Self::PluginFolders => matches!(id, "plugin_dir" | "cache_dir" | "max_plugin_size"),
            Self::Images => reaches_registry || is_for_images,
            Self::PluginRegistry => {
                reaches_registry || matches!(id, "cosign_key" | "max_plugin_size")
            }
            Self::Plugins => !is_for_images,
            Self::Everything => true,
        }
    }
}

/// Each command, with the arguments of its example.
const COMMANDS: &[(&str, Uses, &str)] = &[
    ("mutate", Uses::Everything, "-p policy.yaml app.yaml"),
    ("diff", Uses::Everything, "-p policy.yaml manifests/ --exclude vendor"),
    ("explain", Uses::Everything, "-p policy.yaml app.yaml"),
    ("apply", Uses::Everything, "-p policy.yaml app.yaml --dry-run"),
    ("survey", Uses::Images, "-n shop --fail-on error"),
    ("plan", Uses::Everything, "-p policy.yaml --drain pool=old"),
    ("why", Uses::Everything, "deployment/web -n shop"),
    ("status", Uses::Nothing, "sandbox-agents --watch"),
    ("rollout", Uses::Nothing, "pause sandbox-agents"),
    ("rollout pause", Uses::Nothing, "sandbox-agents"),
    ("rollout resume", Uses::Nothing, "sandbox-agents"),
    ("rollout retry", Uses::Nothing, "sandbox-agents"),
    ("rollout approve", Uses::Nothing, "sandbox-agents"),
    ("test", Uses::Plugins, "policies/ --junit results.xml"),
    ("serve", Uses::Everything, "-p policy.yaml --listen 127.0.0.1:8080"),
    ("crd", Uses::Nothing, "| kubectl apply -f -"),
    ("schema", Uses::PluginFolders, "> podloom.schema.json"),
    ("completions", Uses::Nothing, "zsh > _podloom"),
    ("plugin", Uses::Nothing, "new my-rule --lang go"),
    ("plugin list", Uses::PluginFolders, "--plugin-dir plugins/"),
    ("plugin inspect", Uses::Plugins, "tolerations"),
    ("plugin new", Uses::Nothing, "my-rule --lang go"),
    ("plugin build", Uses::Plugins, "my-rule"),
    ("plugin test", Uses::Plugins, "my-rule --filter spot"),
    ("plugin upgrade", Uses::Nothing, "my-rule"),
    ("plugin push", Uses::PluginRegistry, "my-rule.wasm oci://registry.example.com/my-rule:1"),
    ("plugin pull", Uses::PluginRegistry, "oci://registry.example.com/my-rule:1"),
];

/// Every command accepts every plugin flag, so that one alias or one set of variables serves them all.
pub fn command() -> Command {
    let is_for_plugins = |flag: &Arg| flag.get_help_heading() == Some(HEADING);
    let top = Cli::command().after_help(CLOSING);
    let flags = top.get_arguments().filter(|flag| is_for_plugins(flag)).cloned();
    let flags: Vec<_> = flags
        .map(|flag| {
            let is_usual = USUAL.contains(&flag.get_id().as_str());
            flag.global(true).hide_short_help(!is_usual)
        })
        .collect();
    top.mut_args(|flag| if is_for_plugins(&flag) { flag.global(true).hide(true) } else { flag })
        .mut_subcommands(|command| with_help(command, "", &flags))
}

fn with_help(command: Command, above: &str, flags: &[Arg]) -> Command {
    let name = format!("{above}{}", command.get_name());
    let Some((_, uses, example)) = COMMANDS.iter().find(|(listed, ..)| *listed == name) else {
        return command;
    };
    command
        .after_help(format!("Example:\n  podloom {name} {example}"))
        .args(flags.iter().filter(|flag| uses.has_flag(flag.get_id().as_str())))
        .mut_subcommands(|inner| with_help(inner, &format!("{name} "), flags))
}

#[test]
fn every_command_has_an_example_that_parses() {
    let top = command();
    let all = top.get_subcommands().flat_map(|outer| outer.get_subcommands().chain([outer]));
    for one in all.filter(|one| !one.is_hide_set()) {
        let help =
            one.get_after_help().unwrap_or_else(|| panic!("{one} has no example")).to_string();
        let example = help.lines().last().unwrap().split(['|', '>']).next().unwrap();
        top.clone().try_get_matches_from(example.split_whitespace()).expect(example);
    }
}
