//! Axes: their range, their ticks, and where a value falls.

use std::ops::Range;

use plotters::coord::combinators::{IntoLogRange, LogCoord};
use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::{RangedCoordf64, RangedCoordusize};

use super::canvas;
use crate::base::text;

#[derive(Clone)]
pub(crate) enum Unit {
    Nanoseconds,
    Bytes,
    Plain,
    /// Whole positions from 0, each with this name.
    Named(Vec<String>),
}

#[derive(Clone)]
pub(crate) struct Scale {
    pub label: String,
    pub unit: Unit,
    /// `None` chooses a log scale where the values span more than a linear one can show.
    pub log: Option<bool>,
    /// Ticks at these values, in place of round ones.
    pub ticks: Vec<f64>,
}

impl Scale {
    pub(crate) fn new(label: &str, unit: Unit) -> Self {
        Self { label: label.to_owned(), unit, log: None, ticks: Vec::new() }
    }
}

pub(super) struct Axis<'a> {
    scale: &'a Scale,
    log: bool,
    values: Range<f64>,
    pixels: Range<f64>,
}

impl<'a> Axis<'a> {
    pub(super) fn new(scale: &'a Scale, values: impl IntoIterator<Item = f64>, pixels: Range<f64>) -> Self {
        let positive = values.into_iter().filter(|value| value.is_finite() && *value > 0.0);
        let (least, most) =
            positive.fold((f64::MAX, 0.0_f64), |(least, most), value| (least.min(value), most.max(value)));
        let (least, most) = if most > 0.0 { (least, most) } else { (1.0, 1.0) };
        let log = scale.log.unwrap_or(most / least > 40.0);
        let pad = (most / least).powf(0.05).max(1.12);
        let values = match scale.unit {
            Unit::Named(ref names) => -0.5..names.len() as f64 - 0.5,
            _ if log => least / pad..most * pad,
            _ => 0.0..most * 1.04,
        };
        Self { scale, log, values, pixels }
    }

    pub(super) fn is_log(&self) -> bool {
        self.log
    }

    pub(super) fn label(&self) -> String {
        if self.log { format!("{} (log scale)", self.scale.label) } else { self.scale.label.clone() }
    }

    pub(super) fn place(&self, value: f64) -> f64 {
        let warp = |value: f64| if self.log { value.ln() } else { value };
        let (start, end) = (warp(self.values.start), warp(self.values.end));
        let share = (warp(value.clamp(self.values.start, self.values.end)) - start) / (end - start);
        self.pixels.start + share * (self.pixels.end - self.pixels.start)
    }

    fn round_values(&self) -> Vec<f64> {
        let values = self.values.clone();
        match &self.scale.unit {
            Unit::Named(names) => RangedCoordusize::from(0..names.len().max(2) - 1)
                .key_points(40)
                .into_iter()
                .map(|at| at as f64)
                .collect(),
            _ if self.log && values.end / values.start > 10.0 => {
                LogCoord::<f64>::from(values.log_scale()).key_points(12)
            }
            _ => RangedCoordf64::from(values).key_points(8),
        }
    }

    fn name(&self, value: f64) -> String {
        let text = match &self.scale.unit {
            Unit::Named(names) => return canvas::shorten(names.get(value as usize).map_or("", String::as_str), 100.0),
            _ if value == 0.0 => return "0".to_owned(),
            Unit::Nanoseconds => text::duration(value),
            Unit::Bytes => text::bytes(value as u64),
            Unit::Plain => text::figure(value),
        };
        let (number, unit) = text.split_at(text.find(' ').unwrap_or(text.len()));
        let number = if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number };
        format!("{number}{unit}")
    }

    /// Each tick's pixel and name, without those whose names would touch.
    pub(super) fn ticks(&self, horizontal: bool) -> Vec<(f64, String)> {
        let values = if self.scale.ticks.is_empty() { self.round_values() } else { self.scale.ticks.clone() };
        let mut ticks: Vec<(f64, String)> = Vec::new();
        for (pixel, name) in values.into_iter().map(|value| (self.place(value), self.name(value))) {
            let room = |other: &str| {
                if horizontal { f64::midpoint(canvas::width(other), canvas::width(&name)) + 8.0 } else { canvas::LINE }
            };
            if ticks.last().is_none_or(|(last, other)| (pixel - last).abs() >= room(other)) {
                ticks.push((pixel, name));
            }
        }
        ticks
    }
}
