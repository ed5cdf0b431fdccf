//! A figure's plots, as SVG: ours on the left, and the published figures in a panel of their own.

use super::{distinct, escape, number};
use crate::results::{Figure, Plot};

/// Okabe and Ito's colours, which most people can tell apart. Dashes do the same in print.
const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#555555", "#cc79a7", "#e69f00"];
const DASHES: [&str; 6] = ["none", "7 4", "2 3", "none", "7 4", "2 3"];
const WIDTH: f64 = 520.0;
const BAR_ROW: f64 = 17.0;
const BAR_AREA: (f64, f64) = (215.0, 465.0);
const LINE_AREA: ((f64, f64), (f64, f64)) = ((58.0, 500.0), (235.0, 12.0));

/// A case, a column, a value, and its interval.
#[derive(Clone, Copy)]
struct Mark<'a> {
    case: &'a str,
    column: &'a str,
    value: f64,
    interval: Option<(f64, f64)>,
}

struct Axis {
    ticks: Vec<f64>,
    is_logarithmic: bool,
    pixels: (f64, f64),
}

impl Axis {
    fn new(values: &[f64], from_zero: bool, pixels: (f64, f64)) -> Self {
        let (least, most) = values
            .iter()
            .fold((f64::MAX, f64::MIN), |(least, most), &value| (least.min(value), most.max(value)));
        let least = if from_zero { least.min(0.0) } else { least };
        let rough = ((most - least) / 5.0).max(1e-6);
        let unit = 10f64.powf(rough.log10().floor());
        let step =
            unit * [1.0, 2.0, 5.0].into_iter().find(|multiple| multiple * unit >= rough).unwrap_or(10.0);
        // A value that is only just below zero does not extend the axis by a whole step.
        let first = (least / step + if from_zero { 0.05 } else { 0.0 }).floor() as i64;
        let last = ((most / step).ceil() as i64).max(first + 1);
        Self {
            ticks: (first..=last).map(|index| index as f64 * step).collect(),
            is_logarithmic: false,
            pixels,
        }
    }

    /// Logarithmic where the values span too much for the small ones to be seen.
    fn for_bars(values: &[f64]) -> Self {
        let (least, most) = values
            .iter()
            .fold((f64::MAX, f64::MIN), |(least, most), &value| (least.min(value), most.max(value)));
        if least <= 0.0 || most < 200.0 * least {
            return Self::new(values, true, BAR_AREA);
        }
        let ticks = ((least.log10() - 0.1).floor() as i32..=most.log10().ceil() as i32)
            .map(|power| 10f64.powi(power))
            .collect();
        Self { ticks, is_logarithmic: true, pixels: BAR_AREA }
    }

    fn at(&self, value: f64) -> f64 {
        let scale =
            |value: f64| if self.is_logarithmic { value.max(f64::MIN_POSITIVE).log10() } else { value };
        let (first, last) = (scale(self.ticks[0]), scale(self.ticks[self.ticks.len() - 1]));
        self.pixels.0
            + ((scale(value) - first) / (last - first)).clamp(-0.02, 1.0) * (self.pixels.1 - self.pixels.0)
    }

    fn label(tick: f64) -> String {
        match tick {
            1e6.. => format!("{}M", tick / 1e6),
            1e3.. => format!("{}k", tick / 1e3),
            _ => ((tick * 1e4).round() / 1e4).to_string(),
        }
    }

    /// Upright rules from `top` to `bottom`, with their labels and a title under them.
    fn across(&self, (top, bottom): (f64, f64), title: &str) -> String {
        let rule = |&tick: &f64| {
            let x = self.at(tick);
            format!(
                "<path class=rule d='M{x:.1} {top}V{bottom}'/><text x={x:.1} y={} class=middle>{}</text>",
                bottom + 14.0,
                Self::label(tick)
            )
        };
        let title = escape(title) + if self.is_logarithmic { ", logarithmic" } else { "" };
        self.ticks.iter().map(rule).collect::<String>()
            + &format!(
                "<text x={} y={} class=middle>{title}</text>",
                (self.pixels.0 + self.pixels.1) / 2.0,
                bottom + 30.0
            )
    }
}

