//! The commands and their flags. The doc comments are the help.

mod server;

use std::{ffi::OsString, path::PathBuf};

use clap::{
    Args, Parser, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use guichet_admin::clients::McpClient;
use guichet_core::{
    names::{AgentName, ConversationId, ProfileName, SecretName},
    network::domain::DomainPattern,
};

pub(crate) use self::server::{AddServerArgs, ImportArgs, RevokeArgs, RightsArgs, ServerCommand};

pub(crate) const DEFAULT_PORT: u16 = 9315;

/// An MCP server that gives AI agents a real browser, behind allowed domains, your approval and an audit log.
#[derive(Parser)]
#[command(name = "guichet", version)]
pub(crate) struct Cli {
    /// The project's folder. Default: the current folder if it is a project, else the server's first.
    /// `serve` takes several, and has a default project in its home.
    #[arg(long, global = true, value_name = "DIR")]
    pub(crate) project: Vec<PathBuf>,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Add Guichet to the MCP clients on this machine.
    Setup(SetupArgs),
    /// Run the server, and answer its approval requests in this terminal.
    Serve(ServeArgs),
    /// Speak MCP on standard input and output, as one conversation. Starts the server if none runs.
    Stdio(StdioArgs),
    /// Start the server in the background, on the projects that it last served and on the current one.
    Start,
    /// Stop the running server. No client starts it again.
    Stop,
    /// See what a folder's files grant, and trust it as a project.
    Trust(TrustArgs),
    /// Write a commented project.
    Init {
        /// Default: the current folder.
        dir: Option<PathBuf>,
    },
    /// Check that this machine has what Guichet needs.
    Doctor,
    /// Check the project's files.
    Check,
    /// Print an MCP client's configuration.
    Connect(ConnectArgs),
    /// Call a tool as the operator: without approval, but within the domains, and audited.
    Call(CallArgs),
    /// Run a script as the operator, and show its progress. It may read secrets.
    Run(RunArgs),
    /// Print guichet.d.ts, which describes the scripts' API to an editor.
    Types,
    /// Sign in to a site by hand, into a browser profile that lasts.
    Login {
        /// The site's sign-in page.
        url: String,
        /// The profile, which is made if it is new.
        #[arg(long, value_name = "NAME", default_value = "default")]
        profile: ProfileName,
    },
    /// Print a link that signs you in to the web console, and open it.
    Console {
        /// Only print it.
        #[arg(long)]
        print: bool,
    },
    /// See and answer the calls that wait for you.
    #[command(subcommand)]
    Approvals(ApprovalsCommand),
    /// Read and verify the audit log.
    #[command(subcommand)]
    Audit(AuditCommand),
    /// Say which domains the browser may open.
    #[command(subcommand)]
    Domain(DomainCommand),
    /// Keep passwords and keys that agents may use and never see.
    #[command(subcommand)]
    Secret(SecretCommand),
    /// Declare agents and manage their tokens.
    #[command(subcommand)]
    Agent(AgentCommand),
    /// Put other people's MCP servers behind the gate.
    #[command(subcommand)]
    Server(ServerCommand),
    /// Serve PowerShell on this machine, in place of mcp-powershell-http.ps1. It takes that script's flags too.
    #[command(name = "powershell")]
    PowerShell(PowerShellArgs),
    /// Copy all that is stored into a new folder. The server may be running.
    Backup { dir: PathBuf },
    /// Put a backup's data in place. The server may be running.
    Restore {
        dir: PathBuf,
        /// Even if there is data, which is then lost.
        #[arg(long)]
        replace: bool,
    },
    /// Copy this home's SQLite store to GUICHET_DATABASE_URL, and its blobs to GUICHET_BLOB_URL.
    Migrate,
    /// Remove now what is older than config.toml says to keep. The server does this every hour.
    Prune,
    /// Print the master key, as GUICHET_MASTER_KEY takes it.
    Key,
    /// Print a shell's completions.
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder.
    Man { dir: PathBuf },
}

#[derive(Args)]
pub(crate) struct StdioArgs {
    /// An agent's token. Without one, the agent is `local`.
    #[arg(long, env = "GUICHET_TOKEN", hide_env_values = true)]
    pub(crate) token: Option<String>,
    /// The conversation's name, which decides its workspace. Default: a new one.
    #[arg(long)]
    pub(crate) conversation: Option<ConversationId>,
    /// List only the everyday tools, as /mcp/compact does.
    #[arg(long)]
    pub(crate) compact: bool,
    /// Give each chat a key to pass with its calls, for a client that does not name its chats.
    #[arg(long, conflicts_with = "conversation")]
    pub(crate) chat_keys: bool,
    /// As a relay runs it that has lost its server: see that one runs, and relay nothing.
    #[arg(long, hide = true)]
    pub(crate) start_only: bool,
}

#[derive(Args)]
pub(crate) struct TrustArgs {
    /// Default: the current folder.
    pub(crate) dir: Option<PathBuf>,
    /// Do not ask.
    #[arg(long, short)]
    pub(crate) yes: bool,
    /// Take the project's name, with its data and secrets, from the folder that has it.
    #[arg(long)]
    pub(crate) move_name: bool,
}

#[derive(Args)]
pub(crate) struct PowerShellArgs {
    /// Or -Port. 0 takes a free one.
    #[arg(long, default_value_t = 8090)]
    pub(crate) port: u16,
    /// Or -ServerHost. Beyond loopback, every request needs a token.
    #[arg(long, default_value = "localhost", value_name = "HOST")]
    pub(crate) server_host: String,
    /// Or -ConfigFile. A settings.json, which overrides the flags.
    #[arg(long, value_name = "FILE")]
    pub(crate) config_file: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// The address to listen on. Beyond loopback, every request needs a token.
    #[arg(long, default_value = "127.0.0.1")]
    pub(crate) host: String,
    /// The agents' port. 0 takes a free one.
    #[arg(long, default_value_t = DEFAULT_PORT)]
    pub(crate) port: u16,
    /// The console's port, on 127.0.0.1. Default: 9316, or a free one if that is taken or --port is 0.
    #[arg(long)]
    pub(crate) console_port: Option<u16>,
    /// Show Chromium's windows.
    #[arg(long)]
    pub(crate) headed: bool,
    /// As `stdio` starts it: apart from any terminal, on the last server's projects, and on a free port if its own is
    /// taken. It trusts nothing.
    #[arg(long, hide = true)]
    pub(crate) detached: bool,
}

#[derive(Args)]
pub(crate) struct SetupArgs {
    /// Default: those that are installed.
    #[arg(value_name = "CLIENT", value_parser = client_parser())]
    pub(crate) clients: Vec<McpClient>,
    /// Change the clients' files without asking. This imports no server.
    #[arg(long, short)]
    pub(crate) yes: bool,
    /// Take out of the clients' files all that `setup` put there.
    #[arg(long, conflicts_with = "clients")]
    pub(crate) undo: bool,
}

#[derive(Args)]
pub(crate) struct ConnectArgs {
    #[arg(value_parser = client_parser())]
    pub(crate) client: McpClient,
    /// Connect as this agent, with a new token.
    #[arg(long)]
    pub(crate) agent: Option<AgentName>,
    /// Print the configuration alone, without the advice around it.
    #[arg(long)]
    pub(crate) config_only: bool,
}

fn client_parser() -> impl TypedValueParser<Value = McpClient> {
    let names = PossibleValuesParser::new(McpClient::ALL.map(McpClient::name));
    names.try_map(|name| McpClient::from_name(&name).ok_or("That is not a client."))
}

#[derive(Args)]
pub(crate) struct CallArgs {
    pub(crate) tool: String,
    /// The arguments, as a JSON object.
    #[arg(value_name = "JSON", default_value = "{}")]
    pub(crate) arguments: String,
    /// Which of the operator's conversations, each with its own tabs.
    #[arg(long, default_value = "default")]
    pub(crate) conversation: ConversationId,
    /// Print the typed result as JSON.
    #[arg(long)]
    pub(crate) json: bool,
    /// Save the result's image here.
    #[arg(long, short, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct RunArgs {
    #[arg(value_name = "SCRIPT.js")]
    pub(crate) script: PathBuf,
    /// What the script reads as args, as a JSON object.
    #[arg(value_name = "JSON", default_value = "{}")]
    pub(crate) arguments: String,
    /// Which of the operator's conversations, each with its own tabs and workspace.
    #[arg(long, default_value = "default")]
    pub(crate) conversation: ConversationId,
    /// Stop the script after this long. Default: a week.
    #[arg(long, value_name = "SECONDS", default_value_t = 604_800.0, hide_default_value = true)]
    pub(crate) timeout: f64,
}

#[derive(Subcommand)]
pub(crate) enum SecretCommand {
    /// Set a secret. Its value comes from standard input, or from a hidden prompt.
    Set {
        name: SecretName,
        /// A host that it may be sent to or typed into, such as api.example.com. Default: those that you gave before.
        #[arg(long, value_name = "PATTERN")]
        host: Vec<DomainPattern>,
    },
    /// List the names and the hosts.
    List(OutputArgs),
    /// Delete a secret.
    Remove { name: SecretName },
}

#[derive(Args)]
pub(crate) struct OutputArgs {
    /// Print one JSON array.
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Subcommand)]
pub(crate) enum ApprovalsCommand {
    /// List the requests that have no answer yet.
    List(OutputArgs),
    /// Let a call run once.
    Allow {
        id: String,
        /// Allow that tool with any arguments until the session ends. For a page action, on that site only. For a
        /// held send, that method, path and GraphQL operation only.
        #[arg(long)]
        session: bool,
        /// Allow every ordinary page action on that site until the session ends.
        #[arg(long)]
        site: bool,
        /// With --site: hold each form, POST, PUT, PATCH and DELETE of that site until you have seen it.
        #[arg(long, requires = "site")]
        confirm_sends: bool,
        /// As --site --confirm-sends, and for good: it writes a rule into guichet.toml.
        #[arg(long, conflicts_with = "session")]
        always: bool,
    },
    /// Refuse a call.
    Deny {
        id: String,
        /// Told to the agent.
        #[arg(long)]
        reason: Option<String>,
    },
    /// Show each request as it comes and, on a terminal, take the answer.
    Watch {
        /// Print each request as a line of JSON, and take no answers.
        #[arg(long)]
        json: bool,
    },
}

