//! The values of Kubernetes' libraries that have methods and equality, and no other operator.

use std::any::Any;
use std::net::IpAddr;
use std::sync::LazyLock;

use cel::common::types::{DYN_TYPE, Type};
use cel::common::value::{StaticVal, Val};
use ipnet::IpNet;
use semver::Version;

pub static VERSION_TYPE: LazyLock<Type> =
    LazyLock::new(|| Type::new_opaque_type("kubernetes.Semver"));
pub static IP_TYPE: LazyLock<Type> = LazyLock::new(|| Type::new_opaque_type("net.IP"));
pub static CIDR_TYPE: LazyLock<Type> = LazyLock::new(|| Type::new_opaque_type("net.CIDR"));
pub static URL_TYPE: LazyLock<Type> = LazyLock::new(|| Type::new_opaque_type("kubernetes.URL"));
pub static FORMAT_TYPE: LazyLock<Type> =
    LazyLock::new(|| Type::new_opaque_type("kubernetes.NamedFormat"));

#[derive(Clone, Debug, PartialEq)]
pub enum Opaque {
    Version(Version),
    Ip(IpAddr),
    Cidr(IpNet),
    /// As it was written.
    Url(String),
    Format(&'static str),
}

impl Opaque {
    /// How much text it holds.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Version(version) => version.pre.len() + version.build.len(),
            Self::Url(text) => text.len(),
            Self::Ip(_) | Self::Cidr(_) | Self::Format(_) => 0,
        }
    }

    /// What it was read from, or the same in its usual form.
    pub fn text(&self) -> Option<String> {
        match self {
            Self::Version(version) => Some(version.to_string()),
            Self::Ip(ip) => Some(ip.to_string()),
            Self::Cidr(range) => Some(range.to_string()),
            Self::Url(text) => Some(text.clone()),
            Self::Format(_) => None,
        }
    }
}

impl Val for Opaque {
    fn get_type(&self) -> &Type {
        match self {
            Self::Version(_) => &VERSION_TYPE,
            Self::Ip(_) => &IP_TYPE,
            Self::Cidr(_) => &CIDR_TYPE,
            Self::Url(_) => &URL_TYPE,
            Self::Format(_) => &FORMAT_TYPE,
        }
    }

    fn cel_type() -> &'static Type {
        &DYN_TYPE
    }

    fn equals(&self, other: &dyn Val) -> bool {
        match (self, other.downcast_ref()) {
            (Self::Version(a), Some(Self::Version(b))) => a.cmp_precedence(b).is_eq(),
            (_, other) => Some(self) == other,
        }
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl StaticVal for Opaque {}