fn panel(class: &str, title: &str, (shapes, height): (String, f64)) -> String {
    format!(
        "<figure class={class}><figcaption>{title}</figcaption><svg viewBox='0 0 {WIDTH} {height}' role=img aria-label='{title}'>{shapes}</svg></figure>"
    )
}

pub fn draw(figure: &Figure) -> String {
    let cases = distinct(figure.points.iter().map(|point| &point.case));
    let measured: Vec<_> = (figure.points.iter())
        .map(|point| Mark {
            case: &point.case,
            column: &point.column,
            value: point.estimate.value,
            interval: point.estimate.low.zip(point.estimate.high),
        })
        .collect();
    let mut published = Vec::new();
    for table in &figure.published {
        for (case, values) in &table.rows {
            let cells = table.columns.iter().zip(values).filter(|(_, value)| value.is_finite());
            published.extend(cells.map(|(column, &value)| Mark { case, column, value, interval: None }));
        }
    }
    let [ours, theirs] = match &figure.plot {
        Plot::None => return String::new(),
        Plot::Bars(column, line) => {
            [measured, published].map(|marks| bars(figure, &cases, &marks, (column, *line)))
        }
        Plot::Lines => [measured, published].map(|marks| {
            let curves =
                curves(&cases, &marks, |mark| Some((mark.column.parse().ok()?, mark.value, mark.interval)));
            lines(&curves, (figure.columns, figure.unit), true)
        }),
        Plot::Distribution(column) => {
            let ours = cases
                .iter()
                .map(|case| distribution(figure.point(case, column).map_or(&[], |point| &point.samples)));
            let theirs = curves(&cases, &published, |mark| {
                Some((mark.value, mark.column.strip_prefix('p')?.parse().ok()?, None))
            });
            [ours.collect(), theirs].map(|curves| lines(&curves, (figure.unit, "% of samples"), false))
        }
    };
    let key = |(index, case): (usize, &&str)| {
        format!(
            "<span><svg viewBox='0 0 26 8'><path d='M0 4H26' {}/></svg>{}</span>",
            stroke(index),
            escape(case)
        )
    };
    let legend: String =
        cases.iter().enumerate().filter(|_| !matches!(figure.plot, Plot::Bars(..))).map(key).collect();
    let panels = [
        ours.map(|plot| panel("measured", "Measured here", plot)),
        theirs.map(|plot| panel("published", "Published, on its own scale", plot)),
    ];
    format!(
        "<div class=plots>{}</div><p class=legend>{legend}</p>\n",
        panels.into_iter().flatten().collect::<String>()
    )
}

