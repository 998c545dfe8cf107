//! The results of cases as JUnit XML, with a suite for each file.

use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::details::plain_details;
use super::file::{CaseResult, FileResult, Status};
use crate::support::text::printable;

type Xml = Writer<Vec<u8>>;

/// XML has no escape for control characters, nor for these two.
fn line(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// The element that says how a case failed, and its message.
fn failure(case: &CaseResult) -> Option<(&'static str, &str)> {
    match &case.status {
        Status::Passed | Status::Updated => None,
        Status::Differs { .. } => Some(("failure", "the result is not the expected one")),
        Status::Faulted(fault) => Some(("error", &fault.message)),
    }
}

fn totals<'a>(cases: impl Iterator<Item = &'a CaseResult> + Clone) -> [(&'static str, String); 3] {
    let with =
        |element| cases.clone().filter_map(failure).filter(|found| found.0 == element).count();
    [("tests", cases.clone().count()), ("failures", with("failure")), ("errors", with("error"))]
        .map(|(name, number)| (name, number.to_string()))
}

fn write_case(xml: &mut Xml, file: &str, case: &CaseResult) -> io::Result<()> {
    let (name, number) = (line(&case.name), case.line.to_string());
    let attributes = [("name", &*name), ("classname", file), ("file", file), ("line", &number)];
    let element = xml.create_element("testcase").with_attributes(attributes);
    let Some((kind, message)) = failure(case) else { return element.write_empty().map(drop) };
    let text: String = plain_details(case).lines().map(|text| line(text) + "\n").collect();
    let write_failure = |xml: &mut Xml| {
        let element = xml.create_element(kind).with_attribute(("message", &*line(message)));
        element.write_text_content(BytesText::new(&text)).map(drop)
    };
    element.write_inner_content(write_failure).map(drop)
}

fn write_suite(xml: &mut Xml, file: &FileResult) -> io::Result<()> {
    let (name, totals) = (line(&file.path.display().to_string()), totals(file.cases.iter()));
    xml.create_element("testsuite")
        .with_attribute(("name", &*name))
        .with_attributes(totals.iter().map(|(key, number)| (*key, &**number)))
        .write_inner_content(|xml| {
            file.cases.iter().try_for_each(|case| write_case(xml, &name, case))
        })
        .map(drop)
}

pub fn junit(files: &[FileResult]) -> io::Result<Vec<u8>> {
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let totals = totals(files.iter().flat_map(|file| &file.cases));
    xml.create_element("testsuites")
        .with_attributes(totals.iter().map(|(key, number)| (*key, &**number)))
        .write_inner_content(|xml| files.iter().try_for_each(|file| write_suite(xml, file)))?;
    Ok([&xml.into_inner()[..], b"\n"].concat())
}
