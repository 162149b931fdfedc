use std::ops::{Deref, DerefMut};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Context, Error, Record, Result, ensure};

/// State that a checkpoint can save and load.
///
/// Numbers, strings, options, vectors and tuples have it. [`Plain`] gives it to any serde type, and
/// [`persist_fields!`](crate::persist_fields) to a struct whose fields have it.
///
/// ```
/// use firebox_core::{Persist, Record, Result};
///
/// struct Vocabulary { words: Vec<String> }
///
/// impl Persist for Vocabulary {
///     fn save(&self) -> Result<Record> {
///         Record::new().with("words", &self.words)
///     }
///
///     fn load(&mut self, record: &Record) -> Result<()> {
///         self.words = record.get("words")?;
///         Ok(())
///     }
/// }
///
/// let mut vocabulary = Vocabulary { words: Vec::new() };
/// vocabulary.load(&Vocabulary { words: vec!["fire".into()] }.save()?)?;
/// assert_eq!(vocabulary.words, ["fire"]);
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be saved in a checkpoint",
    note = "use `persist_fields!` on a struct of savable fields, or wrap a serde type in `Plain`"
)]
pub trait Persist {
    /// A copy of the state, which later changes do not reach.
    fn save(&self) -> Result<Record>;

    /// Takes on a saved state. Fails, naming the difference, if it does not fit.
    fn load(&mut self, record: &Record) -> Result<()>;

    /// Fails if [`load`](Self::load) would refuse `record`, and changes nothing. A resume asks this
    /// of the whole state before it loads any of it. The default accepts any record.
    fn check_loadable(&self, record: &Record) -> Result<()> {
        let _ = record;
        Ok(())
    }

    /// Takes on the state of a run that had another number of ranks.
    ///
    /// `records` has one entry for each former rank, and `rank` is this process's rank now. By
    /// default every rank takes the former rank 0's state. State that ranks gather separately,
    /// such as counts, should instead be merged on rank 0 and start empty on the others.
    fn load_from_ranks(&mut self, records: &[&Record], rank: usize) -> Result<()> {
        let _ = rank;
        self.load(records.first().ok_or_else(|| Error::new("there is no saved state"))?)
    }
}

/// Parts that are [`Persist`].
impl Record {
    /// Saves `part` as a child.
    pub fn with_part(self, name: &str, part: &(impl Persist + ?Sized)) -> Result<Self> {
        Ok(self.with_child(name, part.save().context(|| format!("cannot save `{name}`"))?))
    }

    /// Loads `part` from a child.
    pub fn load_part(&self, name: &str, part: &mut (impl Persist + ?Sized)) -> Result<()> {
        part.load(self.child(name)?).context(|| format!("cannot load `{name}`"))
    }

    /// Loads `part` from the child of each rank's record; see [`Persist::load_from_ranks`].
    pub fn load_part_from_ranks(
        records: &[&Self],
        rank: usize,
        name: &str,
        part: &mut (impl Persist + ?Sized),
    ) -> Result<()> {
        let children: Vec<_> = records.iter().map(|all| all.child(name)).collect::<Result<_>>()?;
        part.load_from_ranks(&children, rank).context(|| format!("cannot load `{name}`"))
    }

    /// Asks `part` whether it could [load](Self::load_part) a child.
    pub fn check_part(&self, name: &str, part: &(impl Persist + ?Sized)) -> Result<()> {
        part.check_loadable(self.child(name)?).context(|| format!("cannot load `{name}`"))
    }
}

/// Implements [`Persist`] for a struct by saving the listed fields under their names.
///
/// ```
/// use firebox_core::{Persist, persist_fields};
///
/// #[derive(Default)]
/// struct Tally { seen: u64, best: f64 }
/// persist_fields!(Tally { seen, best });
///
/// let mut tally = Tally::default();
/// tally.load(&Tally { seen: 3, best: 0.5 }.save()?)?;
/// assert_eq!(tally.seen, 3);
/// # Ok::<(), firebox_core::Error>(())
/// ```
///
/// A generic struct puts its parameters first: `persist_fields!([M: Model] Pair<M> { a, b })`.
#[macro_export]
macro_rules! persist_fields {
    ([$($generics:tt)*] $type:ty { $($field:tt),+ $(,)? }) => {
        impl<$($generics)*> $crate::Persist for $type {
            fn save(&self) -> $crate::Result<$crate::Record> {
                let record = $crate::Record::new();
                $(let record = record.with_part(stringify!($field), &self.$field)?;)+
                ::core::result::Result::Ok(record)
            }

            fn load(&mut self, record: &$crate::Record) -> $crate::Result<()> {
                $(record.load_part(stringify!($field), &mut self.$field)?;)+
                ::core::result::Result::Ok(())
            }

            fn check_loadable(&self, record: &$crate::Record) -> $crate::Result<()> {
                $(record.check_part(stringify!($field), &self.$field)?;)+
                ::core::result::Result::Ok(())
            }

            fn load_from_ranks(
                &mut self,
                records: &[&$crate::Record],
                rank: usize,
            ) -> $crate::Result<()> {
                $($crate::Record::load_part_from_ranks(
                    records, rank, stringify!($field), &mut self.$field,
                )?;)+
                ::core::result::Result::Ok(())
            }
        }
    };
    ($type:ty { $($field:tt),+ $(,)? }) => {
        $crate::persist_fields!([] $type { $($field),+ });
    };
}

