//! The part of a tool's declaration that tells the gate how to treat its calls.

use super::{Arguments, binding::Binding};

/// How the gate treats a tool. Start from `READS`, `MOVES` or `ACTS`.
#[derive(Clone, Copy, Debug)]
pub struct ToolPolicy {
    pub effect: Effect,
    pub asks: Asks,
    pub audience: Audience,
    /// Whether even `local` needs a grant for it.
    pub is_off_until_granted: bool,
    /// Another name that it answers to, unless a custom tool has that.
    pub alias: Option<&'static str>,
    pub trust: Trust,
    /// Arguments that the audit log masks, unless the tool proves them harmless as it runs.
    pub sensitive: &'static [&'static str],
    /// Whether the operator's "all ordinary actions on this site" covers it.
    pub is_ordinary_page_action: bool,
    /// Whether it keeps its own replies within the result limit, so that they are never spilled.
    pub is_paged: bool,
    /// Whether the audit log masks its result, as it must a cookie's value.
    pub has_secret_result: bool,
    pub masking: Masking,
    /// Whether the approval of a script covers it.
    pub is_covered_by_script: bool,
    /// Whether it runs code. The audit log keeps that whole, and an approval is bound to the files that it names.
    pub runs_code: bool,
    /// Whether it replaces or deletes the file that its argument `path` names.
    pub writes_path: bool,
    /// Whether it hands the agent the project's data, which is private.
    pub reads_project_data: bool,
    /// Whether it bounds its own time, in place of its server's time-out.
    pub keeps_own_time: bool,
    /// Without any, a script spells it `g.server.toolName(options)`.
    pub bindings: &'static [Binding],
    pub visibility: Visibility,
    /// A resource that is read by calling this tool.
    pub resource: Option<Resource>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Reads,
    /// Changes only the conversation's own state, such as which page it shows.
    Moves,
    /// May change the world.
    Acts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asks {
    No,
    /// Unless a rule or the session allows it.
    ByDefault,
    /// Whatever the rules and the session allow.
    EveryTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// Agents that are granted its server.
    Granted,
    /// The same, if they have a workspace.
    Identified,
    /// The same, but never on the `widget` surface.
    NotThePublic,
    /// Agents that are granted any server.
    AnyGrantedAgent,
    /// The programs that host agents which have files. No ceiling or list of tools names it.
    FileTransfer,
    /// A request of a page's that waits for the operator. The action that led to it was granted, and no list names it.
    HeldSend,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// The output holds text from outside, and is fenced.
    Untrusted,
    OurOwnWords,
}

/// What is masked in a tool's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Masking {
    All,
    /// A typed password stays, as it must in a file that may be written back.
    SecretsOnly,
    /// For the one tool whose result is a secret.
    Nothing,
}

/// Which lists a tool is in. It can be called whether or not it is listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Full,
    /// The full list and the compact one.
    Everyday,
    CompactOnly,
    /// It is there for its `g.*` spelling, or for an upstream's resources or prompts.
    Unlisted,
}

#[derive(Clone, Copy, Debug)]
pub struct Resource {
    /// A URI, with `{id}` in it if `argument` is set.
    pub uri: &'static str,
    pub name: &'static str,
    /// The tool's argument that `{id}` fills.
    pub argument: Option<&'static str>,
}

impl Resource {
    /// The arguments of the call that reads `uri`, if it is this resource.
    pub fn arguments_for(&self, uri: &str) -> Option<Arguments> {
        let Some((argument, (before, after))) = self.argument.zip(self.uri.split_once("{id}")) else {
            return (uri == self.uri).then(Arguments::new);
        };
        let id = uri.strip_prefix(before)?.strip_suffix(after)?;
        Some(Arguments::from_iter([(argument.to_owned(), id.into())]))
    }
}

impl ToolPolicy {
    pub const READS: Self = Self {
        effect: Effect::Reads,
        asks: Asks::No,
        audience: Audience::Granted,
        is_off_until_granted: false,
        alias: None,
        trust: Trust::Untrusted,
        sensitive: &[],
        is_ordinary_page_action: false,
        is_paged: false,
        has_secret_result: false,
        masking: Masking::All,
        is_covered_by_script: false,
        runs_code: false,
        writes_path: false,
        reads_project_data: false,
        keeps_own_time: false,
        bindings: &[],
        visibility: Visibility::Full,
        resource: None,
    };
    pub const MOVES: Self = Self { effect: Effect::Moves, ..Self::READS };
    pub const ACTS: Self = Self { effect: Effect::Acts, asks: Asks::ByDefault, ..Self::READS };

    pub const fn asks(self, asks: Asks) -> Self {
        Self { asks, ..self }
    }

    pub const fn audience(self, audience: Audience) -> Self {
        Self { audience, ..self }
    }

    pub const fn off_until_granted(self) -> Self {
        Self { is_off_until_granted: true, ..self }
    }

    pub const fn alias(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    pub const fn trusted(self) -> Self {
        Self { trust: Trust::OurOwnWords, ..self }
    }

    pub const fn sensitive(self, sensitive: &'static [&'static str]) -> Self {
        Self { sensitive, ..self }
    }

    pub const fn ordinary_page_action(self) -> Self {
        Self { is_ordinary_page_action: true, ..self.covered_by_script() }
    }

    pub const fn covered_by_script(self) -> Self {
        Self { is_covered_by_script: true, ..self }
    }

    pub const fn runs_code(self) -> Self {
        Self { runs_code: true, ..self }
    }

    pub const fn writes_path(self) -> Self {
        Self { writes_path: true, ..self }
    }

    pub const fn reads_project_data(self) -> Self {
        Self { reads_project_data: true, ..self }
    }

    pub const fn own_time(self) -> Self {
        Self { keeps_own_time: true, ..self }
    }

    pub const fn bound(self, bindings: &'static [Binding]) -> Self {
        Self { bindings, ..self }
    }

    pub const fn secret_result(self) -> Self {
        Self { has_secret_result: true, ..self }
    }

    pub const fn verbatim(self) -> Self {
        Self { masking: Masking::SecretsOnly, ..self }
    }

    pub const fn everyday(self) -> Self {
        Self { visibility: Visibility::Everyday, ..self }
    }

    pub const fn compact_only(self) -> Self {
        Self { visibility: Visibility::CompactOnly, ..self }
    }

    pub const fn paged(self) -> Self {
        Self { is_paged: true, ..self }
    }

    pub const fn resource(self, resource: Resource) -> Self {
        Self { resource: Some(resource), ..self }
    }
}
