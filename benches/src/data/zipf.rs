//! Skewed access, as YCSB draws it.

const THETA: f64 = 0.99;
/// `1 / (1 - THETA)`. A whole power is eight multiplications.
const ALPHA: i32 = 100;

/// Draws ranks below a count, rank `r` with weight `1 / (r + 1)^0.99`, by the method of Gray and
/// others ("Quickly generating billion-record synthetic databases").
pub(crate) struct Zipf {
    random: fastrand::Rng,
    count: u64,
    first_share: f64,
    first_two_share: f64,
    eta: f64,
}

impl Zipf {
    pub fn new(count: u64) -> Self {
        let first_two_share = total_weight(2) / total_weight(count);
        Self {
            random: super::fresh_random(),
            count,
            first_share: 1.0 / total_weight(count),
            first_two_share,
            eta: (1.0 - (2.0 / count as f64).powf(1.0 - THETA)) / (1.0 - first_two_share),
        }
    }

    #[inline]
    pub fn draw(&mut self) -> u64 {
        let share = self.random.f64();
        let tail = self.count as f64 * (self.eta * (share - 1.0) + 1.0).powi(ALPHA);
        let tail = (tail as u64).min(self.count - 1);
        let head = u64::from(share >= self.first_share);
        std::hint::select_unpredictable(share < self.first_two_share, head, tail)
    }
}

/// The weights of the first ranks are summed, and those of the rest integrated.
fn total_weight(count: u64) -> f64 {
    let summed = count.min(1_000);
    let integral = |rank: u64| (rank as f64 + 0.5).powf(1.0 - THETA) / (1.0 - THETA);
    let head: f64 = (1..=summed).map(|rank| (rank as f64).powf(-THETA)).sum();
    head + integral(count) - integral(summed)
}

#[test]
fn draws_follow_the_weights() {
    let weight = |ranks: u32| (1..=ranks).map(|rank| f64::from(rank).powf(-THETA)).sum::<f64>();
    let mut zipf = Zipf::new(100_000);
    let draws: Vec<u64> = (0..100_000).map(|_| zipf.draw()).collect();
    for ranks in [1, 100, 10_000, 100_000] {
        let share = draws.iter().filter(|&&rank| rank < ranks.into()).count() as f64 / 1e5;
        assert!((share - weight(ranks) / weight(100_000)).abs() < 0.02, "{ranks}: {share}");
    }
}