fn bars(
    figure: &Figure,
    cases: &[&str],
    marks: &[Mark<'_>],
    (column, line): (&str, Option<(f64, &str)>),
) -> Option<(String, f64)> {
    let rows: Vec<_> = cases
        .iter()
        .filter_map(|case| marks.iter().find(|mark| mark.case == *case && mark.column == column))
        .collect();
    rows.first()?;
    let axis = Axis::for_bars(
        &rows.iter().map(|mark| mark.value).chain(line.map(|(value, _)| value)).collect::<Vec<_>>(),
    );
    let (top, bottom) = (16.0, 16.0 + BAR_ROW * rows.len() as f64);
    let title = if figure.columns.is_empty() {
        format!("{column}, {}", figure.unit)
    } else {
        format!("{}; {}: {column}", figure.unit, figure.columns)
    };
    let (mut shapes, zero) =
        (axis.across((top, bottom), &title), axis.at(if axis.is_logarithmic { axis.ticks[0] } else { 0.0 }));
    if let Some((value, label)) = line {
        shapes += &format!(
            "<path class=mark d='M{0:.1} 13V{bottom}'/><text x={0:.1} y=10 class=middle>{1}</text>",
            axis.at(value),
            escape(label)
        );
    }
    for (index, mark) in rows.into_iter().enumerate() {
        let (y, end) = (top + BAR_ROW * (index as f64 + 0.5), axis.at(mark.value));
        let (low, high) = mark.interval.map_or((end, end), |(low, high)| (axis.at(low), axis.at(high)));
        shapes += &format!(
            "<text x={} y={baseline} class=end>{}</text><rect x={:.1} y={} width={:.1} height=11 /><path class=interval d='M{low:.1} {y}H{high:.1}'/>\
             <text x={:.1} y={baseline} class=value>{}</text>",
            BAR_AREA.0 - 6.0,
            escape(mark.case),
            end.min(zero),
            y - 5.5,
            (end - zero).abs(),
            high.max(zero) + 4.0,
            number(mark.value),
            baseline = y + 4.0,
        );
    }
    Some((shapes, bottom + 36.0))
}

/// A place on both axes, with the interval around the second.
type Point = (f64, f64, Option<(f64, f64)>);
type Curve = Vec<Point>;

fn curves(cases: &[&str], marks: &[Mark<'_>], place: fn(&Mark<'_>) -> Option<Point>) -> Vec<Curve> {
    let curve = |case: &&str| {
        let mut curve: Curve = marks.iter().filter(|mark| mark.case == *case).filter_map(place).collect();
        curve.sort_by(|one, other| one.0.total_cmp(&other.0));
        curve
    };
    cases.iter().map(curve).collect()
}

/// The plot ends at the 99th percentile, so that one outlier does not set the scale.
fn distribution(samples: &[f64]) -> Curve {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    (0..=99)
        .filter_map(|percent| Some((*sorted.get(percent * sorted.len() / 100)?, percent as f64, None)))
        .collect()
}

fn stroke(index: usize) -> String {
    format!(
        "fill=none stroke-width=2 stroke='{}' stroke-dasharray='{}' ",
        COLOURS[index % COLOURS.len()],
        DASHES[index % DASHES.len()]
    )
}

fn lines(curves: &[Curve], (x_title, y_title): (&str, &str), from_zero: bool) -> Option<(String, f64)> {
    let (xs, ys): (Vec<_>, Vec<_>) = curves.iter().flatten().map(|&(x, y, _)| (x, y)).unzip();
    xs.first()?;
    let (across, up @ (bottom, top)) = LINE_AREA;
    let (x_axis, y_axis) = (Axis::new(&xs, from_zero, across), Axis::new(&ys, true, up));
    let mut shapes = x_axis.across((top, bottom), x_title);
    for &tick in &y_axis.ticks {
        let y = y_axis.at(tick);
        shapes += &format!(
            "<path class=rule d='M{} {y:.1}H{}'/><text x={} y={:.1} class=end>{}</text>",
            across.0,
            across.1,
            across.0 - 6.0,
            y + 4.0,
            Axis::label(tick)
        );
    }
    shapes += &format!(
        "<text transform='translate(12 {}) rotate(-90)' class=middle>{}</text>",
        (top + bottom) / 2.0,
        escape(y_title)
    );
    for (index, curve) in curves.iter().enumerate() {
        let points: Vec<_> =
            curve.iter().map(|&(x, y, _)| format!("{:.1},{:.1}", x_axis.at(x), y_axis.at(y))).collect();
        shapes += &format!("<polyline points='{}' {}/>", points.join(" "), stroke(index));
        for &(x, y, interval) in curve.iter().filter(|_| curve.len() < 30) {
            let (x, colour, (low, high)) =
                (x_axis.at(x), COLOURS[index % COLOURS.len()], interval.unwrap_or((y, y)));
            shapes += &format!(
                "<path d='M{x:.1} {:.1}V{:.1}' stroke='{colour}'/><circle cx={x:.1} cy={:.1} r=2.5 fill='{colour}'/>",
                y_axis.at(low),
                y_axis.at(high),
                y_axis.at(y)
            );
        }
    }
    Some((shapes, bottom + 36.0))
}
