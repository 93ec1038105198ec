//! Validates request bodies against shapes that are compiled once.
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
use plimsoll_shacl::Shapes;
use plimsoll_shacl::rdf::vocab::{rdf, xsd};
use plimsoll_shacl::rdf::{GraphBuilder, Source, Term};
use serde_json::{Map, Value, json};

const SHAPES: &str = r#"
    @prefix sh: <http://www.w3.org/ns/shacl#> . @prefix : <urn:plant:> .
    [] sh:targetClass :Pump ;
       sh:property [ sh:name "tag" ; sh:path :tag ; sh:minCount 1 ; sh:pattern "^P-[0-9]+$" ] ,
                   [ sh:name "rating" ; sh:path :rating ; sh:maxInclusive 10 ] ."#;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    Ok(axum::serve(listener, app()?).await?)
}

fn app() -> Result<Router, plimsoll_shacl::Error> {
    let shapes = Shapes::read(Source::turtle("shapes", SHAPES))?;
    Ok(Router::new()
        .route("/pumps", post(add_pump))
        .with_state(Arc::new(shapes)))
}

async fn add_pump(State(shapes): State<Arc<Shapes>>, body: String) -> (StatusCode, Json<Value>) {
    let fields: Map<String, Value> = match serde_json::from_str(&body) {
        Ok(fields) => fields,
        Err(error) => {
            return (
                StatusCode::BAD_REQUEST,
                Json(json!({ "error": error.to_string() })),
            );
        }
    };
    let (mut graph, pump) = (GraphBuilder::new(), Term::Iri("urn:plant:request"));
    graph.insert([pump, Term::Iri(rdf::TYPE), Term::Iri("urn:plant:Pump")]);
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), String::from);
        let datatype = if value.is_number() {
            xsd::DOUBLE
        } else {
            xsd::STRING
        };
        graph.insert([
            pump,
            Term::Iri(&format!("urn:plant:{name}")),
            Term::typed(&text, datatype),
        ]);
    }
    match shapes.validate(&graph.build()) {
        Ok(report) if report.conforms() => (StatusCode::CREATED, Json(fields.into())),
        Ok(report) => {
            let problems = report.results().iter().map(
                |result| json!({ "field": result.rule().name(), "message": result.message() }),
            );
            (StatusCode::UNPROCESSABLE_ENTITY, Json(problems.collect()))
        }
        // What cannot be evaluated is never a pass.
        Err(error) => (
            StatusCode::INTERNAL_SERVER_ERROR,
            Json(json!({ "error": error.to_string() })),
        ),
    }
}

#[tokio::test]
async fn a_body_is_taken_only_if_it_conforms() {
    use std::io::Write;

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app().unwrap()).into_future());
    let send = move |body: &str| {
        let mut stream = std::net::TcpStream::connect(address).unwrap();
        write!(
            stream,
            "POST /pumps HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        std::io::read_to_string(stream).unwrap()
    };
    let [good, bad] = tokio::task::spawn_blocking(move || {
        [r#"{"tag": "P-1"}"#, r#"{"tag": "P-1", "rating": 12}"#].map(send)
    })
    .await
    .unwrap();
    assert!(
        good.contains(" 201 ")
            && bad.contains(" 422 ")
            && bad.ends_with(r#"[{"field":"rating","message":"must be at most 10"}]"#),
        "{bad}"
    );
}
