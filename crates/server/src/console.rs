//! The console's files.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! files {
    ($($name:literal)*) => { [$((concat!("/", $name), include_str!(concat!("../console/", $name)))),*] };
}

pub(crate) fn mount(router: Router) -> Router {
    let files = files! {
        "index.html" "icon.svg" "style.css" "flow.css" "app.js" "api.js" "dom.js" "words.js" "parts.js"
        "flow/layout.js" "flow/draw.js" "flow/viewport.js" "flow/picture.js"
        "pages/home.js" "pages/graph.js" "pages/jobs.js" "pages/node.js" "pages/calendar.js" "pages/check.js" "pages/chart.js"
        "pages/records.js" "pages/notifications.js"
    };
    files.into_iter().fold(router, |router, (path, text)| {
        let kind = match path.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        router.route(
            path.trim_end_matches("index.html"),
            get(async move || ([(CONTENT_TYPE, kind)], text)),
        )
    })
}
