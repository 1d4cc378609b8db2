//! From a response's body to text that a model can read.

use std::io;

use encoding_rs::{Encoding, UTF_8};

use crate::jobs::{Checked, Stop};

/// Wide enough that a paragraph is seldom broken, since each break costs a token.
const WIDTH: usize = 2000;
/// Browsers stop at this depth too. The renderer's work, and its stack, grow with it.
const MAX_DEPTH: usize = 512;

pub fn readable(body: &[u8], content_type: &str, stop: &Stop) -> io::Result<String> {
    let charset = content_type.split_once("charset=").and_then(|(_, rest)| rest.split(';').next());
    let encoding = charset.and_then(|name| Encoding::for_label(name.trim_matches('"').as_bytes())).unwrap_or(UTF_8);
    let text = encoding.decode(body).0;
    if text.contains('\0') || content_type.contains("pdf") {
        return Err(io::Error::other(format!("it is not text, but {content_type}")));
    }
    if !content_type.contains("html") {
        return Ok(text.into_owned());
    }
    let renderer = html2text::config::plain().raw_mode(true).allow_width_overflow().no_link_wrapping();
    let page = renderer.parse_html(Checked(text.as_bytes(), || stop.check())).map_err(io::Error::other)?;
    let mut layer = vec![page.document.clone()];
    for _ in 0..MAX_DEPTH {
        layer = layer.iter().flat_map(|node| node.children.borrow().clone()).collect();
    }
    if !layer.is_empty() {
        return Err(io::Error::other(format!("its elements are nested over {MAX_DEPTH} deep")));
    }
    renderer.dom_to_render_tree(&page).and_then(|tree| renderer.render_to_string(tree, WIDTH)).map_err(io::Error::other)
}