persist_fields!([A: Persist, B: Persist] (A, B) { 0, 1 });
persist_fields!([A: Persist, B: Persist, C: Persist] (A, B, C) { 0, 1, 2 });

/// Makes any serde type [`Persist`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plain<T>(pub T);

impl<T> Deref for Plain<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Plain<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

const VALUE: &str = "value";

impl<T: Serialize + DeserializeOwned> Persist for Plain<T> {
    fn save(&self) -> Result<Record> {
        Record::new().with(VALUE, &self.0)
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        self.0 = record.get(VALUE)?;
        Ok(())
    }

    fn check_loadable(&self, record: &Record) -> Result<()> {
        record.get::<T>(VALUE).map(drop)
    }
}

macro_rules! persist_as_value {
    ($($type:ty),*) => {$(
        impl Persist for $type {
            fn save(&self) -> Result<Record> {
                Record::new().with(VALUE, self)
            }

            fn load(&mut self, record: &Record) -> Result<()> {
                *self = record.get(VALUE)?;
                Ok(())
            }

            fn check_loadable(&self, record: &Record) -> Result<()> {
                record.get::<Self>(VALUE).map(drop)
            }
        }
    )*};
}

persist_as_value!((), bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64, String);

impl<T: Serialize + DeserializeOwned> Persist for Option<T> {
    fn save(&self) -> Result<Record> {
        // As a list, since CBOR has one null for `None` and `Some(None)`.
        Record::new().with(VALUE, self.as_slice())
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        *self = record.get::<Vec<T>>(VALUE)?.pop();
        Ok(())
    }

    fn check_loadable(&self, record: &Record) -> Result<()> {
        record.get::<Vec<T>>(VALUE).map(drop)
    }
}

/// Loads each element in place, so the lengths must match. A list that grows belongs in [`Plain`].
impl<P: Persist> Persist for Vec<P> {
    fn save(&self) -> Result<Record> {
        let mut parts = self.iter().enumerate();
        parts.try_fold(Record::new(), |record, (index, part)| {
            record.with_part(&index.to_string(), part)
        })
    }

    fn load(&mut self, record: &Record) -> Result<()> {
        check_length(self.len(), record)?;
        let mut parts = self.iter_mut().enumerate();
        parts.try_for_each(|(index, part)| record.load_part(&index.to_string(), part))
    }

    fn check_loadable(&self, record: &Record) -> Result<()> {
        check_length(self.len(), record)?;
        let mut parts = self.iter().enumerate();
        parts.try_for_each(|(index, part)| record.check_part(&index.to_string(), part))
    }

    fn load_from_ranks(&mut self, records: &[&Record], rank: usize) -> Result<()> {
        records.iter().try_for_each(|record| check_length(self.len(), record))?;
        self.iter_mut().enumerate().try_for_each(|(index, part)| {
            Record::load_part_from_ranks(records, rank, &index.to_string(), part)
        })
    }
}

fn check_length(held: usize, record: &Record) -> Result<()> {
    let saved = record.children().len();
    ensure!(
        saved == held,
        "the saved list has {saved} parts and this one has {held}; wrap a list that grows in `Plain`"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_comes_back_whatever_it_held() {
        for saved in [None, Some(None), Some(Some(0.5))] {
            let mut loaded = Some(Some(1.0));
            loaded.load(&saved.save().unwrap()).unwrap();
            assert_eq!(loaded, saved);
        }
    }

    #[test]
    fn the_macro_works_where_ok_is_another_name() {
        /// As after `use anyhow::Ok`.
        #[expect(non_snake_case, dead_code)]
        fn Ok() {}

        struct Tally(u64);
        persist_fields!(Tally { 0 });

        let mut tally = Tally(0);
        tally.load(&Tally(3).save().unwrap()).unwrap();
        assert_eq!(tally.0, 3);
    }

    #[test]
    fn nested_state_loads_in_place() {
        let saved = (vec![1u64, 2], Plain(vec!['a'])).save().unwrap();
        let mut state = (vec![0u64, 0], Plain(Vec::<char>::new()));
        state.load(&saved).unwrap();
        assert_eq!(state, (vec![1, 2], Plain(vec!['a'])));

        state.0.push(0);
        let error = state.load(&saved).unwrap_err().to_string();
        assert!(error.starts_with("cannot load `0`: the saved list has 2 parts"), "{error}");
    }
}
