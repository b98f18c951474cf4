//! An inspection as one page that needs no other file.

use super::Inspection;
use serde_json::json;
use std::collections::BTreeMap;

const PAGE: &str = include_str!("../../../templates/report/page.html");
const STYLE: &str = include_str!("../../../templates/report/page.css");
const SCRIPT: &str = include_str!("../../../templates/report/page.js");

pub(crate) fn page(title: &str, inspection: &Inspection) -> String {
    let mut data = json!(inspection);
    // Most kernels share their curve with many others.
    let (mut curves, mut known) = (Vec::new(), BTreeMap::new());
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
    // Without `<`, nothing in a name can end the element; the script then only ever sets text.
    let data = data.to_string().replace('<', "\\u003c");
    PAGE.replacen("/* STYLE */", STYLE, 1).replacen("/* SCRIPT */", SCRIPT, 1).replacen("\"DATA\"", &data, 1)
}
