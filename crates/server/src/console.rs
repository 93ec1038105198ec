//! Serves the web console's files, which are compiled into the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

/// Pairs the URL path of each file in `console/` with its content.
macro_rules! console_files {
    ($($name:literal,)*) => {
        &[$((concat!("/", $name), include_str!(concat!("../console/", $name))),)*]
    };
}

const FILES: &[(&str, &str)] = console_files![
    "index.html",
    "icon.svg",
    "style.css",
    "flow.css",
    "app.js",
    "api.js",
    "dom.js",
    "format.js",
    "components.js",
    "flow/layout.js",
    "flow/draw.js",
    "flow/viewport.js",
    "flow/picture.js",
    "pages/home.js",
    "pages/graph.js",
    "pages/jobs.js",
    "pages/node.js",
    "pages/calendar.js",
    "pages/check.js",
    "pages/chart.js",
    "pages/records.js",
    "pages/notifications.js",
];

/// Adds a route for each file. The files hold no data, so they need no token.
pub(crate) fn mount(mut router: Router) -> Router {
    for &(path, content) in FILES {
        let headers = [(CONTENT_TYPE, content_type(path))];
        let respond = async move || (headers, content);
        router = router.route(path.trim_end_matches("index.html"), get(respond));
    }
    router
}

fn content_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}
