//! Turning a failure into the shortest history that still fails, and a hang into a failure.

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use seekless::sim::{Fault, Simulation};

use super::Trial;
use crate::history::Step;
use crate::setup::Setup;

/// Far longer than any trial takes.
const HANG: Duration = Duration::from_secs(100);
const MAX_SHRINKING: Duration = Duration::from_secs(20);

/// All that decides a trial.
#[derive(Clone)]
pub struct Case {
    pub seed: u64,
    pub setup: Setup,
    /// Scheduled before the database is created.
    pub faults: Vec<(Fault, u64)>,
    pub steps: Vec<Step>,
}

impl Case {
    /// Runs the trial, and returns its machine. A failure is shrunk before it is reported.
    pub fn check(&self) -> Simulation {
        let _watchdog = watchdog(self.title());
        let simulation = self.setup.simulation(self.seed);
        if let Some(failure) = self.failure_on(&simulation) {
            let (smallest, failure) = self.clone().shrink(failure);
            let steps: String =
                smallest.steps.iter().map(|step| format!("  {step:?},\n")).collect();
            panic!("{failure}\n{}, shrunk to:\n{steps}", self.title());
        }
        simulation
    }

    pub fn failure_on(&self, simulation: &Simulation) -> Option<String> {
        caught(|| Trial::run(simulation, self.setup, &self.faults, &self.steps))
    }

    fn title(&self) -> String {
        format!("seed {} with faults {:?} under {:?}", self.seed, self.faults, self.setup)
    }

    fn shrink(mut self, mut failure: String) -> (Self, String) {
        let deadline = Instant::now() + MAX_SHRINKING;
        let mut still_fails = |steps: Vec<Step>| {
            let smaller = Self { steps, ..self.clone() };
            let simulation = smaller.setup.simulation(smaller.seed);
            let found = (Instant::now() < deadline).then(|| smaller.failure_on(&simulation));
            found.flatten().map(|found| failure = found).is_some()
        };
        let mut steps = self.steps.clone();
        for _ in 0..3 {
            thin(&mut steps, |fewer| still_fails(fewer.into()));
            for index in 0..steps.len() {
                let others = steps.clone();
                let mut fails_as =
                    |step| still_fails([&others[..index], &[step], &others[index + 1..]].concat());
                match &mut steps[index] {
                    Step::Batch(writes, durability) => {
                        thin(writes, |fewer| fails_as(Step::Batch(fewer.into(), *durability)));
                    }
                    Step::StageLoad(space, rows) => {
                        thin(rows, |fewer| fails_as(Step::StageLoad(*space, fewer.into())));
                    }
                    _ => {}
                }
            }
        }
        self.steps = steps;
        (self, failure)
    }
}

/// Removes ever smaller stretches of `items`, wherever the rest `still_fails`.
fn thin<T: Clone>(items: &mut Vec<T>, mut still_fails: impl FnMut(&[T]) -> bool) {
    let mut stretch = items.len().next_power_of_two();
    while stretch > 0 {
        for start in (0..items.len()).step_by(stretch).rev() {
            let fewer = [&items[..start], &items[items.len().min(start + stretch)..]].concat();
            if still_fails(&fewer) {
                *items = fewer;
            }
        }
        stretch /= 2;
    }
}

/// Runs `work`, and returns the message of its first panic in place of printing it.
fn caught(work: impl FnOnce()) -> Option<String> {
    thread_local! {
        static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
        static MESSAGE: RefCell<Option<String>> = const { RefCell::new(None) };
    }
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if IS_CATCHING.get() {
                MESSAGE.set(MESSAGE.take().or(Some(panic.to_string())))
            } else {
                usual(panic)
            }
        }));
    });
    IS_CATCHING.set(true);
    // The hook also sees a panic that the engine catches for itself.
    let _ = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(false);
    MESSAGE.take()
}

/// Ends the tests, naming `work`, unless the result is dropped in good time.
pub fn watchdog(work: String) -> Sender<()> {
    let (guard, dropped) = mpsc::channel();
    std::thread::spawn(move || {
        if dropped.recv_timeout(HANG) == Err(RecvTimeoutError::Timeout) {
            // `eprintln` would be captured, and lost with the process.
            let _ = writeln!(std::io::stderr(), "this hangs: {work}");
            std::process::exit(1);
        }
    });
    guard
}
