//! Every schema, built in or the user's.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::error::{LookupError, SchemaError};
use super::facts::Patterns;
use super::load::Loader;
use super::old_names::OldSchemas;
use super::{Schema, Version};
use crate::prom::canonical;

macro_rules! embedded {
    ($($file:literal),* $(,)?) => {
        [$((concat!("config/schemas/", $file), include_str!(concat!("../../config/schemas/", $file)))),*]
    };
}

/// In loading order: a later file's sources are preferred.
pub(super) const BUILT_IN: &[(&str, &str)] = &embedded![
    "common.yaml",
    "vllm/server.yaml",
    "vllm/core.yaml",
    "vllm/features.yaml",
    "vllm/connectors.yaml",
    "vllm/offload.yaml",
    "triton/server.yaml",
    "triton/core.yaml",
    "triton/backends.yaml",
    "jetstream.yaml",
    "sglang.yaml",
    "dynamo.yaml",
    "trtllm.yaml",
    "llamacpp.yaml",
    "tgi.yaml",
    "vllm/router.yaml",
    "errors/common.yaml",
    "errors/vllm.yaml",
    "errors/triton.yaml",
    "errors/sglang.yaml",
    "errors/dynamo.yaml",
    "errors/trtllm.yaml",
    "errors/tgi.yaml",
    "dcgm.yaml",
    "amd_gpu.yaml",
];

#[derive(Debug, Default)]
pub struct Catalog {
    schemas: Vec<Arc<Schema>>,
    groups: Vec<String>,
    /// The families that a language runtime or client library adds to any page.
    runtime: Vec<Patterns>,
    /// Each schema's prefixes in canonical form.
    prefixes: Vec<Vec<String>>,
    old_schemas: OldSchemas,
}

impl Catalog {
    /// The built-in schemas, then the user's files as (path, text), in order.
    pub fn load(files: &[(String, String)]) -> Result<Self, SchemaError> {
        let mut loader = Loader::default();
        for (path, text) in BUILT_IN {
            loader.add_built_in(path, text)?;
        }
        let mut old_schemas = OldSchemas::released();
        for (path, text) in files {
            loader.add_users(path, text, &mut old_schemas)?;
        }
        let (schemas, runtime) = loader.finish()?;
        let rules = schemas.iter().flat_map(|schema| &schema.metrics);
        let groups: BTreeSet<_> = rules.map(|rule| rule.group.as_str()).chain(["runtime"]).collect();
        let prefixes = schemas
            .iter()
            .map(|schema| schema.facts.prefixes.iter().map(|prefix| canonical(prefix)).collect());
        Ok(Self {
            groups: groups.into_iter().map(str::to_owned).collect(),
            prefixes: prefixes.collect(),
            schemas: schemas.into_iter().map(Arc::new).collect(),
            runtime,
            old_schemas,
        })
    }

    pub fn schemas(&self) -> &[Arc<Schema>] {
        &self.schemas
    }

    pub(super) fn old_schemas(&self) -> &OldSchemas {
        &self.old_schemas
    }

    pub fn get(&self, server: &str) -> Option<&Arc<Schema>> {
        self.schemas.iter().find(|schema| schema.server == server)
    }

    /// [`Self::get`] for what a user typed.
    pub fn named(&self, server: &str) -> Result<&Arc<Schema>, LookupError> {
        self.get(server).ok_or_else(|| LookupError::Server {
            server: server.to_owned(),
            known: self.schemas.iter().map(|schema| schema.server.clone()).collect(),
        })
    }

    /// Every group that settings may name.
    pub fn groups(&self) -> Vec<&str> {
        self.groups.iter().map(String::as_str).collect()
    }

    /// Whether any schema, under any of its prefixes, has a family with this canonical name.
    pub fn knows(&self, key: &str) -> bool {
        let mut schemas = self.schemas.iter().zip(&self.prefixes);
        schemas.any(|(schema, prefixes)| {
            prefixes.iter().any(|prefix| schema.facts.position(prefix, key).is_some())
        })
    }

    /// Whether an unmapped family with this canonical name belongs to the `runtime` group.
    pub fn is_runtime(&self, key: &str) -> bool {
        self.runtime.iter().any(|patterns| patterns.matches(key))
    }

    /// Checks a target's `server` and `version` settings.
    pub fn check_pins(&self, server: Option<&str>, version: Option<&str>) -> Result<(), LookupError> {
        let schema = server.map(|server| self.named(server)).transpose()?;
        let Some(version) = version else { return Ok(()) };
        Version::from_user(version)?;
        if let Some(schema) = schema {
            schema.facts.releases.resolve(version)?;
        }
        Ok(())
    }
}
