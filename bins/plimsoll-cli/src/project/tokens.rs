//! `token`.

use std::io::Write;

use anyhow::Result;
use plimsoll::server::tokens::{self, Access};
use serde_json::json;

use super::Opened;
use crate::Exit;
use crate::output::{self, Format, Listing, Out, say};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Make a token and print it, this once. From then on the server asks everyone for one
    Create {
        /// Whose it is, or what for
        name: String,
        /// Let it give orders and push entities; otherwise it is read-only
        #[arg(long)]
        operator: bool,
    },
    /// List them, without their secrets
    List,
    /// End one at once
    Revoke {
        /// Its name
        name: String,
    },
    /// Once every token is revoked, let a server on loopback admit everyone again, from its next start
    Open,
}

pub(crate) fn manage(
    opened: &Opened,
    action: &Action,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    let store = &*opened.store()?;
    match action {
        Action::Create { name, operator } => {
            let access = if *operator {
                Access::Operator
            } else {
                Access::ReadOnly
            };
            match tokens::create(store, name, access, opened.clock.now())? {
                token if format == Format::Json => output::json(
                    out,
                    &json!({ "name": name, "access": access, "token": token }),
                )?,
                token => writeln!(out, "{token}")?,
            }
            say("keep it: only its hash is stored");
        }
        Action::Revoke { name } => {
            tokens::revoke(store, name)?;
            if format == Format::Json {
                output::json(out, &json!({ "revoked": name }))?;
            } else {
                writeln!(out, "The token is revoked.")?;
            }
            if tokens::list(store)?.is_empty() {
                say("it was the last, so nobody is admitted until `token create` or `token open`");
            }
        }
        Action::Open => {
            tokens::open(store)?;
            if format == Format::Json {
                output::json(out, &json!({ "open": true }))?;
            } else {
                writeln!(
                    out,
                    "From its next start, a server on loopback lets whoever reaches it operate."
                )?;
            }
        }
        Action::List => {
            let mut listing = Listing::new(out, format, "tokens", &["name", "access", "created"])?;
            for token in tokens::list(store)? {
                listing.row(
                    &[
                        &token.name,
                        json!(token.access).as_str().unwrap_or_default(),
                        &format!("{:.0}", token.created_at),
                    ],
                    &token,
                )?;
            }
            listing.finish()?;
        }
    }
    Ok(Exit::Fine)
}
