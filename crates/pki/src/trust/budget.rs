//! Bounds on the work for one chain, which a peer can ask for before it has proved anything.

use std::cell::Cell;

use crate::ChainError;

/// What is left to spend.
pub(super) struct Budget {
    steps: Cell<usize>,
    signatures: Cell<usize>,
    paths: Cell<usize>,
    comparisons: Cell<usize>,
    is_spent: Cell<bool>,
}

impl Budget {
    pub fn new() -> Self {
        Self {
            steps: 10_000.into(),
            signatures: 100.into(),
            paths: 100.into(),
            comparisons: 1_000_000.into(),
            is_spent: false.into(),
        }
    }

    /// Pays for trying one issuer.
    pub fn step(&self) -> Result<(), ChainError> {
        self.spend(&self.steps, 1)
    }

    pub fn signature(&self) -> Result<(), ChainError> {
        self.spend(&self.signatures, 1)
    }

    /// Pays for judging a path whose signatures are right.
    pub fn path(&self) -> Result<(), ChainError> {
        self.spend(&self.paths, 1)
    }

    /// Pays for comparisons of names or policies.
    pub fn compare(&self, count: usize) -> Result<(), ChainError> {
        self.spend(&self.comparisons, count)
    }

    /// Fails once anything could not be paid for.
    pub fn check(&self) -> Result<(), ChainError> {
        match self.is_spent.get() {
            true => Err(ChainError::invalid("it takes too much work to check")),
            false => Ok(()),
        }
    }

    fn spend(&self, left: &Cell<usize>, cost: usize) -> Result<(), ChainError> {
        match left.get().checked_sub(cost) {
            Some(rest) => left.set(rest),
            None => self.is_spent.set(true),
        }
        self.check()
    }
}