#[derive(Subcommand)]
pub(crate) enum AuditCommand {
    /// List calls and refusals, newest first.
    List {
        /// Only refusals and failures.
        #[arg(long)]
        errors: bool,
        /// Only rows that hold this text.
        #[arg(long, value_name = "TEXT")]
        search: Option<String>,
        /// 0 lists all.
        #[arg(long, value_name = "N", default_value_t = 100)]
        limit: u32,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Print one call's record as JSON.
    Show {
        /// As `audit list` gives it.
        id: i64,
        /// Also decrypt what was masked of the agent's code and text. It may hold passwords.
        #[arg(long)]
        unmask: bool,
    },
    /// Print every row of every project as JSON Lines, or with --json as an array: oldest first, with its hashes.
    Export(OutputArgs),
    /// Check that no row was edited, removed or reordered.
    Verify,
}

#[derive(Subcommand)]
pub(crate) enum DomainCommand {
    /// Allow a domain.
    Add(DomainArgs),
    /// List the allowed domains at every level.
    List(OutputArgs),
    /// Stop allowing a domain.
    Remove(DomainArgs),
}

#[derive(Args)]
pub(crate) struct DomainArgs {
    /// Such as example.com, '*.example.com' or localhost:3000.
    #[arg(required = true, value_name = "PATTERN")]
    pub(crate) patterns: Vec<DomainPattern>,
    /// For every project, in config.toml.
    #[arg(long)]
    pub(crate) global: bool,
}

#[derive(Subcommand)]
pub(crate) enum AgentCommand {
    /// Declare an agent. It starts with no tools.
    Add {
        name: AgentName,
        /// Grant it all the tools of a server, such as browser.
        #[arg(long, value_name = "SERVER")]
        grant: Vec<String>,
    },
    /// Print a new token. Its earlier tokens stay valid.
    Token { name: AgentName },
    /// Revoke all of an agent's tokens.
    Revoke { name: AgentName },
    /// End an agent's sessions at once, and refuse its calls until it is resumed.
    Stop { name: AgentName },
    /// Let a stopped agent call again.
    Resume { name: AgentName },
    /// List the agents, their grants and how many tokens each has.
    List(OutputArgs),
}

impl Cli {
    pub(crate) fn from_arguments() -> Self {
        Self::parse_from(respell_powershell_flags(std::env::args_os().collect()))
    }
}

/// The command `powershell` takes flags as PowerShell spells them: in any case, cut short, or as `-Port:80`.
fn respell_powershell_flags(words: Vec<OsString>) -> Vec<OsString> {
    let is_command = |pair: &&[OsString]| pair[0] != "--project" && !pair[1].as_encoded_bytes().starts_with(b"-");
    if words.windows(2).find(is_command).is_none_or(|pair| pair[1] != "powershell") {
        return words;
    }
    words.into_iter().map(|word| word.to_str().and_then(respell_flag).map_or(word, OsString::from)).collect()
}

fn respell_flag(word: &str) -> Option<String> {
    const FLAGS: [(&str, &str); 3] =
        [("port", "--port"), ("serverhost", "--server-host"), ("configfile", "--config-file")];
    let word = word.strip_prefix('-').filter(|word| !word.is_empty())?;
    let (name, value) = word.split_once(':').unwrap_or((word, ""));
    let (_, flag) = FLAGS.iter().find(|(whole_name, _)| whole_name.starts_with(&name.to_lowercase()))?;
    Some(if value.is_empty() { flag.to_string() } else { format!("{flag}={value}") })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn respell(line: &str) -> OsString {
        respell_powershell_flags(line.split(' ').map(OsString::from).collect()).join(" ".as_ref())
    }

    #[test]
    fn powershells_spelling_of_a_flag_is_taken() {
        assert_eq!(respell("guichet powershell -PORT:80 -Server a"), "guichet powershell --port=80 --server-host a");
    }

    #[test]
    fn other_commands_keep_their_flags() {
        assert_eq!(respell("guichet --project powershell serve -p"), "guichet --project powershell serve -p");
    }
}
