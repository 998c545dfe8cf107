//! The functions and macros that an expression may call: those of Kubernetes' admission policies, `cel.bind` and
//! `bucket`.

mod arguments;
mod formats;
mod lists;
mod macros;
mod network;
mod operators;
mod patterns;
mod quantities;
mod registry;
mod strings;
mod times;
mod urls;
mod versions;

use std::sync::LazyLock;

pub use macros::MACROS;
pub use operators::{ENTRIES, RANGE, SEARCHED, SIZED, comparison};
pub use patterns::{PATTERN_FUNCTIONS, pattern};
pub use registry::Library;
pub use strings::{GROWING, PRINTABLE};

/// Those that the `cel` crate brings.
const PROVIDED_FUNCTIONS: [&str; 13] = [
    "size(string|bytes|list|map)",
    "int(int|uint|double|string)",
    "uint(int|uint|double|string)",
    "double(int|uint|double|string)",
    "string(string|bytes|bool|int|uint|double)",
    "bytes(string|bytes)",
    "bool(string|bool)",
    "dyn(any)",
    "type(any)",
    "optional.of(any)",
    "optional.none()",
    "optional.ofNonZeroValue(any)",
    "strings.quote(string)",
];
const PROVIDED_METHODS: [&str; 22] = [
    "string|bytes|list|map.size()",
    "string.contains(string)",
    "string.startsWith(string)",
    "string.endsWith(string)",
    "string.charAt(int)",
    "string.lowerAscii()",
    "string.upperAscii()",
    "string.trim()",
    "string.substring(int)",
    "string.substring(int, int)",
    "string.format(list)",
    "string.reverse()",
    "list.reverse()",
    "list.slice(int, int)",
    "list.flatten()",
    "list.flatten(int)",
    "list.sort()",
    "list.@sortByAssociatedKeys(list)",
    "optional.hasValue()",
    "optional.value()",
    "optional.or(optional)",
    "optional.orValue(any)",
];

pub static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    Library::build(|library| {
        PROVIDED_FUNCTIONS.into_iter().for_each(|usage| library.provided_function(usage));
        PROVIDED_METHODS.into_iter().for_each(|usage| library.provided_method(usage));
        for declare in [
            formats::declare,
            lists::declare,
            macros::declare,
            network::declare,
            operators::declare,
            patterns::declare,
            quantities::declare,
            strings::declare,
            times::declare,
            urls::declare,
            versions::declare,
        ] {
            declare(library);
        }
    })
});
