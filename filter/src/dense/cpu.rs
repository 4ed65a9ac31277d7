//! Picks the fastest probe and solver that the processor can run. All give the same results.
#![allow(unsafe_code)]

use super::line::Line;
#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
use super::neon;
use super::solve::Solver;
#[cfg(target_arch = "x86_64")]
use super::{avx2, avx512};

/// An instruction set, and proof that the processor has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Cpu(Instructions);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Instructions {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
    Neon,
    Portable,
}

impl Cpu {
    const PORTABLE: Self = Self(Instructions::Portable);

    /// The tuned instruction sets that the processor has, fastest first.
    fn tuned() -> impl Iterator<Item = Self> {
        let known: [(Instructions, bool); _] = [
            #[cfg(target_arch = "x86_64")]
            (Instructions::Avx512, avx512::is_supported()),
            #[cfg(target_arch = "x86_64")]
            (Instructions::Avx2, avx2::is_supported()),
            #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
            (Instructions::Neon, std::arch::is_aarch64_feature_detected!("neon")),
        ];
        known.into_iter().filter_map(|(set, is_supported)| is_supported.then_some(Self(set)))
    }

    pub(super) fn detect() -> Self {
        Self::tuned().next().unwrap_or(Self::PORTABLE)
    }

    #[inline]
    pub(super) fn contains(self, line: &Line, pattern: u64) -> bool {
        match self.0 {
            // SAFETY: only `tuned` names this set, and only where the processor has it.
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512 => unsafe { avx512::contains(line, pattern) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => unsafe { avx2::contains(line, pattern) },
            // SAFETY: as above.
            #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
            Instructions::Neon => unsafe { neon::contains(line, pattern) },
            Instructions::Portable => line.contains(pattern),
        }
    }

    pub(super) fn solve(self, solver: &mut Solver, patterns: &[u64]) -> Line {
        match self.0 {
            // SAFETY: only `tuned` names these sets, and both need all that the AVX2 code does.
            // Wider vectors do not solve a line any sooner.
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512 | Instructions::Avx2 => unsafe { avx2::solve(solver, patterns) },
            _ => solver.solve(patterns),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::line::Layout;
    use super::*;

    fn every_cpu() -> impl Iterator<Item = Cpu> {
        Cpu::tuned().chain([Cpu::PORTABLE])
    }

    fn flip(line: &mut Line, position: u32) {
        line.0[position as usize / 8] ^= 1 << (position % 8);
    }

    /// The positions that `pattern` selects in one column.
    fn selected(layout: &Layout, pattern: u64, column: u32) -> Vec<u32> {
        let equation = layout.equation(pattern);
        let rows = (0..64).filter(|row| equation.coefficient >> row & 1 == 1);
        rows.map(|row| column * layout.rows + equation.start + row).collect()
    }

    #[test]
    fn every_probe_minds_every_column_under_every_header() {
        let mut random = fastrand::Rng::with_seed(1);
        for header in (0..=255).cycle().take(256 * 40) {
            let mut line = Line::default();
            random.fill(&mut line.0);
            line.0[63] = header;
            let layout = line.layout();
            let pattern = random.u64(..);
            let columns: Vec<_> =
                (0..layout.columns).map(|column| selected(layout, pattern, column)).collect();
            if columns.iter().any(Vec::is_empty) {
                continue;
            }
            // Mend the random line one bit at a time, until it holds the key.
            for (column, positions) in columns.iter().enumerate() {
                let bits = positions.iter().map(|&at| line.0[at as usize / 8] >> (at % 8) & 1);
                if u64::from(bits.sum::<u8>() % 2) != pattern >> column & 1 {
                    flip(&mut line, positions[0]);
                }
            }
            for cpu in every_cpu() {
                assert!(cpu.contains(&line, pattern), "{cpu:?}, header {header}");
                for positions in &columns {
                    let mut spoiled = line;
                    flip(&mut spoiled, positions[random.usize(..positions.len())]);
                    assert!(!cpu.contains(&spoiled, pattern), "{cpu:?}, header {header}");
                }
            }
        }
    }

    #[test]
    fn every_solver_finds_the_same_line_for_any_number_of_keys() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut solver = Solver::default();
        for keys in (0..=260).chain(495..=505) {
            let mut patterns: Vec<_> = (0..keys).map(|_| random.u64(..)).collect();
            let portable = Cpu::PORTABLE.solve(&mut solver, &patterns);
            for cpu in every_cpu() {
                random.shuffle(&mut patterns);
                assert!(cpu.solve(&mut solver, &patterns) == portable, "{cpu:?}, {keys} keys");
                assert!(patterns.iter().all(|&pattern| cpu.contains(&portable, pattern)));
            }
        }
    }
}
