//! A derived metric keeps no totals of its own: each call goes to its sources.

use firebox_core::{Backend, Persist, Record, Result, Value};

use super::formula::{Derived, Zip, combine};
use crate::builtin::load_from_ranks;
use crate::{Input, Metric};

impl<M: Metric> Metric for Derived<M> {
    fn name(&self) -> &str {
        self.source.name()
    }

    fn element_names(&self) -> Vec<String> {
        if self.is_elementwise { self.source.element_names() } else { Vec::new() }
    }

    fn validate(&self) -> Result<()> {
        self.source.validate()
    }

    fn reduce<B: Backend>(&self, backend: &B, batch: Input<B::Tensor>) -> Result<Input<B::Tensor>> {
        self.source.reduce(backend, batch)
    }

    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        self.source.accumulate(batch)
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        self.source.merge(&other.source)
    }

    fn compute(&self) -> Result<Value> {
        (self.formula)(self.source.compute()?)
    }

    fn reset(&mut self) {
        self.source.reset();
    }
}

impl<M: Metric> Persist for Derived<M> {
    fn save(&self) -> Result<Record> {
        self.source.save()
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        self.source.load(record)
    }

    fn load_from_ranks(&mut self, records: &[&Record], rank: usize) -> Result<()> {
        load_from_ranks(self, records, rank)
    }
}

impl<L: Metric, R: Metric> Metric for Zip<L, R> {
    fn name(&self) -> &str {
        &self.name
    }

    fn element_names(&self) -> Vec<String> {
        let names = self.left.element_names();
        if names == self.right.element_names() { names } else { Vec::new() }
    }

    fn validate(&self) -> Result<()> {
        self.left.validate().and_then(|()| self.right.validate())
    }

    fn reduce<B: Backend>(&self, backend: &B, batch: Input<B::Tensor>) -> Result<Input<B::Tensor>> {
        let left = self.left.reduce(backend, batch.clone())?;
        let right = self.right.reduce(backend, batch)?;
        Ok(Input::default().with_count(left.part_count()).with((left, right)))
    }

    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        let split = batch.count(0)?.saturating_add(1);
        let (left, right) = (batch.slice(1..split), batch.slice(split..batch.part_count()));
        self.trial.accumulate(&right)?;
        self.left.accumulate(&left).inspect_err(|_| self.trial = self.right.clone())?;
        self.right.accumulate(&right)
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        self.change(|left, right| left.merge(&other.left).and_then(|()| right.merge(&other.right)))
    }

    fn compute(&self) -> Result<Value> {
        combine(&self.left.compute()?, &self.right.compute()?, &*self.formula)
    }

    fn reset(&mut self) {
        self.left.reset();
        self.right.reset();
        self.trial.reset();
    }
}

impl<L: Metric, R: Metric> Persist for Zip<L, R> {
    fn save(&self) -> Result<Record> {
        Record::new().with_part("left", &self.left)?.with_part("right", &self.right)
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        self.change(|left, right| {
            record.load_part("left", left)?;
            record.load_part("right", right)
        })
    }

    fn load_from_ranks(&mut self, records: &[&Record], rank: usize) -> Result<()> {
        load_from_ranks(self, records, rank)
    }
}
