//! A survey: as data, and as text, Markdown, SARIF and a web page.

mod data;
mod html;
mod markdown;
mod sarif;
mod text;

pub use data::SurveyReport;
