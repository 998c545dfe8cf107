//! Bounds on the machines that some rules allow. podloom has no catalogue, so they come from the labels on size and
//! from the way in which each cloud names its machines. They may let through a machine that does not exist.

use std::ops::RangeInclusive;

use super::providers::{ARCH, INSTANCE_TYPE, Provider};
use super::rules::LabelRules;

const ANY: RangeInclusive<u64> = 0..=u32::MAX as u64;
const NVIDIA: &[&str] = &["nvidia.com/gpu"];
const AMD: &[&str] = &["amd.com/gpu"];
const NEURON: &[&str] = &["aws.amazon.com/neuron", "aws.amazon.com/neuroncore"];
const GAUDI: &[&str] = &["habana.ai/gaudi"];
const TPU: &[&str] = &["google.com/tpu"];

const EC2_CPUS: [u64; 19] =
    [1, 2, 4, 8, 12, 16, 24, 32, 36, 48, 64, 72, 96, 128, 192, 224, 384, 448, 896];

const OTHER_EC2_CATEGORIES: [&str; 13] =
    ["a", "d", "f", "h", "hpc", "i", "im", "is", "mac", "u", "vt", "x", "z"];

/// What the machines of one EC2 category have in common.
struct Ec2Category {
    /// Empty for all the others.
    name: &'static str,
    cpus: RangeInclusive<u64>,
    mib_per_cpu: RangeInclusive<u64>,
    accelerator: &'static [&'static str],
}

const EC2_CATEGORIES: [Ec2Category; 13] = {
    const fn of(
        name: &'static str,
        cpus: RangeInclusive<u64>,
        mib_per_cpu: RangeInclusive<u64>,
        accelerator: &'static [&'static str],
    ) -> Ec2Category {
        Ec2Category { name, cpus, mib_per_cpu, accelerator }
    }
    [
        of("c", 1..=384, 1706..=2731, &[]),
        of("m", 1..=384, 3840..=4096, &[]),
        of("r", 1..=384, 7680..=8192, &[]),
        of("t", 1..=8, 256..=4096, &[]),
        of("g", 2..=192, 2048..=10923, NVIDIA),
        of("g", 4..=64, 4096..=4096, AMD),
        of("gr", 16..=32, 8192..=8192, NVIDIA),
        of("p", 8..=192, 7808..=21846, NVIDIA),
        of("inf", 4..=192, 2048..=4096, NEURON),
        of("trn", 8..=192, 4096..=10923, NEURON),
        of("dl", 96..=96, 8192..=8192, GAUDI),
        of("dl", 96..=96, 8192..=8192, &[]),
        of("", 1..=1920, 2048..=37450, &[]),
    ]
};

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub cpus: RangeInclusive<u64>,
    pub memory_mib: RangeInclusive<u64>,
    /// The resources by which a pod asks for its accelerators, if it has any.
    pub accelerator: &'static [&'static str],
    pub accelerators: RangeInclusive<u64>,
    /// Where its name shows that.
    pub arch: Option<&'static str>,
    /// Whether its name is like none that podloom knows, and so is new or misspelt.
    pub is_unheard_of: bool,
}

impl Machine {
    /// The least that it counts against a pool's limit on this resource, in thousandths.
    pub fn capacity(&self, resource: &str) -> u128 {
        let units = match resource {
            "nodes" => 1,
            "cpu" => *self.cpus.start(),
            // Karpenter takes the hypervisor's share off.
            "memory" => (self.memory_mib.start() * 92 / 100) << 20,
            _ if self.accelerator.contains(&resource) => *self.accelerators.start(),
            _ => 0,
        };
        u128::from(units) * 1000
    }
}

pub fn is_accelerator(resource: &str) -> bool {
    [NVIDIA, AMD, NEURON, GAUDI, TPU].iter().any(|names| names.contains(&resource))
}

pub(super) fn machines(provider: Provider, rules: LabelRules) -> Vec<Machine> {
    let finder = MachineFinder { provider, rules };
    let mut all = match provider {
        Provider::Aws | Provider::EksAuto => finder.of_ec2(),
        _ => finder.of_others(),
    };
    all.retain(|machine| machine.arch.is_none_or(|arch| rules.allow(ARCH, Some(arch))));
    all
}

/// Such as `m` and `6gd` for `m6gd`.
fn letters_and_rest(name: &str) -> (&str, &str) {
    name.split_at(name.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(name.len()))
}

fn digits_and_rest(name: &str) -> (&str, &str) {
    name.split_at(name.find(|c: char| !c.is_ascii_digit()).unwrap_or(name.len()))
}

