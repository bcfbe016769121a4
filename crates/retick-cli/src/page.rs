//! One page that holds all that it needs. It has no script: a rollback is a link to its explanation.

use crate::chart::{self, COLORS, Series};
use crate::report::{self, Report};
use maud::{Markup, PreEscaped, html};
use retick::{Explanation, Sample};
use std::collections::BTreeMap;

pub const START: &str = "<!DOCTYPE html><!-- retick inspect -->";

/// The most offenders that get a lane, and the places in a lane. Each place shows its deepest rollback.
const LANES: usize = 12;
const PLACES: f64 = 250.0;

pub fn render(report: &Report<'_>, title: &str) -> String {
    let buckets = chart::buckets(report);
    let page = html! {
        (PreEscaped(START))
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (title) }
                p { (report.headline()) }
                h2 { "Round trip " small { "ms" } }
                (round_trips(report, &buckets))
                h2 { "Bandwidth down " small { "kbit/s for a player" } }
                (bandwidth(report, &buckets))
                h2 { "Rollbacks " small { "a second for a player" } }
                (chart::stack(&[Series("all", rates(report, &buckets, |it| it.rollbacks as f64))]))
                (lanes(report))
                (chart::time_axis(report))
                (tables(report))
            }
        }
    };
    page.into_string()
}

/// Of the players with the worst.
fn round_trips(report: &Report<'_>, buckets: &[Vec<&Sample>]) -> Markup {
    let mut players = Vec::from_iter(&report.players);
    players.sort_by(|a, b| b.round_trip[1].total_cmp(&a.round_trip[1]));
    let series = players.into_iter().take(COLORS.len()).map(|player| {
        let worst = |bucket: &Vec<&Sample>| {
            bucket.iter().filter(|it| it.player == player.id).map(|it| it.round_trip).max()
        };
        Series(
            &player.name,
            buckets.iter().map(|it| Some(worst(it)?.as_secs_f64() * 1e3)).collect(),
        )
    });
    chart::lines(&Vec::from_iter(series))
}

fn bandwidth(report: &Report<'_>, buckets: &[Vec<&Sample>]) -> Markup {
    let (most, rest) = report.traffic.split_at(report.traffic.len().min(COLORS.len() - 1));
    let groups = most
        .chunks(1)
        .map(|it| (it[0].0, it))
        .chain((!rest.is_empty()).then_some(("the rest", rest)));
    let series = groups.map(|(name, rows)| {
        Series(
            name,
            rates(report, buckets, |it| {
                rows.iter().map(|row| report::bytes(it, row.1) * 8e-3).sum()
            }),
        )
    });
    chart::stack(&Vec::from_iter(series))
}

fn rates(
    report: &Report<'_>,
    buckets: &[Vec<&Sample>],
    amount: impl Fn(&Sample) -> f64,
) -> Vec<Option<f64>> {
    let rate = |bucket: &Vec<&Sample>| {
        let seconds: f64 = bucket.iter().map(|it| report.length(it.ticks)).sum();
        (seconds > 0.0).then(|| bucket.iter().map(|it| amount(it)).sum::<f64>() / seconds)
    };
    buckets.iter().map(rate).collect()
}

fn lanes(report: &Report<'_>) -> Markup {
    let ranked = report.offenders.ranked();
    let lanes = ranked.iter().take(LANES).map(|&(field, blame, ..)| {
        let mut places = BTreeMap::<_, &Explanation>::new();
        for it in report
            .recording
            .explanations()
            .iter()
            .filter(|it| it.field == field && it.blame == blame)
        {
            let deepest =
                places.entry((report.progress(it.tick) * (PLACES - 1.0)) as u32).or_insert(it);
            *deepest = if it.depth > deepest.depth { it } else { deepest };
        }
        (field, blame, places)
    });
    html! {
        p.hint { (if ranked.is_empty() { report.no_offenders() } else { "Click a rollback to see why it happened." }) }
        @for (lane, (field, blame, places)) in lanes.enumerate() {
            .row {
                .label { code { (field) } small { (blame) } }
                .lane {
                    @for (place, it) in places {
                        @let id = format!("rollback-{lane}-{place}");
                        (explanation(report, &id, it))
                        a href={ "#" (id) } title={ "tick " (it.tick) } style=(format!("left:{:.1}%;background:{}", f64::from(place) * 100.0 / PLACES, COLORS[blame as usize % COLORS.len()])) {}
                    }
                }
            }
        }
    }
}

fn explanation(report: &Report<'_>, id: &str, it: &Explanation) -> Markup {
    html! {
        dl id=(id) {
            div { dt { "When" } dd { (chart::clock(report.progress(it.tick) * report.seconds)) ", tick " (it.tick) } }
            div { dt { "What" } dd { code { (it.field) } " of " (it.entity) } }
            div { dt { "Predicted" } dd { code { (it.predicted) } } }
            div { dt { "Confirmed" } dd { code { (it.confirmed) } } }
            div { dt { "Replayed" } dd { (it.depth) " ticks" } }
            div { dt { "Likely cause" } dd { (it.blame) } }
        }
    }
}

fn tables(report: &Report<'_>) -> Markup {
    html! {
        h2 { "Totals" }
        .tables {
            table {
                tr { th { "Player" } th { "Round trip ms" } th { "Worst" } th { "kbit/s down" } th { "Rollbacks" } }
                @for it in &report.players {
                    tr { td { (it.id.0) ": " bdi { (it.name) } } @for number in [it.round_trip[0], it.round_trip[1], it.kbps, it.rollbacks] { td { (number.round()) } } }
                }
            }
            table {
                tr { th { "Component" } th { "Bytes down" } th { "Share" } }
                @for &(name, _, bytes) in &report.traffic {
                    tr { td { (name) } td { (bytes) } td { (report.share(bytes).round()) "%" } }
                }
            }
            @if !report.recording.explanations().is_empty() {
                table {
                    tr { th { "Field and likely cause" } th { "Rollbacks" } th { "Replayed ticks" } }
                    @for (field, blame, rollbacks, ticks) in report.offenders.ranked() {
                        tr { td { code { (field) } ": " (blame) } td { (rollbacks) } td { (ticks) } }
                    }
                }
            }
        }
        details {
            summary { "Schema" }
            @for (name, fields) in report.recording.components().filter(|it| !it.1.is_empty()) {
                p { b { (name) } @for field in fields { br; code { (field) } } }
            }
        }
    }
}
