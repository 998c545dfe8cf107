//! A plugin that runs in the process which started this one, as under `go test`. The two exchange lines of
//! JSON on stdin and stdout, and its imports reach the same host as a component's do.

use std::io::{self, BufRead, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmtime::{Result, bail};

use super::clues::CallSite;
use super::host::{self, Call};
use super::subject::Subject;

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum ToPlugin<'a> {
    Call {
        export: &'a str,
        config: &'a str,
    },
    /// The answer to an import.
    Return(Value),
    /// The import failed, so the call is over and returns nothing.
    Abort(bool),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum FromPlugin {
    At { file: String, line: u32 },
    Import { name: String, args: Vec<Value> },
    Return(Value),
}

fn send(message: &ToPlugin) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(message)?)?)
}

pub fn call<Return: DeserializeOwned>(
    call: &mut Call,
    export: &str,
    config: &str,
) -> Result<Return> {
    // Taken first, so that two calls never mix their lines.
    let lines = io::stdin().lock().lines();
    send(&ToPlugin::Call { export, config })?;
    for line in lines {
        match serde_json::from_str(&line?)? {
            FromPlugin::Return(value) => return Ok(serde_json::from_value(value)?),
            FromPlugin::At { file, line } => call.call_site = CallSite::At { file, line },
            FromPlugin::Import { name, args } => {
                let import = match call.subject {
                    Subject::Node(_) => host::call_node_method,
                    _ => host::call_pod_method,
                };
                match import(call, &name.replace('-', "_"), args) {
                    Ok(answer) => send(&ToPlugin::Return(answer))?,
                    Err(error) => return send(&ToPlugin::Abort(true)).and(Err(error)),
                }
            }
        }
    }
    bail!("its process ended")
}
