//! The path of a tensor in a module, for the adapters that walk one.

/// Names joined by dots, such as `blocks.0.weight`.
#[derive(Debug, Default)]
pub struct Path {
    text: String,
    parents: Vec<usize>,
}

impl Path {
    /// Goes into the child `name`.
    pub fn push(&mut self, name: &str) {
        self.parents.push(self.text.len());
        self.text.extend([if self.text.is_empty() { "" } else { "." }, name]);
    }

    /// Goes back to the parent.
    pub fn pop(&mut self) {
        self.text.truncate(self.parents.pop().unwrap_or(0));
    }

    /// The path so far.
    pub fn as_str(&self) -> &str {
        &self.text
    }
}