/// The cpus that an EC2 size stands for. A few of the oldest machines, such as `c1.xlarge`, have more.
fn ec2_cpus(category: &str, size: &str) -> Option<RangeInclusive<u64>> {
    let cpus = match digits_and_rest(size.trim_start_matches("metal-")) {
        (_, "metal") => return Some(16..=448),
        ("", "nano" | "micro" | "small") if category == "t" => return Some(1..=2),
        ("", "medium") if category == "t" => 2,
        ("", "medium") => 1,
        ("", "large") => 2,
        ("", "xlarge") => 4,
        (times, "xlarge" | "xl") => 4 * u64::from(times.parse::<u16>().ok()?),
        _ => return None,
    };
    Some(if category == "hpc" { cpus / 4..=cpus } else { cpus..=cpus })
}

#[derive(Clone, Copy)]
struct MachineFinder<'a> {
    provider: Provider,
    rules: LabelRules<'a>,
}

impl<'a> MachineFinder<'a> {
    /// A value that is not known passes.
    fn allows(self, name: &str, value: Option<&str>) -> bool {
        value.is_none_or(|value| self.rules.allow(&self.provider.key(name), Some(value)))
    }

    /// Each listed value, or else one that is not known.
    fn each(self, name: &str) -> Vec<Option<&'a str>> {
        let listed = self.rules.listed(&self.provider.key(name));
        listed.map_or(vec![None], |values| values.into_iter().map(Some).collect())
    }

    /// What the labels on size and on accelerators leave of it.
    fn narrow(self, machine: Machine) -> Option<Machine> {
        let (start, gpu_name) = match self.provider {
            Provider::Azure => ("sku-", "sku-gpu-name"),
            Provider::Gke => ("gke-", "gke-accelerator"),
            _ => ("instance-", "instance-gpu-name"),
        };
        let key = |name: &str| self.provider.key(&format!("{start}{name}"));
        let gpus =
            key(if self.provider == Provider::Gke { "accelerator-count" } else { "gpu-count" });
        let (maker, name) = (key("gpu-manufacturer"), self.provider.key(gpu_name));
        let accelerators = match machine.accelerator {
            NVIDIA | AMD | GAUDI => {
                let made_by = machine.accelerator[0].split('.').next();
                let is_named = self.rules.on(&name).all(|rule| rule.operator != "DoesNotExist");
                (is_named && self.rules.allow(&maker, made_by)).then_some(())?;
                self.rules.narrow(&gpus, machine.accelerators)?
            }
            _ => {
                let keys = [gpus, maker, name, key("gpu-memory")];
                keys.iter()
                    .all(|key| self.rules.allow(key, None))
                    .then_some(machine.accelerators)?
            }
        };
        Some(Machine {
            cpus: self.rules.narrow(&key("cpu"), machine.cpus)?,
            memory_mib: self.rules.narrow(&key("memory"), machine.memory_mib)?,
            accelerators,
            ..machine
        })
    }

    /// Names are such as `m6gd.4xlarge`: a category, a generation, attributes and a size.
    fn of_ec2(self) -> Vec<Machine> {
        let names: Vec<_> = match self.rules.listed(INSTANCE_TYPE) {
            Some(types) => (types.iter().filter_map(|name| name.split_once('.')))
                .map(|(family, size)| (Some(family), Some(size)))
                .collect(),
            None => (self.each("instance-family").into_iter())
                .flat_map(|family| {
                    self.each("instance-size").into_iter().map(move |size| (family, size))
                })
                .collect(),
        };
        let is_allowed = |(family, size): &(Option<&str>, Option<&str>)| {
            let generation = family.map(|family| digits_and_rest(letters_and_rest(family).1).0);
            self.allows("instance-family", *family)
                && self.allows("instance-size", *size)
                && self.allows("instance-generation", generation.filter(|one| !one.is_empty()))
        };
        let mut all = Vec::new();
        for (family, size) in names.into_iter().filter(is_allowed) {
            let of_family = family.map(|family| vec![Some(letters_and_rest(family).0)]);
            for name in of_family.unwrap_or_else(|| self.each("instance-category")) {
                let is_known = EC2_CATEGORIES.iter().any(|one| Some(one.name) == name);
                let row = name.map(|name| if is_known { name } else { "" });
                for category in
                    EC2_CATEGORIES.iter().filter(|one| row.is_none_or(|row| row == one.name))
                {
                    let name = name.or(Some(category.name).filter(|name| !name.is_empty()));
                    if self.allows("instance-category", name) {
                        all.extend(
                            self.in_category(category, name.unwrap_or(""), family, size)
                                .into_iter()
                                .flatten(),
                        );
                    }
                }
            }
        }
        all
    }

    fn in_category(
        self,
        category: &Ec2Category,
        name: &str,
        family: Option<&str>,
        size: Option<&str>,
    ) -> Option<Vec<Machine>> {
        let attributes = family.map_or("", |family| letters_and_rest(family).1);
        let is_unheard_of = name != category.name && !OTHER_EC2_CATEGORIES.contains(&name);
        if family.is_some_and(|family| (family == "g4ad") != (category.accelerator == AMD)) {
            return None;
        }
        let is_arm = name == "a" || digits_and_rest(attributes).1.starts_with('g');
        let of_size = size.map_or(Some(ANY), |size| ec2_cpus(name, size))?;
        let is_exact = of_size.start() == of_size.end();
        let is_plain = name == "c" && family.is_some_and(|family| family != "c5n");
        let (least, most) = category.mib_per_cpu.clone().into_inner();
        let most = if is_plain { 2048 } else { most };
        let burstable =
            ["nano", "micro", "small", "medium"].iter().position(|one| Some(*one) == size);
        let machine = |cpus: u64| {
            let memory = burstable.filter(|_| name == "t").map(|step| 512 << step);
            // The families that end in `f` have part of a GPU, which counts as none.
            let is_part = family.map(|family| family.ends_with('f'));
            let accelerators = match (category.accelerator, name) {
                (NEURON, _) => 1..=128,
                (NVIDIA, "g" | "gr") if cpus < 48 => {
                    u64::from(cpus > 16 || is_part == Some(false))
                        ..=u64::from(is_part != Some(true))
                }
                (NVIDIA, "g") if cpus == 64 => 1..=2,
                (NVIDIA, _) if cpus >= 48 => 2..=8,
                _ => 1..=(cpus / 8).clamp(1, 8),
            };
            self.narrow(Machine {
                cpus: cpus..=cpus,
                memory_mib: memory.map_or(cpus * least..=cpus * most, |mib| mib..=mib),
                accelerator: category.accelerator,
                accelerators,
                is_unheard_of,
                arch: family
                    .filter(|_| name != "mac")
                    .map(|_| if is_arm { "arm64" } else { "amd64" }),
            })
        };
        let sizes = if is_exact { &[*of_size.start()] } else { &EC2_CPUS[..] };
        let sizes =
            sizes.iter().filter(|cpus| of_size.contains(cpus) && category.cpus.contains(cpus));
        Some(sizes.copied().filter_map(machine).collect())
    }

    /// Names are such as `Standard_D4ps_v5` on Azure, and `n2-standard-4` on GKE.
    fn of_others(self) -> Vec<Machine> {
        let is_azure = self.provider == Provider::Azure;
        let family_key = if is_azure { "sku-family" } else { "machine-family" };
        let parse = |name: &'a str| match (self.provider, name.split('-').collect::<Vec<_>>()) {
            (Provider::Azure, parts) => {
                let (family, rest) = letters_and_rest(name.trim_start_matches("Standard_"));
                // In the oldest series, and with constrained cpus, the number is not that of the cpus.
                let is_plain = parts.len() == 1 && !name.ends_with("_v2") && name.contains("_v");
                (family.get(..1), digits_and_rest(rest).0.parse().ok().filter(|_| is_plain))
            }
            (Provider::Gke, parts) => {
                (Some(parts[0]), parts.get(2).and_then(|cpus| cpus.parse::<u64>().ok()))
            }
            _ => (None, None),
        };
        let names = self.rules.listed(&self.provider.key("sku-name"));
        let kinds: Vec<_> = match names.or_else(|| self.rules.listed(INSTANCE_TYPE)) {
            Some(names) => {
                (names.into_iter().filter(|name| self.rules.allow(INSTANCE_TYPE, Some(name))))
                    .map(parse)
                    .collect()
            }
            None => self.each(family_key).into_iter().map(|family| (family, None)).collect(),
        };
        let mut all = Vec::new();
        for (family, cpus) in kinds.into_iter().filter(|kind| self.allows(family_key, kind.0)) {
            let accelerators: &[&[&str]] = match family {
                None => &[&[], NVIDIA, AMD, TPU],
                Some("N") => &[NVIDIA, AMD],
                Some("n1") => &[&[], NVIDIA],
                Some(family) if !is_azure && family.starts_with(['a', 'g']) => &[NVIDIA],
                Some(family) if family.starts_with("ct") || family.starts_with("tpu") => &[TPU],
                Some(_) => &[&[]],
            };
            all.extend(accelerators.iter().filter_map(|accelerator| {
                self.narrow(Machine {
                    cpus: cpus.map_or(ANY, |cpus| cpus..=cpus),
                    memory_mib: ANY,
                    accelerator,
                    accelerators: 1..=16,
                    arch: None,
                    is_unheard_of: false,
                })
            }));
        }
        all
    }
}
