//! How a script spells a call to a tool.

/// One function of `g`. The tool's other arguments follow the positional ones, in an object.
#[derive(Clone, Copy, Debug)]
pub struct Binding {
    /// Such as `store.get(collection, key)`, with the names of the tool's arguments.
    pub signature: &'static str,
    /// Whether it returns its value, and not a promise.
    pub is_direct: bool,
    /// The field of the tool's result that it gives, if not the whole.
    pub gives: Option<&'static str>,
    /// An argument, and the text that it always has.
    pub fixed: Option<[&'static str; 2]>,
    /// An argument, and the option that stands for it, where that is not its name in camel case.
    pub renamed: Option<[&'static str; 2]>,
}

impl Binding {
    pub const fn promise(signature: &'static str) -> Self {
        Self { signature, is_direct: false, gives: None, fixed: None, renamed: None }
    }

    pub const fn direct(signature: &'static str) -> Self {
        Self { is_direct: true, ..Self::promise(signature) }
    }

    pub const fn gives(self, field: &'static str) -> Self {
        Self { gives: Some(field), ..self }
    }

    pub const fn fixed(self, argument: &'static str, text: &'static str) -> Self {
        Self { fixed: Some([argument, text]), ..self }
    }

    pub const fn renamed(self, argument: &'static str, option: &'static str) -> Self {
        Self { renamed: Some([argument, option]), ..self }
    }
}
