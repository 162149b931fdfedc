use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;
use std::{fs, thread};

use firebox_core::Result;
use firebox_core::internal::scope;
use firebox_dist::{Communicator, Transport};

use crate::launch::{passes, passes_in_folder};

/// Empty, shorter than the world, uneven, and past the size at which MPI stops sending eagerly.
const LENGTHS: [usize; 6] = [0, 1, 2, 5, 1000, 100_003];

fn bytes_of(rank: usize, length: usize) -> Vec<u8> {
    (0..length).map(|index| ((index * 7 + rank) % 251) as u8).collect()
}

/// Of many sizes, so that the order of a sum shows in its bits.
fn term(rank: usize, index: usize) -> f32 {
    let mixed = (index * 31 + rank * 17) % 101;
    (mixed as f32 - 50.3) * 3.7_f32.powi(mixed as i32 % 9)
}

#[test]
fn no_rank_passes_a_barrier_before_all_have_reached_it() {
    passes_in_folder(&[3], |ours, folder| {
        thread::sleep(Duration::from_millis(30) * ours.rank() as u32);
        fs::create_dir_all(folder.join(ours.rank().to_string()))?;
        ours.barrier("made")?;
        assert_eq!(fs::read_dir(folder)?.count(), 3);
        Ok(())
    });
}

#[test]
fn a_broadcast_gives_everyone_the_bytes_of_rank_zero() {
    passes(&[1, 2, 3], |ours| {
        for length in LENGTHS {
            let own = bytes_of(ours.rank(), length + ours.rank());
            assert_eq!(ours.broadcast("weights", own)?, bytes_of(0, length));
        }
        Ok(())
    });
}

#[test]
fn a_gather_keeps_uneven_sizes_in_rank_order() {
    passes(&[1, 2, 3], |ours| {
        for length in LENGTHS {
            let all: Vec<_> = (0..ours.size()).map(|rank| bytes_of(rank, length * rank)).collect();
            assert_eq!(ours.all_gather("scores", &all[ours.rank()])?, all);
        }
        Ok(())
    });
}

#[test]
fn a_sum_has_the_bits_of_adding_in_rank_order() {
    let sum = |ranks: &[usize], index| ranks.iter().map(|&rank| term(rank, index)).sum::<f32>();
    assert!((0..100).any(|index| sum(&[0, 1, 2], index) != sum(&[2, 1, 0], index)));

    passes(&[1, 2, 3, 5], |ours| {
        let ranks: Vec<usize> = (0..ours.size()).collect();
        for length in LENGTHS {
            let mut values: Vec<f32> = (0..length).map(|index| term(ours.rank(), index)).collect();
            ours.all_reduce_sum("gradients", &mut values)?;
            for (index, value) in values.iter().enumerate() {
                assert_eq!(value.to_bits(), sum(&ranks, index).to_bits(), "at {index}");
            }
        }
        Ok(())
    });
}

#[test]
fn a_sum_keeps_double_precision_and_values_that_are_not_finite() {
    passes(&[2], |ours| {
        let terms = [[1.0, f64::INFINITY, 0.0], [1e-15, 1.0, f64::NAN]];
        let mut values = terms[ours.rank()];
        ours.all_reduce_sum("values", &mut values)?;
        assert_eq!(values[..2], [1.0 + 1e-15, f64::INFINITY]);
        assert!(values[2].is_nan());
        Ok(())
    });
}

#[test]
fn a_fast_rank_does_not_mix_up_collectives_that_follow_each_other() {
    passes(&[3], |ours| {
        for step in 0..200 {
            assert_eq!(ours.all_gather("step", &[step])?, [[step]; 3]);
        }
        Ok(())
    });
}

#[test]
fn a_clone_works_from_another_thread() {
    passes(&[2], |ours| {
        let clone = ours.clone().with_timeout(Duration::MAX);
        thread::spawn(move || clone.barrier("there")).join().unwrap()?;
        ours.barrier("here")
    });
}

#[test]
fn a_profiler_hears_of_each_collective_once() {
    #[derive(Default)]
    struct Names(RefCell<Vec<String>>);

    impl scope::Observer for Names {
        fn enter(&self, name: &str) {
            self.0.borrow_mut().push(name.to_owned());
        }

        fn exit(&self) {}
    }

    passes(&[2], |ours| {
        let names = Rc::new(Names::default());
        let _observation = scope::observe(names.clone());
        ours.barrier("a")?;
        ours.broadcast("b", vec![1])?;
        ours.all_gather("c", &[1])?;
        ours.all_reduce_sum("d", &mut [1.0_f32])?;
        assert_eq!(*names.0.borrow(), [scope::COLLECTIVE; 4]);
        Ok(())
    });
}

#[test]
fn a_transport_that_loses_bytes_gives_an_error_and_no_sum() {
    /// Rank 0 of 2, which gets its own messages back, damaged.
    struct Faulty(fn(&mut Vec<Vec<u8>>));

    impl Transport for Faulty {
        fn rank(&self) -> usize {
            0
        }

        fn size(&self) -> usize {
            2
        }

        fn exchange(&self, mut messages: Vec<Vec<u8>>, _: Duration) -> Result<Vec<Vec<u8>>> {
            self.0(&mut messages);
            Ok(messages)
        }
    }

    let check = |transport, message: &str| {
        let mut values = [1.0_f32; 4];
        let result = Communicator::new(transport).unwrap().all_reduce_sum("sum", &mut values);
        let error = result.unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
        assert_eq!(values, [1.0; 4]);
    };
    check(Faulty(|all| all.truncate(1)), "1 messages for 2 ranks");
    check(Faulty(|all| all[1].truncate(3)), "rank 1 called an unknown collective");
    check(Faulty(|all| all[1] = all[1].split_off(4)), "rank 1 sent 12 bytes instead of 16");
}

#[test]
fn a_number_of_threads_out_of_range_is_refused() {
    for size in [0, 1025, usize::MAX] {
        let error = Communicator::run_threads(size, |_| Ok(())).unwrap_err();
        assert!(error.to_string().contains("use 1 to 1024"), "{error}");
    }
}
