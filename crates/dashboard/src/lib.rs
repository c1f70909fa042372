//! The dashboard's files, which are inside the binary.

pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'";

pub struct Asset {
    pub content_type: &'static str,
    pub body: &'static [u8],
}

pub fn asset(path: &str) -> Option<Asset> {
    (path == "/").then_some(Asset { content_type: "text/html; charset=utf-8", body: b"" })
}
