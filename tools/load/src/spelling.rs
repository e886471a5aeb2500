//! Helps with a name that is not known.

/// The most names that a message lists.
const MAX_LISTED: usize = 30;

/// Such as "did you mean `session`?" or, if no name is near, "there are name, share".
pub fn suggestion(name: &str, known: &[&str]) -> String {
    let name = name.to_lowercase();
    let distance = |known: &str| strsim::damerau_levenshtein(&name, &known.to_lowercase());
    match known.iter().map(|known| (distance(known), known)).min() {
        Some((..=2, nearest)) => format!("did you mean `{nearest}`?"),
        Some(_) if known.len() > MAX_LISTED => {
            format!("there are {} and more", known[..MAX_LISTED].join(", "))
        }
        Some(_) => format!("there are {}", known.join(", ")),
        None => "there are none".to_owned(),
    }
}
