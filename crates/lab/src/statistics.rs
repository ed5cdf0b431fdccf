//! Summaries of samples, each with its 95% confidence interval.

use serde::Serialize;

const Z: f64 = 1.96;
/// Student's t for 1 to 10 degrees of freedom.
const T: [f64; 10] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228];

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Statistic {
    Mean,
    Quantile(f64),
    /// A count, or arithmetic on other figures, with no interval.
    Exact,
}

pub const MEDIAN: Statistic = Statistic::Quantile(0.5);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub value: f64,
    /// `None` where the samples are too few to bound it on that side.
    pub low: Option<f64>,
    pub high: Option<f64>,
}

impl Statistic {
    pub fn of(self, samples: &[f64]) -> Option<Estimate> {
        let (count, first) = (samples.len() as f64, *samples.first()?);
        Some(match self {
            Self::Exact => Estimate { value: first, low: None, high: None },
            Self::Mean => {
                let value = samples.iter().sum::<f64>() / count;
                let variance =
                    samples.iter().map(|sample| (sample - value).powi(2)).sum::<f64>() / (count - 1.0);
                let t = samples
                    .len()
                    .checked_sub(2)
                    .map(|row| T.get(row).copied().unwrap_or(Z + 2.65 / (count - 1.0)));
                let margin = t.map(|t| t * (variance / count).sqrt());
                Estimate {
                    value,
                    low: margin.map(|margin| value - margin),
                    high: margin.map(|margin| value + margin),
                }
            }
            Self::Quantile(part) => {
                let mut sorted = samples.to_vec();
                sorted.sort_by(f64::total_cmp);
                // Order statistics assume nothing about the distribution, which under loss has several humps.
                let (middle, spread) = (part * count, Z * (count * part * (1.0 - part)).sqrt());
                let at = |rank: f64| sorted.get((rank as usize).checked_sub(1)?).copied();
                let (low, high) = (at((middle - spread).round()), at((middle + spread + 1.0).round()));
                Estimate { value: at(middle.ceil()).unwrap_or(sorted[0]), low, high }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_those_of_the_textbook() {
        let ranks: Vec<_> = (1..=100).rev().map(f64::from).collect();
        assert_eq!(MEDIAN.of(&ranks), Some(Estimate { value: 50.0, low: Some(40.0), high: Some(61.0) }));
        assert_eq!(
            Statistic::Quantile(0.99).of(&ranks),
            Some(Estimate { value: 99.0, low: Some(97.0), high: None })
        );
        let mean = Statistic::Mean.of(&[9.0, 10.0, 11.0]).unwrap();
        assert!((mean.high.unwrap() - 12.484).abs() < 0.001 && mean.value == 10.0);
        assert_eq!((Statistic::Mean.of(&[1.0]).unwrap().low, MEDIAN.of(&[])), (None, None));
    }
}
