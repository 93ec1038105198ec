//! `plimsoll token`: manages the tokens of the HTTP API.

use std::io::Write;

use anyhow::Result;
use plimsoll::operations::tokens::{self, Access};
use plimsoll::store::Store;
use serde_json::json;

use super::Exit;
use crate::context::Context;
use crate::output::{Listing, log, text, write_json};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Create a token and print it, only this once. The server then requires a token of everyone
    Create {
        /// A name that says who holds the token, or what it is for
        name: String,
        /// Let the token run and pause nodes and push data. Without this it can only read
        #[arg(long)]
        operator: bool,
    },
    /// List the tokens, without their secrets
    List,
    /// Revoke a token with immediate effect
    Revoke {
        /// The name of the token
        name: String,
    },
    /// Let a server on loopback admit everyone again from its next start. Revoke every token first
    Open,
}

pub(super) fn execute(action: &Action, context: &mut Context<'_>) -> Result<Exit> {
    let store = context.open_for_store()?.store()?;
    match action {
        Action::Create { name, operator } => {
            let access = if *operator {
                Access::Operator
            } else {
                Access::ReadOnly
            };
            create(&*store, name, access, context)?;
        }
        Action::List => list(&*store, context)?,
        Action::Revoke { name } => revoke(&*store, name, context)?,
        Action::Open => open(&*store, context)?,
    }
    Ok(Exit::Success)
}

fn create(store: &dyn Store, name: &str, access: Access, context: &mut Context<'_>) -> Result<()> {
    let secret = tokens::create(store, name, access, context.clock.now())?;
    if context.wants_json() {
        let created = json!({ "name": name, "access": access, "token": secret });
        write_json(&mut context.out, &created)?;
    } else {
        writeln!(context.out, "{secret}")?;
    }
    log::info("save this token now; it cannot be shown again, since only its hash is stored");
    Ok(())
}

fn list(store: &dyn Store, context: &mut Context<'_>) -> Result<()> {
    let header = ["name", "access", "created"];
    let mut listing = Listing::new(&mut context.out, context.format, "tokens", &header)?;
    for token in tokens::list(store)? {
        let access = json!(token.access);
        let cells = [
            token.name.as_str(),
            access.as_str().unwrap_or_default(),
            &text::time(token.created_at),
        ];
        listing.row(&cells, &token)?;
    }
    listing.finish()
}

fn revoke(store: &dyn Store, name: &str, context: &mut Context<'_>) -> Result<()> {
    tokens::revoke(store, name)?;
    if context.wants_json() {
        write_json(&mut context.out, &json!({ "revoked": name }))?;
    } else {
        writeln!(context.out, "The token is revoked.")?;
    }
    if tokens::list(store)?.is_empty() {
        log::info("it was the last, so nobody is admitted until `token create` or `token open`");
    }
    Ok(())
}

fn open(store: &dyn Store, context: &mut Context<'_>) -> Result<()> {
    tokens::open(store)?;
    if context.wants_json() {
        return write_json(&mut context.out, &json!({ "open": true }));
    }
    writeln!(
        context.out,
        "From its next start, a server on loopback lets whoever reaches it operate."
    )?;
    Ok(())
}
