//! The Go, Python and TypeScript SDKs' types, written from the WIT so that they never fall behind it.

mod contract;
pub mod go;
pub mod python;
pub mod typescript;

pub use contract::HandleApi;

fn snake_case(name: &str) -> String {
    name.replace('-', "_")
}

fn pascal_case(name: &str) -> String {
    name.split('-').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

fn camel_case(name: &str) -> String {
    name[..1].to_owned() + &pascal_case(name)[1..]
}

fn joined<T>(all: &[T], joint: &str, write: impl Fn(&T) -> String) -> String {
    all.iter().map(write).collect::<Vec<_>>().join(joint)
}
