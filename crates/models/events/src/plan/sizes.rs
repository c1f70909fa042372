//! A distribution of partition sizes.

/// Sizes, each standing for some number of partitions.
#[derive(Clone, Debug, Default)]
pub struct Sizes {
    /// Size and weight, largest first.
    points: Vec<(f64, f64)>,
    weight: f64,
}

impl Sizes {
    /// The least size that `share` of the partitions do not exceed, or 0 if there are none.
    pub fn quantile(&self, share: f64) -> f64 {
        // The margin keeps rounding from deciding whether one in a hundred lies above the 99th percentile.
        let mut above = self.weight * (1.0 - share) * (1.0 + 1e-9);
        let reached = self.points.iter().find(|(_, weight)| {
            above -= weight;
            above < 0.0
        });
        reached.or(self.points.last()).map_or(0.0, |point| point.0)
    }
}

impl FromIterator<(f64, f64)> for Sizes {
    fn from_iter<I: IntoIterator<Item = (f64, f64)>>(points: I) -> Self {
        let mut points: Vec<_> = points.into_iter().filter(|point| point.1 > 0.0).collect();
        points.sort_by(|a, b| b.0.total_cmp(&a.0));
        Self { weight: points.iter().map(|point| point.1).sum(), points }
    }
}
