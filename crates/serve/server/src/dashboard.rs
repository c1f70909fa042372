//! The dashboard's files, which are inside the binary.
//!
//! They are served as they are written, in `dashboard/assets`: plain ES modules, with no build step. The dashboard is a client of
//! the JSON API and of `/metrics` like any other, so the files hold no data and need no token.

use std::sync::LazyLock;

/// Only the server's own files and API. With no policy for trusted types, the browser refuses to parse text as markup.
pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub struct Asset {
    pub content_type: &'static str,
    pub body: &'static [u8],
}

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_bytes!(concat!("../dashboard/assets/", $name)))),*] };
}

const HTML: &str = "text/html; charset=utf-8";
const PAGE: &str = include_str!("../dashboard/assets/index.html");

const FILES: &[(&str, &[u8])] = files![
    "api.js",
    "charts.js",
    "dom.js",
    "format.js",
    "icon.svg",
    "main.js",
    "metrics.js",
    "page.css",
    "parts.css",
    "queries.js",
    "route.js",
    "times.js",
    "traffic.js",
    "ui.js",
    "views/disk.js",
    "views/events.js",
    "views/keys.js",
    "views/latency.js",
    "views/load.js",
    "views/members.js",
    "views/namespaces.js",
    "views/overview.js",
    "views/partitions.js",
    "views/sign-in.js",
    "views/sizing.js",
    "views/splits.js",
];

/// The page for `/`, and a file for `/dashboard/NAME`.
pub fn asset(path: &str) -> Option<Asset> {
    if path == "/" {
        return Some(Asset { content_type: HTML, body: PAGE.as_bytes() });
    }
    let wanted = path.strip_prefix("/dashboard/")?;
    let &(name, body) = FILES.iter().find(|(name, _)| *name == wanted)?;
    let content_type = match name.rsplit_once('.')?.1 {
        "js" => "text/javascript; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => return None,
    };
    Some(Asset { content_type, body })
}

/// The same page, marked so that it shows a proxy's views.
pub fn proxy_page() -> Asset {
    static MARKED: LazyLock<String> = LazyLock::new(|| PAGE.replace("<body>", "<body data-proxy>"));
    Asset { content_type: HTML, body: MARKED.as_bytes() }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn every_file_is_served_and_nothing_else() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("dashboard/assets");
        for entry in [root.clone(), root.join("views")].iter().flat_map(|folder| folder.read_dir().unwrap()) {
            let path = entry.unwrap().path();
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
            let wanted = !["views", "index.html", "types.d.ts"].contains(&name);
            let served = asset(&format!("/dashboard/{name}")).map(|asset| asset.body.to_vec());
            assert!(served == wanted.then(|| std::fs::read(&path).unwrap()), "{name}");
        }
        for path in ["", "/dashboard/", "/main.js", "/dashboard/../Cargo.toml", "/metrics"] {
            assert!(asset(path).is_none(), "{path}");
        }
    }
}
