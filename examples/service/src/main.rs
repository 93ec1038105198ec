//! A web service that validates request bodies against SHACL shapes.
//!
//! The shapes are compiled once, at startup. Each request's JSON object is turned into a small RDF
//! graph, and the response lists the constraints that the graph does not meet.
//!
//! ```sh
//! cargo run -p example-service
//! curl localhost:3000/pumps --data '{"tag": "P-101", "rating": 12}'
//! ```

use std::error::Error;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use plimsoll_shacl::rdf::vocab::{rdf, xsd};
use plimsoll_shacl::rdf::{GraphBuilder, MemoryGraph, Source, Term};
use plimsoll_shacl::{Report, Shapes};
use serde_json::{Map, Value, json};
use tokio::net::TcpListener;

const SHAPES: &str = r#"
    @prefix sh: <http://www.w3.org/ns/shacl#> .
    @prefix : <urn:plant:> .

    [] sh:targetClass :Pump ;
       sh:property [ sh:name "tag" ; sh:path :tag ; sh:minCount 1 ; sh:pattern "^P-[0-9]+$" ] ,
                   [ sh:name "rating" ; sh:path :rating ; sh:maxInclusive 10 ] .
"#;

type JsonResponse = (StatusCode, Json<Value>);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let listener = TcpListener::bind("127.0.0.1:3000").await?;
    axum::serve(listener, app()?).await?;
    Ok(())
}

fn app() -> Result<Router, plimsoll_shacl::Error> {
    let shapes = Shapes::read(Source::turtle("shapes", SHAPES))?;
    let router = Router::new()
        .route("/pumps", post(add_pump))
        .with_state(Arc::new(shapes));
    Ok(router)
}

/// Accepts a pump if it conforms to the shapes, and otherwise lists its problems.
async fn add_pump(State(shapes): State<Arc<Shapes>>, body: String) -> JsonResponse {
    let fields: Map<String, Value> = match serde_json::from_str(&body) {
        Ok(fields) => fields,
        Err(error) => return error_response(StatusCode::BAD_REQUEST, &error),
    };
    match shapes.validate(&pump_graph(&fields)) {
        Ok(report) if report.conforms() => (StatusCode::CREATED, Json(fields.into())),
        Ok(report) => (StatusCode::UNPROCESSABLE_ENTITY, Json(problems(&report))),
        // A constraint that cannot be evaluated must not count as a pass.
        Err(error) => error_response(StatusCode::INTERNAL_SERVER_ERROR, &error),
    }
}

/// Builds a graph of one `:Pump`, with a triple for each field that is not null.
fn pump_graph(fields: &Map<String, Value>) -> MemoryGraph {
    let pump = Term::Iri("urn:plant:request");
    let mut graph = GraphBuilder::new();
    graph.insert([pump, Term::Iri(rdf::TYPE), Term::Iri("urn:plant:Pump")]);

    for (name, value) in fields {
        let (text, datatype) = match value {
            Value::Null => continue,
            Value::String(text) => (text.clone(), xsd::STRING),
            Value::Number(number) => (number.to_string(), xsd::DOUBLE),
            other => (other.to_string(), xsd::STRING),
        };
        let predicate = format!("urn:plant:{name}");
        graph.insert([pump, Term::Iri(&predicate), Term::typed(&text, datatype)]);
    }
    graph.build()
}

/// Lists the report's results as a JSON array.
fn problems(report: &Report) -> Value {
    report
        .results()
        .iter()
        .map(|result| json!({ "field": result.rule().name(), "message": result.message() }))
        .collect()
}

fn error_response(status: StatusCode, error: &dyn Error) -> JsonResponse {
    (status, Json(json!({ "error": error.to_string() })))
}

#[cfg(test)]
mod tests {
    use std::io::{self, Write};
    use std::net::{SocketAddr, TcpStream};

    use super::{TcpListener, app};

    /// Posts `body` to the service, and returns the whole HTTP response.
    async fn post_pump(address: SocketAddr, body: &str) -> String {
        let length = body.len();
        let request = format!("POST /pumps HTTP/1.0\r\ncontent-length: {length}\r\n\r\n{body}");
        let exchange = move || {
            let mut stream = TcpStream::connect(address).unwrap();
            stream.write_all(request.as_bytes()).unwrap();
            io::read_to_string(stream).unwrap()
        };
        tokio::task::spawn_blocking(exchange).await.unwrap()
    }

    #[tokio::test]
    async fn a_body_is_accepted_only_if_it_conforms() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, app().unwrap()).into_future());

        let accepted = post_pump(address, r#"{"tag": "P-1"}"#).await;
        assert!(accepted.contains(" 201 "), "{accepted}");

        let rejected = post_pump(address, r#"{"tag": "P-1", "rating": 12}"#).await;
        let problems = r#"[{"field":"rating","message":"must be at most 10"}]"#;
        assert!(rejected.contains(" 422 "), "{rejected}");
        assert!(rejected.ends_with(problems), "{rejected}");
    }
}
