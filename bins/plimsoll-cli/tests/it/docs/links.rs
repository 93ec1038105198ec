//! Checks that each link within the repository leads to a file, and to a heading if it names one.

use regex::Regex;

use super::Page;

#[test]
fn every_link_leads_somewhere() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]+))?\)").unwrap();
    let mut broken = Vec::new();
    for page in Page::all() {
        for found in link.captures_iter(&page.prose()) {
            let target = match &found[1] {
                "" => page.path.clone(),
                relative => page.path.with_file_name(relative),
            };
            let is_found = match found.get(2) {
                Some(anchor) if target.exists() => has_anchor(&Page::read(target), anchor.as_str()),
                _ => target.exists(),
            };
            if !is_found {
                broken.push(format!("{}: {}", page.name(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

fn has_anchor(page: &Page, wanted: &str) -> bool {
    let prose = page.prose();
    let mut headings = prose.lines().filter(|line| line.starts_with('#'));
    headings.any(|heading| anchor(heading) == wanted)
}

/// Works out a heading's anchor as GitHub does: lower case, no punctuation, and `-` for a space.
fn anchor(heading: &str) -> String {
    let mut text = heading.trim_start_matches('#').trim().to_lowercase();
    text.retain(|character| character.is_alphanumeric() || " -_".contains(character));
    text.replace(' ', "-")
}
