//! IP addresses, and their ranges in CIDR notation.

use std::net::IpAddr;

use cel::ExecutionError;
use cel::common::value::CowVal;
use ipnet::IpNet;

use super::arguments::{Arguments, give, give_bool, give_int, give_parsed, give_text};
use super::registry::LibraryDraft;
use crate::policy::expression::opaque::Opaque;

pub(super) fn declare(library: &mut LibraryDraft) {
    library
        .function("ip(string)", |args| give_parsed("ip", address(args.text(0)?).map(Opaque::Ip)));
    library.function("isIP(string)", |args| give_bool(address(args.text(0)?).is_ok()));
    library.function("ip.isCanonical(string)", |args| {
        give_bool(ip_at(&args, 0)?.to_string() == args.text(0)?)
    });
    library.conversion("string(ip)", |args| give_text(ip_at(&args, 0)?.to_string()));
    library.method("ip.family()", |args| give_int(if ip_at(&args, 0)?.is_ipv4() { 4 } else { 6 }));
    library.method("ip.isUnspecified()", |args| give_bool(ip_at(&args, 0)?.is_unspecified()));
    library.method("ip.isLoopback()", |args| give_bool(ip_at(&args, 0)?.is_loopback()));
    library.method("ip.isLinkLocalUnicast()", |args| give_bool(is_link_local(ip_at(&args, 0)?)));
    library.method("ip.isLinkLocalMulticast()", |args| {
        give_bool(match ip_at(&args, 0)? {
            IpAddr::V4(ip) => ip.octets().starts_with(&[224, 0, 0]),
            IpAddr::V6(ip) => ip.segments()[0] & 0xff0f == 0xff02,
        })
    });
    library.method("ip.isGlobalUnicast()", |args| {
        let ip = ip_at(&args, 0)?;
        let is_broadcast = matches!(ip, IpAddr::V4(ip) if ip.is_broadcast());
        let is_local = ip.is_unspecified() || ip.is_loopback() || is_link_local(ip);
        give_bool(!(is_local || is_broadcast || ip.is_multicast()))
    });

    library.function("cidr(string)", |args| {
        give_parsed("cidr", range(args.text(0)?).map(Opaque::Cidr))
    });
    library.function("isCIDR(string)", |args| give_bool(range(args.text(0)?).is_ok()));
    library.conversion("string(cidr)", |args| give_text(cidr_at(&args, 0)?.to_string()));
    library.method("cidr.ip()", |args| give(Opaque::Ip(cidr_at(&args, 0)?.addr())));
    library.method("cidr.masked()", |args| give(Opaque::Cidr(cidr_at(&args, 0)?.trunc())));
    library.method("cidr.prefixLength()", |args| give_int(cidr_at(&args, 0)?.prefix_len()));
    for usage in ["cidr.containsIP(ip)", "cidr.containsIP(string)"] {
        library.method(usage, |args| give_bool(cidr_at(&args, 0)?.contains(&ip_at(&args, 1)?)));
    }
    for usage in ["cidr.containsCIDR(cidr)", "cidr.containsCIDR(string)"] {
        library.method(usage, |args| give_bool(cidr_at(&args, 0)?.contains(&cidr_at(&args, 1)?)));
    }
}

fn is_link_local(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

/// Kubernetes refuses an IPv4 address that is written as an IPv6 one.
fn address(text: &str) -> Result<IpAddr, String> {
    let ip = text.parse::<IpAddr>().ok().filter(|ip| ip.to_canonical() == *ip);
    ip.ok_or_else(|| format!("`{text}` is not an IP address such as 10.0.0.1 or 2001:db8::1"))
}

fn range(text: &str) -> Result<IpNet, String> {
    let parse = |(ip, bits): (&str, &str)| {
        let length = bits.parse::<u8>().ok().filter(|length| length.to_string() == bits)?;
        IpNet::new(address(ip).ok()?, length).ok()
    };
    let found = text.split_once('/').and_then(parse);
    found.ok_or_else(|| format!("`{text}` is not a range of addresses such as 10.0.0.0/8"))
}

/// An address, or text that spells one.
fn ip_at(args: &Vec<CowVal>, place: usize) -> Result<IpAddr, ExecutionError> {
    match args.text(place) {
        Ok(text) => address(text).map_err(|cause| ExecutionError::function_error("ip", cause)),
        _ => args.opaque(place, |value| if let Opaque::Ip(ip) = value { Some(*ip) } else { None }),
    }
}

fn cidr_at(args: &Vec<CowVal>, place: usize) -> Result<IpNet, ExecutionError> {
    match args.text(place) {
        Ok(text) => range(text).map_err(|cause| ExecutionError::function_error("cidr", cause)),
        _ => args.opaque(place, |one| if let Opaque::Cidr(net) = one { Some(*net) } else { None }),
    }
}
