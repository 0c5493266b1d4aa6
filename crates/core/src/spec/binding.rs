//! Declares how a script spells a call to a tool.

/// One function of `g`. The tool's other arguments follow the positional ones, in an object.
#[derive(Clone, Copy, Debug)]
pub struct Binding {
    /// Names the function and the tool's arguments that it takes by position, as in `store.get(collection, key)`.
    pub signature: &'static str,
    /// Whether the function returns its value, and not a promise.
    pub is_direct: bool,
    /// Names the field of the tool's result that the function returns. Without one, it returns the whole result.
    pub gives: Option<&'static str>,
    /// Names an argument and the text that the function always passes for it.
    pub fixed: Option<[&'static str; 2]>,
    /// Names an argument and the option that stands for it, where that is not the argument's name in camel case.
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
