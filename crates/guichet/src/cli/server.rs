//! The arguments of `guichet server`.

use std::{fmt::Display, num::NonZeroU32, path::PathBuf, str::FromStr};

use clap::{Args, Subcommand};
use guichet_core::{names::SecretName, settings::local::HostGrant};

use super::OutputArgs;

#[derive(Subcommand)]
pub(crate) enum ServerCommand {
    /// Declare a server by its URL, or by its command after `--`. Agents see nothing of it before `server test`.
    Add(Box<AddServerArgs>),
    /// Give a local server more folders, hosts or variables.
    Allow {
        name: String,
        #[command(flatten)]
        rights: RightsArgs,
    },
    /// Take folders, hosts or variables from a local server.
    Revoke {
        name: String,
        #[command(flatten)]
        rights: RevokeArgs,
    },
    /// Fetch a local server's latest version, and print what has changed in its tools.
    Update {
        name: String,
        /// Fetch this version instead.
        #[arg(long, value_name = "VERSION")]
        to: Option<String>,
        /// A host that the fetch may reach besides your registry.
        #[arg(long, value_name = "PATTERN")]
        fetch_domain: Vec<HostGrant>,
    },
    /// Print what a local server has written to its standard error.
    Logs { name: String },
    /// Discover what a server offers, store that, and print what was added, removed and changed.
    Test {
        name: String,
        /// Print the differences as JSON.
        #[arg(long)]
        json: bool,
    },
    /// Sign in to a server by OAuth.
    Login {
        name: String,
        /// Print the address, and open no browser.
        #[arg(long)]
        no_browser: bool,
    },
    /// Forget a server's OAuth tokens.
    Logout { name: String },
    /// List the servers, with their health.
    List {
        /// The built-in ones too.
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// List what each discovery of a server changed, newest first.
    History {
        name: String,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Remove a server, with its grants, its discoveries and its sign-in. Its secrets stay in the vault.
    Remove { name: String },
    /// List well-known hosted servers, which `server add NAME` takes without a URL.
    Library(OutputArgs),
    /// Move the servers of Claude, Codex, Cursor, Gemini CLI, opencode or VS Code here, with their tokens.
    Import(ImportArgs),
}

#[derive(Args, Default)]
pub(crate) struct ImportArgs {
    /// Default: each of your own clients' files, and none of a repository's.
    pub(crate) file: Option<PathBuf>,
    /// Agree to each command, folder and host that the file leads to.
    #[arg(long, requires = "file")]
    pub(crate) yes: bool,
    /// Run those that cannot have a sandbox, such as Docker's, with all your rights.
    #[arg(long)]
    pub(crate) unconfined: bool,
    /// Do not discover the servers' tools.
    #[arg(long)]
    pub(crate) no_test: bool,
}

#[derive(Args)]
pub(crate) struct AddServerArgs {
    pub(crate) name: String,
    /// Default: that of the library's server of this name.
    pub(crate) url: Option<String>,
    /// http (the default), sse or jsonrpc.
    #[arg(long)]
    pub(crate) transport: Option<String>,
    /// It signs in by OAuth.
    #[arg(long, conflicts_with = "secret")]
    pub(crate) oauth: bool,
    /// The vault's secret that goes with each request, as a bearer token.
    #[arg(long, value_name = "NAME")]
    pub(crate) secret: Option<SecretName>,
    /// The program of a local server, with its arguments.
    #[arg(last = true, conflicts_with_all = ["url", "transport", "oauth", "secret"])]
    pub(crate) command: Vec<String>,
    #[command(flatten)]
    pub(crate) rights: RightsArgs,
    /// A host that the fetch of its package may reach besides your registry.
    #[arg(long, value_name = "PATTERN", requires = "command")]
    pub(crate) fetch_domain: Vec<HostGrant>,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Options for a local server")]
pub(crate) struct RightsArgs {
    /// A folder or a file that it may read.
    #[arg(long, value_name = "DIR")]
    pub(crate) read: Vec<PathBuf>,
    /// A folder or a file that it may read and write.
    #[arg(long, value_name = "DIR")]
    pub(crate) write: Vec<PathBuf>,
    /// A host that it may reach. '*' stands for every public host.
    #[arg(long, value_name = "PATTERN")]
    pub(crate) domain: Vec<HostGrant>,
    /// A variable to set for it. A token among these is moved to the vault.
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_variable::<String>)]
    pub(crate) env: Vec<(String, String)>,
    /// A variable to set to one of the vault's secrets.
    #[arg(long, value_name = "KEY=NAME", value_parser = parse_variable::<SecretName>)]
    pub(crate) env_secret: Vec<(String, SecretName)>,
    /// All of a project's conversations share its process and its home.
    #[arg(long)]
    pub(crate) shared: bool,
    /// It runs outside the sandbox, with all your rights.
    #[arg(long)]
    pub(crate) unconfined: bool,
    /// Its limit on memory. Default: 1024.
    #[arg(long, value_name = "MIB")]
    pub(crate) memory_mb: Option<NonZeroU32>,
}

#[derive(Args)]
#[group(required = true, multiple = true)]
pub(crate) struct RevokeArgs {
    /// A folder or a file that it may no longer read or write.
    #[arg(long, value_name = "DIR", visible_aliases = ["read", "write"])]
    pub(crate) folder: Vec<PathBuf>,
    /// One of its domains, as `server list` shows it.
    #[arg(long, value_name = "PATTERN")]
    pub(crate) domain: Vec<HostGrant>,
    /// A variable to unset.
    #[arg(long, value_name = "KEY")]
    pub(crate) env: Vec<String>,
    /// Each conversation has a process and a home of its own again.
    #[arg(long)]
    pub(crate) shared: bool,
    /// It runs in the sandbox again.
    #[arg(long)]
    pub(crate) unconfined: bool,
}

fn parse_variable<Value: FromStr<Err: Display>>(text: &str) -> Result<(String, Value), String> {
    let (key, value) = text.split_once('=').ok_or("it has no = after the variable's name")?;
    Ok((key.to_owned(), value.parse().map_err(|error: Value::Err| error.to_string())?))
}
