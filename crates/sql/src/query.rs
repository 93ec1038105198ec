//! A model's query: what it reads, how it is prepared, and where in it an error is.

use plimsoll_contract::{Column, JobError, Schema};
use plimsoll_invalidation::Zone;
use plimsoll_runtime::{JobContext, Setup, suggestion};
use rusqlite::types::Value;
use rusqlite::{Error, ErrorCode, Statement};

use crate::analysis::analyse;
use crate::session::{Session, quoted};
use crate::tables::{declared, type_named};

const MAX_BYTES: usize = 1 << 20;
const ONLY_READS: &str = "a model is one query, which can only read";
const PARAMETERS: [&str; 3] = [":execution_date", ":partition_start", ":partition_end"];

pub(crate) struct Query {
    pub(crate) text: String,
    /// Its file, or the project file with the line.
    origin: String,
    is_inline: bool,
    /// The datasets that it reads rows of, in order.
    pub(crate) tables: Vec<String>,
    /// Those whose completeness it asks for.
    pub(crate) asked: Vec<String>,
    rewritten: Option<(String, String)>,
    /// Whether it was parsed, and has nothing to make exact.
    is_understood: bool,
}

impl Query {
    pub(crate) fn new(text: String, origin: String, is_inline: bool) -> Self {
        Self {
            text,
            origin,
            is_inline,
            tables: Vec::new(),
            asked: Vec::new(),
            rewritten: None,
            is_understood: false,
        }
    }

    /// Finds what it reads, or says why it cannot run whatever its tables hold.
    pub(crate) fn examine(&mut self, setup: &Setup<'_>) -> Result<(), String> {
        if self.text.len() > MAX_BYTES || self.text.contains('\0') {
            return Err(self.fault(
                None,
                format!("a query is text of at most {} MiB", MAX_BYTES >> 20),
            ));
        }
        let missed = self
            .missing_tables()
            .map_err(|error| self.explain(&error, []))?;
        let analysis = analyse(&self.text).unwrap_or_default();
        if analysis.writes {
            return Err(self.fault(None, ONLY_READS));
        }
        for parts in analysis
            .tables
            .into_iter()
            .chain(missed.into_iter().map(|name| vec![name]))
        {
            let name = Some(parts.join("."))
                .filter(|name| !name.contains(['.', '/']))
                .ok_or_else(|| {
                    let cause = format!(
                        "`{}` is not one of this account's datasets, which go by their names alone",
                        parts.join(".")
                    );
                    self.fault(parts.first().and_then(|first| self.text.find(first)), cause)
                })?;
            let name = setup.node_named(&name).map_or(name, String::from);
            if !self.tables.contains(&name) {
                self.tables.push(name);
            }
        }
        (self.asked, self.rewritten, self.is_understood) =
            (analysis.asked, analysis.rewritten, analysis.is_exact);
        Ok(())
    }

    /// SQLite judges the syntax. It also names tables, until it needs their columns, for syntax that only it knows.
    fn missing_tables(&self) -> rusqlite::Result<Vec<String>> {
        let (mut session, mut tables) = (Session::open(&Zone::default(), None)?, Vec::new());
        loop {
            session.seal()?;
            let Err(error) = session.db.prepare(&self.text).map(drop) else {
                return Ok(tables);
            };
            let Some(name) = message(&error)
                .strip_prefix("no such table: ")
                .map(String::from)
            else {
                return if tables.is_empty() {
                    Err(error)
                } else {
                    Ok(tables)
                };
            };
            session.unseal()?;
            let made = session
                .db
                .execute_batch(&format!("CREATE TABLE {} (_)", quoted(&name)));
            tables.push(name);
            if made.is_err() {
                return Ok(tables);
            }
        }
    }

    /// The columns that it would give from tables like these, with the types that need no rows to tell.
    pub(crate) fn outline(&self, tables: &[(&str, &Schema)]) -> Result<Vec<Column>, String> {
        let names = || {
            tables
                .iter()
                .flat_map(|(_, schema)| schema.current_columns())
                .map(|(_, column)| column.name.as_str())
        };
        let columns = || {
            let mut session = Session::open(&Zone::default(), None)?;
            for (name, schema) in tables {
                let columns = schema.current_columns().map(|(_, own)| {
                    format!("{} {}", quoted(&own.name), declared(own.kind.as_ref()))
                });
                session.db.execute_batch(&format!(
                    "CREATE TABLE {} ({})",
                    quoted(name),
                    Vec::from_iter(columns).join(", ")
                ))?;
            }
            session.seal()?;
            let statement = session.db.prepare(&self.text)?;
            Ok(statement
                .columns()
                .map(|own| Column::new(own.name(), own.decl_type().and_then(type_named)))
                .collect())
        };
        columns().map_err(|error| self.explain(&error, names()))
    }

