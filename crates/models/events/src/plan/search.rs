//! Tries every layout in every draw, and keeps the one with the least regret.

use fastrand::Rng;
use unskew_base::Result;

use super::cost::Traffic;
use super::layout::{Constraints, Layout};
use super::outlook::Outlook;
use super::population::Population;
use super::widths::{DAY, HOUR, bucket_widths, seconds};
use super::workload::{TRIALS, Workload};
use super::{cost, outlook};

/// None is longer than a quarter of a year, because a wrong guess lasts as long as its slice.
const SLICES: [i64; 7] = [HOUR, 6 * HOUR, DAY, 5 * DAY, 10 * DAY, 30 * DAY, 90 * DAY];
const LANES: [u32; 7] = [1, 2, 4, 8, 16, 32, 64];

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub layout: Layout,
    /// How much dearer it is than the best layout of each draw, in the geometric mean. 0.1 is 10%.
    pub regret: f64,
    pub outlook: Outlook,
    pub assumptions: Vec<String>,
}

pub fn plan(workload: &Workload, constraints: &Constraints, seed: u64) -> Result<Plan> {
    workload.check()?;
    let mut rng = Rng::with_seed(seed);
    let draws: Vec<_> = (0..TRIALS).map(|_| Population::new(workload.draw(&mut rng))).collect();
    let layouts = layouts(constraints);
    let mut regrets = vec![0.0; layouts.len()];
    for draw in &draws {
        let costs = costs(draw, &layouts, constraints);
        let least = costs.iter().copied().fold(f64::INFINITY, f64::min);
        regrets.iter_mut().zip(costs).for_each(|(regret, cost)| *regret += (cost / least).ln());
    }
    let (layout, regret) =
        layouts.into_iter().zip(regrets).min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
    Ok(Plan {
        layout,
        regret: (regret / TRIALS as f64).exp_m1(),
        outlook: Outlook::new(&draws, layout, constraints, &mut rng),
        assumptions: workload.assumptions().chain(outlook::assumptions(constraints)).collect(),
    })
}

/// The candidates, sorted by bucket and lanes.
fn layouts(constraints: &Constraints) -> Vec<Layout> {
    let least = constraints.bucket.unwrap_or(0);
    let slices =
        constraints.slice.map_or_else(|| SLICES.map(|slice| slice.max(least)).to_vec(), |slice| vec![slice]);
    let all_lanes = constraints.lanes.map_or(LANES.to_vec(), |lanes| vec![lanes]);
    let mut layouts = Vec::new();
    for slice in slices {
        let mut buckets = constraints.bucket.map_or_else(|| bucket_widths(slice), |bucket| vec![bucket]);
        buckets.retain(|bucket| slice % bucket == 0 || constraints.slice.or(constraints.bucket).is_some());
        for bucket in buckets {
            layouts.extend(all_lanes.iter().map(|&lanes| Layout { slice, bucket, lanes }));
        }
    }
    layouts.sort_by_key(|layout| (layout.bucket, layout.lanes, layout.slice));
    layouts
}

fn costs(draw: &Population, layouts: &[Layout], constraints: &Constraints) -> Vec<f64> {
    let mut costs = Vec::with_capacity(layouts.len());
    for same_bucket in layouts.chunk_by(|a, b| a.bucket == b.bucket) {
        let bucket = seconds(same_bucket[0].bucket);
        let traffic = Traffic::new(draw, bucket, constraints);
        for alike in same_bucket.chunk_by(|a, b| a.lanes == b.lanes) {
            let lanes = alike[0].lanes;
            let cost = traffic.work(draw, lanes) * cost::partition_penalty(draw, bucket, lanes, constraints);
            costs
                .extend(alike.iter().map(|one| cost * cost::slice_penalty(draw, seconds(one.slice), bucket)));
        }
    }
    costs
}
