//! What a query reads, and the same query with exact arithmetic.

use std::ops::ControlFlow;

use sqlparser::ast::{
    self, BinaryOperator as Operator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
    Statement, TableFactor, Visit, Visitor,
};
use sqlparser::dialect::SQLiteDialect;
use sqlparser::parser::{Parser, ParserOptions};

use crate::exact::{ADD, MULTIPLY, SUBTRACT};

/// SQLite has bounded the depth of the tree at 1,000 before it comes here, and each level takes large frames.
const STACK_BYTES: usize = 256 << 20;
const MAX_NESTING: usize = 200;

#[derive(Default)]
pub(crate) struct Analysis {
    /// Each name with its qualifiers, in order.
    pub(crate) tables: Vec<Vec<String>>,
    /// The datasets that it names in `completeness()`.
    pub(crate) asked: Vec<String>,
    pub(crate) writes: bool,
    /// The query as it is printed from its tree, and the same with exact arithmetic, if it has any.
    pub(crate) rewritten: Option<(String, String)>,
    /// Whether it has no arithmetic to make exact.
    pub(crate) is_exact: bool,
    /// The names of the common tables in scope, for each open query.
    scopes: Vec<Vec<String>>,
    /// The parser binds `||` and `->` less tightly than SQLite, so arithmetic beside them may be misread.
    is_misread: bool,
}

/// `None` if the parser does not know all of its syntax.
pub(crate) fn analyse(sql: &str) -> Option<Analysis> {
    let work = || {
        let parser = Parser::new(&SQLiteDialect {})
            .with_recursion_limit(MAX_NESTING)
            .with_options(ParserOptions::new().with_unescape(false));
        let (statements, mut analysis) = (
            parser.try_with_sql(sql).ok()?.parse_statements().ok()?,
            Analysis::default(),
        );
        let Ok([Statement::Query(mut query)]) = <[Statement; 1]>::try_from(statements) else {
            return Some(Analysis {
                writes: true,
                ..analysis
            });
        };
        let (_, plain) = (query.visit(&mut analysis), query.to_string());
        let _ = ast::visit_expressions_mut(&mut query, make_exact);
        let exact = query.to_string();
        analysis.is_exact = plain == exact;
        analysis.rewritten =
            Some((plain, exact)).filter(|_| !analysis.is_exact && !analysis.is_misread);
        Some(analysis)
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work)
            .ok()?
            .join()
            .ok()?
    })
}

impl Visitor for Analysis {
    type Break = ();

    fn pre_visit_statement(&mut self, _: &Statement) -> ControlFlow<()> {
        self.writes = true;
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        self.scopes.push(
            query
                .with
                .iter()
                .flat_map(|with| &with.cte_tables)
                .map(|table| table.alias.name.value.clone())
                .collect(),
        );
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &ast::Query) -> ControlFlow<()> {
        self.scopes.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table {
            name, args: None, ..
        } = factor
        {
            let parts = Vec::from_iter(
                name.0
                    .iter()
                    .filter_map(|part| Some(part.as_ident()?.value.clone())),
            );
            let is_common = matches!(&parts[..], [name] if self.scopes.iter().flatten().any(|own| own.eq_ignore_ascii_case(name)));
            self.tables.extend((!is_common).then_some(parts));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        let is_arithmetic = |expr: &Expr| {
            matches!(
                expr,
                Expr::BinaryOp {
                    op: Operator::Plus
                        | Operator::Minus
                        | Operator::Multiply
                        | Operator::Divide
                        | Operator::Modulo,
                    ..
                }
            )
        };
        match expr {
            Expr::BinaryOp {
                left,
                op: Operator::StringConcat | Operator::Arrow | Operator::LongArrow,
                right,
            } => {
                self.is_misread |= is_arithmetic(left) || is_arithmetic(right);
            }
            Expr::Function(ast::Function {
                name,
                args: FunctionArguments::List(list),
                ..
            }) if name.to_string().eq_ignore_ascii_case("completeness") => {
                if let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(value)))) =
                    list.args.first()
                {
                    self.asked.extend(value.clone().into_string());
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

fn make_exact(expr: &mut Expr) -> ControlFlow<()> {
    let is_long = |number: &str| {
        number.len() > 15 && number.parse::<i64>().is_err() && !number.contains(['e', 'E'])
    };
    let from_zero = |op, right| Expr::BinaryOp {
        left: Box::new(Expr::value(ast::Value::Number("0".into(), false))),
        op,
        right: Box::new(right),
    };
    match expr {
        Expr::UnaryOp {
            op: ast::UnaryOperator::Minus,
            expr: inner,
        } if !matches!(**inner, Expr::Value(_)) => {
            *expr = from_zero(
                Operator::Minus,
                std::mem::replace(&mut **inner, Expr::value(ast::Value::Null)),
            );
        }
        // SQLite would round it as it reads it.
        Expr::Value(value) if matches!(&value.value, ast::Value::Number(number, _) if is_long(number)) =>
        {
            *expr = from_zero(
                Operator::Plus,
                Expr::value(ast::Value::SingleQuotedString(value.to_string())),
            );
        }
        _ => {}
    }
    let Expr::BinaryOp { left, op, right } = expr else {
        return ControlFlow::Continue(());
    };
    let name = match op {
        // A window's frame must stay a constant.
        _ if [&**left, &**right].iter().all(
            |side| matches!(side, Expr::Value(value) if value.to_string().parse::<i32>().is_ok()),
        ) =>
        {
            None
        }
        Operator::Plus => Some(ADD),
        Operator::Minus => Some(SUBTRACT),
        Operator::Multiply => Some(MULTIPLY),
        _ => None,
    };
    if let Some(name) = name {
        let args = [left, right].map(|side| {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(std::mem::replace(
                &mut **side,
                Expr::value(ast::Value::Null),
            )))
        });
        *expr = Expr::Function(ast::Function {
            name: vec![Ident::new(name)].into(),
            uses_odbc_syntax: false,
            parameters: FunctionArguments::None,
            args: FunctionArguments::List(ast::FunctionArgumentList {
                duplicate_treatment: None,
                args: args.into(),
                clauses: Vec::new(),
            }),
            filter: None,
            null_treatment: None,
            over: None,
            within_group: Vec::new(),
        });
    }
    ControlFlow::Continue(())
}
