//! Declares a built-in tool as one struct: its fields are the arguments and its doc comment the description.

use std::{marker::PhantomData, sync::Arc};

use async_trait::async_trait;
use schemars::{
    JsonSchema, Schema, SchemaGenerator,
    generate::SchemaSettings,
    transform::{RecursiveTransform, Transform},
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{
    error::{ToolError, ToolResult},
    json::for_flattened_fields,
    spec::{Arguments, ToolPolicy, ToolSpec},
    tool::{
        Server, Tool,
        call::{ApprovalPreview, Call, CallInspection},
        output::{Output, Reply},
    },
};

/// Treats an empty string as absent, because models put one in an argument that they do not need.
pub fn given(argument: &Option<String>) -> Option<&str> {
    argument.as_deref().filter(|text| !text.is_empty())
}

/// A tool of the server whose shared state is `State`.
pub trait Builtin<State>: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const NAME: &'static str;
    const POLICY: ToolPolicy;
    type Reply: Reply;

    /// See [`Tool::inspect`].
    fn inspect(&self, _state: &State, _call: &Call) -> impl Future<Output = ToolResult<CallInspection>> + Send {
        async { Ok(CallInspection::default()) }
    }

    /// See [`Tool::describe`].
    fn describe(&self, _state: &State, _call: &Call) -> impl Future<Output = ToolResult<ApprovalPreview>> + Send {
        async { Ok(ApprovalPreview::default()) }
    }

    fn run(self, state: &State, call: &Call) -> impl Future<Output = ToolResult<Self::Reply>> + Send;
}

/// Describes the built-in tools of one server. [`Self::bind`] makes tools of them that can be called.
pub struct ServerDefinition<State> {
    name: &'static str,
    tools: Vec<(ToolSpec, Binder<State>)>,
}

type Binder<State> = fn(ToolSpec, Arc<State>) -> Arc<dyn Tool>;

impl<State: Send + Sync + 'static> ServerDefinition<State> {
    pub fn new(name: &'static str) -> Self {
        Self { name, tools: Vec::new() }
    }

    pub fn add<T: Builtin<State>>(&mut self) -> &mut Self {
        let spec = make_spec(self.name, T::NAME, T::POLICY, root_schema::<T>, root_schema::<T::Reply>);
        self.push(spec, |spec, state| Arc::new(BoundTool::<T, State> { spec, state, tool: PhantomData }));
        self
    }

    /// Many tools have the same reply, and they share one copy of its schema.
    fn push(&mut self, mut spec: ToolSpec, bind: Binder<State>) {
        if let Some((earlier, _)) = self.tools.iter().find(|(earlier, _)| earlier.output_schema == spec.output_schema) {
            spec.output_schema.clone_from(&earlier.output_schema);
        }
        self.tools.push((spec, bind));
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        self.tools.iter().map(|(spec, _)| spec.clone()).collect()
    }

    pub fn bind(&self, state: &Arc<State>) -> Server {
        let tools = self.tools.iter().map(|(spec, bind)| bind(spec.clone(), state.clone()));
        Server { name: self.name, tools: tools.collect() }
    }
}

type SchemaMaker = fn(SchemaGenerator) -> Schema;

fn root_schema<T: JsonSchema>(generator: SchemaGenerator) -> Schema {
    generator.into_root_schema_for::<T>()
}

/// This is not generic, so that the binary has one copy of it and not one for each tool.
fn make_spec(server: &str, name: &str, policy: ToolPolicy, input: SchemaMaker, output: SchemaMaker) -> ToolSpec {
    let (description, mut input) = flat_schema(input, SchemaSettings::draft2020_12());
    RecursiveTransform(drop_null_type).transform(&mut input);
    input.ensure_object().entry("properties").or_insert_with(|| Map::new().into());
    input.insert("additionalProperties".to_owned(), false.into());
    let (_, mut output) = flat_schema(output, SchemaSettings::draft2020_12().for_serialize());
    ToolSpec {
        name: name.to_owned(),
        server: server.to_owned(),
        description,
        input_schema: Arc::new(std::mem::take(input.ensure_object())),
        output_schema: Some(Arc::new(std::mem::take(output.ensure_object()))),
        policy,
        upstream: None,
    }
}

/// Gives a type's description, and its schema without `$ref`, which real clients mishandle.
fn flat_schema(make: SchemaMaker, mut settings: SchemaSettings) -> (String, Schema) {
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut schema = make(settings.with_transform(RecursiveTransform(tidy_for_clients)).into_generator());
    schema.remove("title");
    let description = schema.remove("description");
    let description = description.as_ref().and_then(Value::as_str).unwrap_or_default();
    (description.to_owned(), schema)
}

/// Joins the lines of a doc comment, and drops formats such as `uint32` that clients' validators do not know.
fn tidy_for_clients(schema: &mut Schema) {
    schema.remove("format");
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        // The official TypeScript client refuses the whole list if a property's schema is no object.
        for property in properties.values_mut().filter(|property| **property == true) {
            *property = Map::new().into();
        }
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

/// Makes an optional argument one that may only be left out, because some model APIs refuse `["string", "null"]`.
fn drop_null_type(schema: &mut Schema) {
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::Array(types)) = schema.get("type")
        && let [only, null] = &types[..]
        && null == "null"
    {
        schema.insert("type".to_owned(), only.clone());
    }
}

/// Makes a [`Tool`] of a [`Builtin`] and its server's state.
struct BoundTool<T, State> {
    spec: ToolSpec,
    state: Arc<State>,
    tool: PhantomData<fn() -> T>,
}

impl<T: Builtin<State>, State> BoundTool<T, State> {
    /// Deserializes the arguments. If that fails, it tries again with the numbers respelled for flattened structs.
    fn parse_arguments(&self, arguments: &Arguments) -> ToolResult<T> {
        T::deserialize(arguments).or_else(|error| {
            let respelled = for_flattened_fields(Some(&self.spec.input_schema), arguments);
            T::deserialize(&respelled).map_err(|_| ToolError::invalid(format!("{}: {error}.", T::NAME)))
        })
    }
}

#[async_trait]
impl<T: Builtin<State>, State: Send + Sync> Tool for BoundTool<T, State> {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn inspect(&self, call: &Call, arguments: &Arguments) -> ToolResult<CallInspection> {
        self.parse_arguments(arguments)?.inspect(&self.state, call).await
    }

    async fn describe(&self, call: &Call, arguments: &Arguments) -> ToolResult<ApprovalPreview> {
        self.parse_arguments(arguments)?.describe(&self.state, call).await
    }

    async fn run(&self, call: &Call, arguments: &Arguments) -> ToolResult<Output> {
        let mut reply = self.parse_arguments(arguments)?.run(&self.state, call).await?;
        let value = serde_json::to_value(&reply)
            .map_err(|error| ToolError::failed(format!("The result could not be written as JSON: {error}.")))?;
        Ok(Output {
            value,
            text: reply.text(),
            advice: reply.advice(),
            is_untrusted: reply.is_untrusted(),
            has_failed: reply.has_failed(),
            media: reply.take_media(),
            parts: Vec::new(),
        })
    }
}
