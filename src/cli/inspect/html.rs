//! An inspection as one page that needs no other file.

use super::Inspection;
use crate::cli::page::Template;
use serde_json::json;
use std::collections::BTreeMap;

const PAGE: Template = Template {
    markup: include_str!("../../../templates/report/inspect.html"),
    style: include_str!("../../../templates/report/inspect.css"),
    script: include_str!("../../../templates/report/inspect.js"),
};

pub(crate) fn page(title: &str, inspection: &Inspection) -> String {
    let mut data = json!(inspection);
    // Most kernels share their curve with many others.
    let mut curves = Vec::new();
    let mut known = BTreeMap::new();
    for (index, (demand, hardware)) in
        inspection.kernels.iter().enumerate().filter_map(|(index, kernel)| Some((index, kernel.model?)))
    {
        let curve =
            json!(demand.curve(&hardware).map(|at| json!([at.block, at.occupancy, at.limited_by])).collect::<Vec<_>>());
        data["kernels"][index]["curve"] = json!(known.entry(curve.to_string()).or_insert_with(|| {
            curves.push(curve);
            curves.len() - 1
        }));
    }
    (data["curves"], data["title"]) = (curves.into(), title.into());
    PAGE.fill(&data)
}
