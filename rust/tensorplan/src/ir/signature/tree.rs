//! A pytree spec: how flat inputs or outputs nest in Python's containers. The JSON parser caps its depth.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Deserialize)]
pub(crate) struct Tree {
    /// The container's registered name. A leaf has none.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub context: Value,
    #[serde(rename = "children_spec")]
    pub children: Vec<Tree>,
}

impl Tree {
    pub(crate) fn parse(spec: &str) -> Option<Self> {
        serde_json::from_str::<(u32, Self)>(spec).ok().map(|(_protocol, tree)| tree)
    }

    /// The key or field name of each child, where the context holds them.
    pub(crate) fn keys(&self) -> Option<Vec<Value>> {
        let context = match &self.context {
            Value::String(text) => serde_json::from_str(text).ok()?,
            other => other.clone(),
        };
        // A dict lists its keys, and a defaultdict has them in a field. A dataclass lists its fields that hold
        // something, and then those that are None.
        let lists = [Some(&context), context.get("dict_context"), context.get(0)];
        let fits = |keys: &&Vec<Value>| keys.len() == self.children.len() && !keys.iter().any(Value::is_array);
        lists.into_iter().flatten().filter_map(Value::as_array).find(fits).cloned()
    }
}

/// As Python would write the containers, with `*` for each leaf.
impl fmt::Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(kind) = &self.kind else { return f.write_str("*") };
        let keys = self.keys().unwrap_or_default();
        let child = |(place, child): (usize, &Self)| {
            keys.get(place).map_or_else(|| child.to_string(), |key| format!("{key}: {child}"))
        };
        let children = self.children.iter().enumerate().map(child).collect::<Vec<_>>().join(", ");
        match kind.as_str() {
            "builtins.tuple" if self.children.len() == 1 => write!(f, "({children},)"),
            "builtins.tuple" => write!(f, "({children})"),
            "builtins.list" => write!(f, "[{children}]"),
            "builtins.dict" => write!(f, "{{{children}}}"),
            _ => write!(f, "{}({children})", kind.rsplit('.').next().unwrap_or(kind)),
        }
    }
}
