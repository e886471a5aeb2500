//! What every page has. A page needs no script and no other file.

pub fn escape(text: &str) -> String {
    tickwire::escaped(text)
        .to_string()
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

/// Nothing, if there is no content.
pub fn section(title: &str, content: &str) -> String {
    if content.is_empty() { String::new() } else { format!("<h2>{}</h2>{content}", escape(title)) }
}

/// A row of large figures, each over its label.
pub fn tiles<'a>(tiles: impl Iterator<Item = (String, &'a str)>) -> String {
    let tiles: String =
        tiles.map(|(value, label)| format!("<div><b>{}</b>{label}</div>", escape(&value))).collect();
    format!(r#"<div class="tiles">{tiles}</div>"#)
}

pub fn document(title: &str, more_style: &str, body: &str) -> String {
    let (title, style) = (escape(title), include_str!("page.css"));
    format!(
        r#"<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title><style>{style}{more_style}</style>
<h1>{title}</h1>{body}</html>
"#
    )
}
