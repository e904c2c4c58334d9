//! The HTTP port: `/healthz`, `/metrics` and the read-only console.
//!
//! A request takes the broker's lock only to copy a [`view::View`], waits until what it copied is
//! on disk, and does the rest of its work on a blocking thread. Nothing here changes the state.

mod access;
mod api;
mod connection;
mod figures;
mod health;
mod messages;
mod metrics;
mod survey;
mod text;
mod view;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};

use crate::log::Damage;
use crate::server::Shared;
use access::Door;
use view::Viewer;

pub use connection::site;

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const SVG: &str = "image/svg+xml";

/// The console's files, as path, type and content.
const ASSETS: [(&str, &str, &str); 13] = [
    ("/", HTML, include_str!("console/index.html")),
    ("/style.css", CSS, include_str!("console/style.css")),
    ("/content.css", CSS, include_str!("console/content.css")),
    ("/icon.svg", SVG, include_str!("console/icon.svg")),
    ("/main.js", SCRIPT, include_str!("console/main.js")),
    ("/dom.js", SCRIPT, include_str!("console/dom.js")),
    ("/route.js", SCRIPT, include_str!("console/route.js")),
    ("/health.js", SCRIPT, include_str!("console/health.js")),
    ("/format.js", SCRIPT, include_str!("console/format.js")),
    ("/chart.js", SCRIPT, include_str!("console/chart.js")),
    ("/overview.js", SCRIPT, include_str!("console/overview.js")),
    ("/stream.js", SCRIPT, include_str!("console/stream.js")),
    ("/messages.js", SCRIPT, include_str!("console/messages.js")),
];

/// The browser is to load nothing from elsewhere, and to turn no string into markup.
const CONTENT_POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; \
                              frame-ancestors 'none'; require-trusted-types-for 'script'";

/// Why a request is not served. Its text is the body of the response.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{0}")]
    BadRequest(&'static str),
    #[error("Log in with the name and password of a Millrace user.")]
    Unauthorized,
    #[error("{0}")]
    Forbidden(String),
    #[error("There is no such {0}.")]
    NotFound(&'static str),
    #[error("{0}")]
    Unavailable(&'static str),
    #[error("{0}. Run `millrace check` on the data directory.")]
    Damaged(#[from] Damage),
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let body = format!("{self}\n");
        let status = match self {
            Self::Unauthorized => {
                let challenge = r#"Basic realm="Millrace", charset="UTF-8""#;
                let headers = [(header::WWW_AUTHENTICATE, challenge)];
                return (StatusCode::UNAUTHORIZED, headers, body).into_response();
            }
            Self::BadRequest(_) => StatusCode::BAD_REQUEST,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Damaged(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, body).into_response()
    }
}

fn router(shared: Arc<Shared>) -> Router {
    let door = Arc::new(shared.with(|broker| Door::new(&broker.services)));
    let assets = (ASSETS.into_iter()).fold(Router::new(), |router, (path, kind, content)| {
        router.route(path, asset(kind, content))
    });
    assets
        .route("/metrics", get(metrics::scrape))
        .route("/api/streams", get(api::streams))
        .route("/api/stream", get(api::stream))
        .route("/api/consumers", get(api::consumers))
        .route("/api/pending", get(api::pending))
        .route("/api/messages", get(messages::page))
        // Only what is added after this layer is open to everyone.
        .layer(from_fn_with_state(door, access::admit))
        .route("/healthz", get(healthz))
        .layer(map_response(harden))
        .with_state(Viewer::new(shared))
}

fn asset(kind: &'static str, content: &'static str) -> MethodRouter<Viewer> {
    get(([(header::CONTENT_TYPE, kind)], content))
}

async fn healthz(State(viewer): State<Viewer>) -> Result<&'static str, Error> {
    viewer.check_progress().await.map(|()| "ok\n")
}

async fn harden(mut response: Response) -> Response {
    let resource_policy = HeaderName::from_static("cross-origin-resource-policy");
    let headers = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (resource_policy, "same-origin"),
    ];
    let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}