    /// The statement as written, which names the columns, and the one to run if that is another.
    pub(crate) fn prepare<'s>(
        &self,
        session: &'s Session,
        job: &JobContext,
    ) -> Result<(Statement<'s>, Option<Statement<'s>>), JobError> {
        let failed = |error| self.failure(&error, job);
        let mut written = session.db.prepare(&self.text).map_err(failed)?;
        if !written.readonly() || written.is_explain() > 0 || written.column_count() == 0 {
            return Err(JobError::permanent(self.fault(None, ONLY_READS)));
        }
        // The same program proves that printing the tree has lost nothing.
        let is_faithful = |plain: &str| {
            program(session, plain)
                .is_ok_and(|own| program(session, &self.text).is_ok_and(|written| own == written))
        };
        let mut exact = self
            .rewritten
            .as_ref()
            .filter(|(plain, _)| is_faithful(plain))
            .and_then(|(_, exact)| session.db.prepare(exact).ok());
        self.bind(exact.as_mut().unwrap_or(&mut written), job)?;
        Ok((written, exact))
    }

    /// Whether the query as written has arithmetic, which would be in double precision.
    pub(crate) fn reckons(&self, session: &Session) -> bool {
        let is_arithmetic = |step: &Vec<Value>| matches!(&step[1], Value::Text(code) if ["Add", "Subtract", "Multiply"].contains(&code.as_str()));
        !self.is_understood
            && program(session, &self.text).is_ok_and(|steps| steps.iter().any(is_arithmetic))
    }

    fn bind(&self, statement: &mut Statement<'_>, job: &JobContext) -> Result<(), JobError> {
        let values = job.partition().map(|(own, calendar)| {
            [
                calendar.execution_date(own.window.from),
                own.window.from.to_string(),
                own.window.to.to_string(),
            ]
        });
        for place in 1..=statement.parameter_count() {
            let name = statement.parameter_name(place).unwrap_or("?").to_owned();
            let cause = match (PARAMETERS.iter().position(|own| *own == name), &values) {
                (Some(known), Some(values)) => {
                    statement
                        .raw_bind_parameter(place, &values[known])
                        .map_err(|error| self.failure(&error, job))?;
                    continue;
                }
                (Some(_), None) => {
                    format!(
                        "`{name}` has a value only in a node with a `partition` that names no column"
                    )
                }
                (None, _) => format!(
                    "there is no parameter `{name}`; {}",
                    suggestion(&name, PARAMETERS)
                ),
            };
            return Err(JobError::permanent(
                self.fault(self.text.find(&name), cause),
            ));
        }
        Ok(())
    }

    pub(crate) fn failure(&self, error: &Error, job: &JobContext) -> JobError {
        let tables = self.tables.iter().filter_map(|name| job.input(name).ok());
        let cause = self.explain(
            error,
            tables
                .flat_map(|input| input.schema().current_columns())
                .map(|(_, column)| column.name.as_str()),
        );
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure | ErrorCode::OutOfMemory) => {
                JobError::temporary(cause)
            }
            _ => job
                .carry_on()
                .err()
                .unwrap_or_else(|| JobError::permanent(cause)),
        }
    }

    fn explain<'a>(&self, error: &Error, columns: impl IntoIterator<Item = &'a str>) -> String {
        let (cause, columns) = (message(error), Vec::from_iter(columns));
        let offset = if let Error::SqlInputError { offset, sql, .. } = error {
            usize::try_from(*offset).ok().filter(|_| *sql == self.text)
        } else {
            None
        };
        match cause
            .strip_prefix("no such column: ")
            .and_then(|name| name.split(" - ").next()?.rsplit('.').next())
        {
            Some(name) if !columns.is_empty() => self.fault(
                offset,
                format!(
                    "no such column: {name}; {}",
                    suggestion(name.trim_matches('"'), columns)
                ),
            ),
            _ if cause == "incomplete input" => {
                self.fault(Some(self.text.trim_end().len()), "the query ends too soon")
            }
            _ if cause == "not authorized" || matches!(error, Error::MultipleStatement) => {
                self.fault(offset, ONLY_READS)
            }
            _ => self.fault(offset, cause),
        }
    }

    /// `offset` is in bytes.
    pub(crate) fn fault(&self, offset: Option<usize>, cause: impl AsRef<str>) -> String {
        let (origin, cause) = (&self.origin, cause.as_ref());
        let Some(before) = offset.and_then(|offset| self.text.get(..offset)) else {
            return format!("{origin}: {cause}");
        };
        let (line, column) = (
            before.split('\n').count(),
            before.chars().rev().take_while(|&c| c != '\n').count() + 1,
        );
        if self.is_inline {
            format!("{origin}: line {line}, column {column} of the query: {cause}")
        } else {
            format!("{origin}:{line}:{column}: {cause}")
        }
    }
}

fn message(error: &Error) -> String {
    if let Error::SqlInputError { msg, .. } = error {
        msg.clone()
    } else {
        error.to_string()
    }
}

fn program(session: &Session, sql: &str) -> rusqlite::Result<Vec<Vec<Value>>> {
    // The eighth column is a comment.
    session
        .db
        .prepare(&format!("EXPLAIN {sql}"))?
        .raw_query()
        .mapped(|row| (0..7).map(|place| row.get(place)).collect())
        .collect()
}
