//! The flags that set up the sandbox and the plugin catalogue. Every command takes them.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::progress;
use crate::model::journal::Caps;
use crate::model::quantity::Quantity;
use crate::plugin::Catalog;
use crate::plugin::oci::{ImageSources, Mirror, PublicKey, Registry, host_pattern};
use crate::plugin::sandbox::{Limits, Sandbox};
use crate::support::disk;
use crate::support::error::{Context, Problem, Result};
use crate::support::time::duration;

pub const HEADING: &str = "Plugins";

#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub struct PluginArgs {
    /// A folder of NAME.wasm or NAME.wasm.gz plugins. May be repeated
    #[arg(long, env = "PODLOOM_PLUGIN_DIR", value_name = "DIR")]
    plugin_dir: Vec<PathBuf>,
    /// Where compiled and pulled plugins are kept. Default: ~/.cache/podloom
    #[arg(long, env = "PODLOOM_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    /// The memory that one call may use
    #[arg(long, env = "PODLOOM_PLUGIN_MEMORY", value_name = "SIZE")]
    #[arg(default_value = "64Mi", value_parser = memory)]
    plugin_memory: usize,
    /// The time that one call may take
    #[arg(long, env = "PODLOOM_PLUGIN_TIMEOUT", value_name = "TIME")]
    #[arg(default_value = "250ms", value_parser = duration)]
    plugin_timeout: Duration,
    /// The edits that one call may make
    #[arg(long, env = "PODLOOM_MAX_EDITS", value_name = "N")]
    #[arg(default_value_t = Caps::default().edits)]
    max_edits: usize,
    /// The notes and warnings that one call may give
    #[arg(long, env = "PODLOOM_MAX_NOTES", value_name = "N")]
    #[arg(default_value_t = Caps::default().notes)]
    max_notes: usize,
    /// The longest string that a plugin may pass
    #[arg(long, env = "PODLOOM_MAX_STRING_BYTES", value_name = "SIZE")]
    #[arg(value_parser = size, default_value_t = Caps::default().string_bytes)]
    max_string_bytes: usize,
    /// The longest list that a plugin may pass
    #[arg(long, env = "PODLOOM_MAX_LIST_ITEMS", value_name = "N")]
    #[arg(default_value_t = Caps::default().list_items)]
    max_list_items: usize,
    /// The largest plugin, once it is unpacked
    #[arg(long, env = "PODLOOM_MAX_PLUGIN_SIZE", value_name = "SIZE")]
    #[arg(default_value = "64Mi", value_parser = size)]
    max_plugin_size: usize,
    /// A larger plugin is compiled quickly, into slower code. `serve` then optimizes it in the background
    #[arg(long, env = "PODLOOM_QUICK_COMPILE_ABOVE", value_name = "SIZE")]
    #[arg(default_value = "4Mi", value_parser = size)]
    quick_compile_above: usize,
    /// The memory for each plugin's results, which are reused for equal input. 0 runs every call
    #[arg(long, env = "PODLOOM_REUSE_MEMORY", value_name = "SIZE")]
    #[arg(default_value = "2Mi", value_parser = size_or_zero)]
    reuse_memory: usize,
    /// Refuse OCI plugins that this cosign public key has not signed
    #[arg(long, env = "PODLOOM_COSIGN_KEY", value_name = "FILE")]
    cosign_key: Option<PathBuf>,
    /// PEM certificates to trust for registries, beside the system's
    #[arg(long, env = "PODLOOM_REGISTRY_CA", value_name = "FILE")]
    registry_ca: Option<PathBuf>,
    /// A registry, as HOST[:PORT], to reach without TLS. May be repeated
    #[arg(long, env = "PODLOOM_PLAIN_HTTP", value_name = "HOST", value_delimiter = ',')]
    plain_http: Vec<String>,
    /// The time that one transfer to or from a registry may take
    #[arg(long, env = "PODLOOM_REGISTRY_TIMEOUT", value_name = "TIME")]
    #[arg(default_value = "30s", value_parser = duration)]
    registry_timeout: Duration,
    /// A registry, as HOST[:PORT], that may be asked what images are built for. May be repeated, and may have `*`
    /// in it. Default: any for the commands, and `none` for `serve`
    #[arg(long, env = "PODLOOM_IMAGE_REGISTRY", value_name = "HOST", value_delimiter = ',')]
    #[arg(value_parser = host_pattern)]
    image_registry: Vec<String>,
    /// A mirror to ask about a registry's images in its place. May be repeated
    #[arg(
        long,
        env = "PODLOOM_IMAGE_MIRROR",
        value_name = "HOST=MIRROR[/PATH]",
        value_delimiter = ','
    )]
    image_mirror: Vec<Mirror>,
}

fn size(text: &str) -> Result<usize, String> {
    match text.parse::<Quantity>()?.millis() / 1000 {
        bytes @ 1..=0xffff_ffff => Ok(bytes as usize),
        _ => Err("a size is from 1 byte to just under 4Gi".to_owned()),
    }
}

fn size_or_zero(text: &str) -> Result<usize, String> {
    if text == "0" { Ok(0) } else { size(text) }
}

fn memory(text: &str) -> Result<usize, String> {
    Some(size(text)?)
        .filter(|bytes| *bytes >= 1 << 20)
        .ok_or_else(|| "give at least 1Mi, such as 64Mi".to_owned())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    disk::read_file(path, 4 << 20).cannot(format_args!("read {}", path.display()))
}

impl PluginArgs {
    fn cache_folder(&self) -> Option<PathBuf> {
        let base = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        self.cache_dir.clone().or_else(|| {
            Some(base.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("podloom"))
        })
    }

    fn registry(&self) -> Result<Registry> {
        let key = |path: &PathBuf| {
            PublicKey::from_pem(&read(path)?).map_err(|problem| problem.at(path.display()))
        };
        let authorities = |path: &PathBuf| {
            let pem = Some(read(path)?).filter(|pem| CertificateDer::from_pem_slice(pem).is_ok());
            pem.ok_or_else(|| {
                Problem::input("there is no PEM certificate in this file").at(path.display())
            })
        };
        Ok(Registry {
            plain_http: self.plain_http.clone(),
            authorities: self
                .registry_ca
                .as_ref()
                .map(authorities)
                .transpose()?
                .unwrap_or_default(),
            key: self.cosign_key.as_ref().map(key).transpose()?,
            timeout: self.registry_timeout,
            max_bytes: self.max_plugin_size as u64,
            cache_folder: self.cache_folder(),
            images: ImageSources {
                listed: self.image_registry.clone(),
                mirrors: self.image_mirror.clone(),
            },
        })
    }

    pub fn catalog(&self) -> Result<Catalog> {
        let caps = Caps {
            edits: self.max_edits,
            notes: self.max_notes,
            string_bytes: self.max_string_bytes,
            list_items: self.max_list_items,
        };
        let limits = Limits {
            memory_bytes: self.plugin_memory,
            deadline: self.plugin_timeout,
            caps,
            quick_above_bytes: self.quick_compile_above,
            reuse_bytes: self.reuse_memory,
        };
        let sandbox = Sandbox::new(limits, self.cache_folder())?;
        Catalog::new(
            sandbox,
            self.plugin_dir.clone(),
            self.max_plugin_size as u64,
            self.registry()?,
            |name, bytes| Box::new(progress::compiling(name, bytes)),
        )
    }
}
