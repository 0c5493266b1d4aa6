//! Defines the part of a tool's declaration that tells the gate how to treat its calls.

use super::{Arguments, binding::Binding};

/// Tells the gate how to treat a tool. Start from [`Self::READS`], [`Self::MOVES`] or [`Self::ACTS`].
#[derive(Clone, Copy, Debug)]
pub struct ToolPolicy {
    pub effect: Effect,
    pub asks: ApprovalMode,
    pub audience: Audience,
    /// Whether even `local` needs a grant for the tool.
    pub is_off_until_granted: bool,
    /// The tool also answers to this name, unless a custom tool has it.
    pub alias: Option<&'static str>,
    pub trust: Trust,
    /// The audit log masks these arguments, unless the tool proves them harmless as it runs.
    pub sensitive: &'static [&'static str],
    /// Whether the operator's "all ordinary actions on this site" covers the tool.
    pub is_ordinary_page_action: bool,
    /// Whether the tool keeps its own replies within the result limit, so that they are never spilled.
    pub is_paged: bool,
    /// Whether the audit log masks the tool's result, as it must a cookie's value.
    pub has_secret_result: bool,
    pub masking: Masking,
    /// Whether the approval of a script covers the script's calls to this tool.
    pub is_covered_by_script: bool,
    /// Whether the tool runs code. The audit log keeps the code whole, and an approval is bound to the files that the
    /// code names.
    pub runs_code: bool,
    /// Whether the tool replaces or deletes the file that its argument `path` names.
    pub writes_path: bool,
    /// Whether the tool hands the agent the project's data, which is private.
    pub reads_project_data: bool,
    /// Whether the tool bounds its own time, in place of its server's time-out.
    pub keeps_own_time: bool,
    /// Whether the tool works without its server's program, so that neither that one's breaker nor its node concerns it.
    pub is_standalone: bool,
    /// The functions of `g` that call the tool. If there are none, a script calls `g.server.toolName(options)`.
    pub bindings: &'static [Binding],
    pub visibility: Visibility,
    /// A resource that is read by calling this tool.
    pub resource: Option<Resource>,
}

/// Says what a call can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Changes nothing.
    Reads,
    /// Changes only the conversation's own state, such as which page it shows.
    Moves,
    /// May change the world.
    Acts,
}

/// Says when a call needs the operator's approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApprovalMode {
    /// The call runs unasked, unless a rule or a guard says otherwise.
    No,
    /// The call asks, unless a rule or an answer for the session allows it.
    ByDefault,
    /// The call asks, whatever the rules and the answers for the session allow.
    EveryTime,
}

/// Says which callers may use a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// An agent needs a grant for the tool's server.
    Granted,
    /// An agent needs that grant and a workspace.
    Identified,
    /// An agent needs that grant, and must not be on the `widget` surface.
    NotThePublic,
    /// An agent needs a grant for any server at all.
    AnyGrantedAgent,
    /// The tool is for the program that hosts an agent which has files. No ceiling or list of tools names it.
    FileTransfer,
    /// The tool stands for a page's request that waits for the operator. No list names it, and it needs no grant,
    /// since the action that led to it had one.
    HeldSend,
}

/// Says whether a tool's output is fenced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// The output holds text from outside, and is fenced.
    Untrusted,
    /// The output holds only text that Guichet wrote.
    OurOwnWords,
}

/// Says what is masked in a tool's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Masking {
    /// Both secrets and typed passwords are masked.
    All,
    /// A typed password stays, as it must in a file that may be written back.
    SecretsOnly,
    /// Nothing is masked. This is for the one tool whose result is a secret.
    Nothing,
}

/// Says which lists a tool is in. A tool can be called whether or not it is listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// The tool is only in the full list.
    Full,
    /// The tool is in both the full list and the compact one.
    Everyday,
    CompactOnly,
    /// The tool exists for its `g.*` spelling, or for an upstream's resources or prompts.
    Unlisted,
}

/// An MCP resource that is read by calling a built-in tool.
#[derive(Clone, Copy, Debug)]
pub struct Resource {
    /// The URI has `{id}` in it if `argument` is set.
    pub uri: &'static str,
    pub name: &'static str,
    /// The tool's argument that `{id}` fills.
    pub argument: Option<&'static str>,
}

impl Resource {
    /// Gives the arguments of the call that reads `uri`, if that is this resource.
    pub fn arguments_for(&self, uri: &str) -> Option<Arguments> {
        if let Some(argument) = self.argument
            && let Some((before, after)) = self.uri.split_once("{id}")
        {
            let id = uri.strip_prefix(before)?.strip_suffix(after)?;
            return Some(Arguments::from_iter([(argument.to_owned(), id.into())]));
        }
        if uri == self.uri { Some(Arguments::new()) } else { None }
    }
}

impl ToolPolicy {
    pub const READS: Self = Self {
        effect: Effect::Reads,
        asks: ApprovalMode::No,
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
        is_standalone: false,
        bindings: &[],
        visibility: Visibility::Full,
        resource: None,
    };
    pub const MOVES: Self = Self { effect: Effect::Moves, ..Self::READS };
    pub const ACTS: Self = Self { effect: Effect::Acts, asks: ApprovalMode::ByDefault, ..Self::READS };

    pub const fn asks(self, asks: ApprovalMode) -> Self {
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

    pub const fn standalone(self) -> Self {
        Self { is_standalone: true, ..self }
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_id_in_a_uri_becomes_the_tools_argument() {
        let resource = Resource { uri: "note://{id}/text", name: "note", argument: Some("note_id") };
        let arguments = |uri| resource.arguments_for(uri).map(Value::from);
        assert_eq!([arguments("note://7/text"), arguments("note://7")], [Some(json!({"note_id": "7"})), None]);
    }

    #[test]
    fn a_resource_without_an_argument_has_one_uri() {
        let resource = Resource { uri: "note://index", name: "index", argument: None };
        let arguments = |uri| resource.arguments_for(uri).map(Value::from);
        assert_eq!([arguments("note://index"), arguments("note://index/a")], [Some(json!({})), None]);
    }
}
