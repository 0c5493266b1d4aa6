//! Defines `secret_list`, `secret_set` and `secret_delete`, and the tool behind `g.secrets.getSecret`.

use guichet_core::{
    error::{Refusal, ToolError, ToolResult},
    policy::flow::Source,
    secret::Secret,
    spec::{Audience, Masking, ToolPolicy, Visibility, binding::Binding},
    tool::{
        builtin::{Builtin, ServerDefinition},
        call::{Call, CallInspection, Origin},
        output::{Done, Reply},
    },
};
use guichet_store::Store;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::replies::Deleted;

const READS: ToolPolicy = ToolPolicy::READS.audience(Audience::NotThePublic);
const ACTS: ToolPolicy = ToolPolicy::ACTS.audience(Audience::NotThePublic).trusted();

pub(crate) fn add_all(server: &mut ServerDefinition<Store>) {
    server.add::<SecretList>().add::<SecretSet>().add::<SecretDelete>().add::<SecretGet>();
}

/// Lists the secrets' names and the hosts that each may go to, for fill_secret and http_request. No value is shown.
#[derive(Deserialize, JsonSchema)]
struct SecretList {}

#[derive(Serialize, JsonSchema)]
struct SecretSummaries {
    secrets: Vec<SecretSummary>,
}

#[derive(Serialize, JsonSchema)]
struct SecretSummary {
    name: String,
    hosts: Vec<String>,
    /// Who set it: operator, or an agent.
    owner: String,
}

impl Reply for SecretSummaries {}

impl Builtin<Store> for SecretList {
    const NAME: &str = "secret_list";
    const POLICY: ToolPolicy = READS.bound(&[Binding::direct("secrets.listSecrets()").gives("secrets")]);
    type Reply = SecretSummaries;

    async fn run(self, _: &Store, call: &Call) -> ToolResult<SecretSummaries> {
        let summarize = |Secret { name, hosts, owner, .. }: &Secret| SecretSummary {
            name: name.to_string(),
            hosts: hosts.iter().map(ToString::to_string).collect(),
            owner: owner.to_string(),
        };
        Ok(SecretSummaries { secrets: call.secrets.all().map(summarize).collect() })
    }
}

/// Keeps a secret in the vault. It can be used by its name from then on, and never read back.
#[derive(Deserialize, JsonSchema)]
struct SecretSet {
    /// Such as SHOP_TOKEN.
    name: String,
    /// At least 4 characters.
    value: String,
    /// The hosts that it may be sent to, such as api.example.com.
    #[schemars(length(max = 100))]
    hosts: Option<Vec<String>>,
}

impl SecretSet {
    fn to_secret(&self, call: &Call) -> ToolResult<Secret> {
        let hosts = self.hosts.iter().flatten().map(|host| host.parse()).collect::<Result<_, _>>();
        let hosts = hosts.map_err(|error| ToolError::invalid(format!("{error}")))?;
        Ok(Secret::new(self.name.parse()?, hosts, call.author(), &self.value))
    }
}

/// The vault makes the same check. This one spares the operator a question about a change that the vault would refuse.
fn check_owner(call: &Call, name: &str) -> ToolResult<CallInspection> {
    match call.secrets.get(&name.parse()?) {
        Ok(secret) if secret.owner != call.author() && call.caller_context.origin == Origin::Mcp => {
            Err(ToolError::refused(
                Refusal::Blocked,
                format!("The secret {name} was set by {}, and is not yours to replace or delete.", secret.owner),
            ))
        }
        _ => Ok(CallInspection::default()),
    }
}

impl Builtin<Store> for SecretSet {
    const NAME: &str = "secret_set";
    const POLICY: ToolPolicy = ACTS.sensitive(&["value"]).bound(&[Binding::direct("secrets.setSecret(name, value)")]);
    type Reply = Done;

    async fn inspect(&self, _: &Store, call: &Call) -> ToolResult<CallInspection> {
        self.to_secret(call)?;
        check_owner(call, &self.name)
    }

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Done> {
        store.vault.set(call.project_name(), &self.to_secret(call)?).await?;
        Ok(Done::new(format!("Set the secret {}.", self.name)))
    }
}

/// Deletes a secret that you have set.
#[derive(Deserialize, JsonSchema)]
struct SecretDelete {
    /// From secret_list.
    name: String,
}

impl Builtin<Store> for SecretDelete {
    const NAME: &str = "secret_delete";
    const POLICY: ToolPolicy = ACTS.bound(&[Binding::direct("secrets.deleteSecret(name)").gives("deleted")]);
    type Reply = Deleted;

    async fn inspect(&self, _: &Store, call: &Call) -> ToolResult<CallInspection> {
        check_owner(call, &self.name)
    }

    async fn run(self, store: &Store, call: &Call) -> ToolResult<Deleted> {
        Ok(Deleted { deleted: store.vault.delete(call.project_name(), &self.name.parse()?, &call.author()).await? })
    }
}

/// Gives a secret's value to a script that the operator started. It throws in any other.
#[derive(Deserialize, JsonSchema)]
struct SecretGet {
    /// From secret_list.
    name: String,
}

#[derive(Serialize, JsonSchema)]
struct SecretValue {
    value: String,
}

impl Reply for SecretValue {}

impl Builtin<Store> for SecretGet {
    const NAME: &str = "secret_get";
    const POLICY: ToolPolicy = ToolPolicy { masking: Masking::Nothing, visibility: Visibility::Unlisted, ..READS }
        .secret_result()
        .bound(&[Binding::direct("secrets.getSecret(name)").gives("value")]);
    type Reply = SecretValue;

    async fn inspect(&self, _: &Store, call: &Call) -> ToolResult<CallInspection> {
        if call.caller_context.origin == Origin::Operator && call.is_nested() {
            Ok(CallInspection::default())
        } else {
            Err(ToolError::refused(
                Refusal::Blocked,
                "A secret's value is given only to a script that the operator started, and never when the origin is \
                 Mcp. Use it by its name, with secretHeaders or fill_secret.",
            ))
        }
    }

    async fn run(self, store: &Store, call: &Call) -> ToolResult<SecretValue> {
        self.inspect(store, call).await?;
        call.note_source(Source::Secrets);
        Ok(SecretValue { value: call.secrets.get(&self.name.parse()?)?.expose().to_owned() })
    }
}
