//! Scaled dot-product attention, on projections of `[batch, time, heads * width]`.
//!
//! A task is one head of one sequence. It goes through the queries in blocks, and keeps no weights: the
//! backward pass computes them again. So memory grows with the length, and not with its square.
//!
//! As in Burn, a mask sets a score to a large negative number, so a query that may see nothing attends
//! to everything. A causal block leaves out the later keys only where that changes nothing.

use std::mem::take;
use std::ops::Range;

use crate::dropout::Dropout;
use crate::machine::output::{Part, output};
use crate::machine::scratch::{Scratch, pitch};
use crate::machine::simd::{Simd, vectorized};
use crate::machine::threads;
use crate::machine::vector::{Lanes, Mask, Span, blocks, for_vectors};
use crate::product::{multiply, rows_over};
use crate::{Matrix, reduce, softmax};

const QUERIES_AT_ONCE: usize = 64;

/// A score this far below the largest gets a weight of exactly zero in `f32`.
const OUT_OF_REACH: f32 = 104.0;

/// The shape and the options of an attention.
#[derive(Clone, Debug)]
pub struct Attention {
    /// How many sequences there are.
    pub batch: usize,
    /// How many heads there are.
    pub heads: usize,
    /// How wide one head is.
    pub width: usize,
    /// How many queries a sequence has.
    pub queries: usize,
    /// How many keys and values a sequence has.
    pub keys: usize,
    /// Whether a query sees no later key. The last query and the last key are of the same time.
    pub is_causal: bool,
    /// The keys that are padding, as `[batch, keys]`.
    pub padding: Option<Vec<bool>>,
    /// The keys that each query must not see, as `[batch, queries, keys]`.
    pub hidden: Option<Vec<bool>>,
    /// The score of a hidden key.
    pub masked_score: f32,
    /// Dropout of the weights.
    pub dropout: Option<Dropout>,
}

impl Attention {
    /// The output, from the queries, the keys and the values.
    pub fn forward(&self, inputs: [&[f32]; 3]) -> Vec<f32> {
        output(inputs[0].len(), |y| {
            self.for_heads([y], |index, [mut y]| {
                let [q, k, v] = inputs.map(|x| self.of_head(x, index));
                let [q, k_t, v] = [q, k.t(), v].map(Aligned::of);
                let mut head = Head::new(self, index, [&q, &k_t], &[&v]);
                for queries in blocks(self.queries, QUERIES_AT_ONCE) {
                    let seen = head.weigh(queries.clone());
                    head.drop_out(queries.clone(), seen);
                    let weights = head.view(&head.weights, queries.len(), seen);
                    multiply(&mut y[queries], weights, v.matrix().rows(0..seen));
                }
            });
        })
    }

    /// The gradients of the queries, the keys and the values.
    pub fn backward(&self, inputs: [&[f32]; 3], dy: &[f32]) -> [Vec<f32>; 3] {
        let (mut dk, mut dv) = (Vec::new(), Vec::new());
        let dq = output(inputs[0].len(), |dq| {
            dk = output(inputs[1].len(), |dk| {
                dv = output(inputs[2].len(), |dv| {
                    self.for_heads([dq, dk, dv], |index, gradients| {
                        self.head_backward(index, inputs, dy, gradients)
                    });
                });
            });
        });
        [dq, dk, dv]
    }

    fn head_backward(
        &self,
        index: usize,
        inputs: [&[f32]; 3],
        dy: &[f32],
        gradients: [Rows<'_>; 3],
    ) {
        let ([q, k, v], dy) = (inputs.map(|x| self.of_head(x, index)), self.of_head(dy, index));
        let [mut dq, mut dk, mut dv] = gradients;
        let [q, k, v_t, dy] = [q, k, v.t(), dy].map(Aligned::of);
        let k_t = Aligned::of(k.matrix().t());
        let mut head = Head::new(self, index, [&q, &k_t], &[&v_t, &dy]);
        let mut d_scores = Scratch::new(head.weights.len());
        for queries in blocks(self.queries, QUERIES_AT_ONCE) {
            let (seen, count) = (head.weigh(queries.clone()), queries.len());
            let [q, dy] = [&q, &dy].map(|all| all.matrix().rows(queries.clone()));
            multiply(
                &mut rows_over(&mut d_scores, [count, seen], head.pitch),
                dy,
                v_t.matrix().columns(0..seen),
            );
            head.differentiate(queries.clone(), seen, &mut d_scores);

            let [weights, d_scores] = [&head.weights, &d_scores].map(|x| head.view(x, count, seen));
            multiply(&mut dq[queries], d_scores, k.matrix().rows(0..seen));
            multiply(&mut dk[..seen], d_scores.t(), q);
            multiply(&mut dv[..seen], weights.t(), dy);
        }
    }

    /// Runs each head of each sequence, with its rows of `outputs`.
    fn for_heads<'a, const N: usize>(
        &self,
        mut outputs: [Part<'a>; N],
        run: impl Fn(usize, [Rows<'a>; N]) + Sync,
    ) {
        let lens = outputs.each_ref().map(|all| all.len() / self.batch);
        let sequences = (0..self.batch)
            .map(|sequence| (sequence, std::array::from_fn(|i| outputs[i].take(lens[i]))));
        let heads_of = |(sequence, parts): (usize, [Part<'a>; N])| {
            let mut heads = parts.map(|part| self.by_head(part));
            (0..self.heads).map(move |head| {
                (sequence * self.heads + head, heads.each_mut().map(|all| take(&mut all[head])))
            })
        };
        // Neighbouring heads share cache lines, so a thread takes whole sequences if there are enough.
        if self.batch >= 2 * threads::count() {
            threads::for_each(sequences, |sequence| {
                heads_of(sequence).for_each(|(index, rows)| run(index, rows))
            });
        } else {
            threads::for_each(
                Vec::from_iter(sequences.flat_map(heads_of)).into_iter(),
                |(index, rows)| run(index, rows),
            );
        }
    }

    fn by_head<'a>(&self, mut sequence: Part<'a>) -> Vec<Rows<'a>> {
        let time = sequence.len() / (self.heads * self.width);
        let mut heads = Vec::from_iter((0..self.heads).map(|_| Vec::with_capacity(time)));
        for _ in 0..time {
            heads.iter_mut().for_each(|rows| rows.push(sequence.take(self.width)));
        }
        heads
    }

    fn of_head<'a>(&self, all: &'a [f32], index: usize) -> Matrix<'a> {
        let (len, first) = (all.len() / self.batch, index % self.heads * self.width);
        let sequence =
            Matrix::new(&all[index / self.heads * len..][..len], self.heads * self.width);
        sequence.columns(first..first + self.width)
    }

    /// How many keys the causal mask lets `query` see.
    fn horizon(&self, query: usize) -> usize {
        if self.is_causal {
            (query + 1 + self.keys).saturating_sub(self.queries)
        } else {
            self.keys
        }
    }
}

type Rows<'a> = Vec<Part<'a>>;

/// A copy of a matrix that products can read in place.
struct Aligned {
    values: Scratch,
    shape: [usize; 2],
}

impl Aligned {
    fn of(matrix: Matrix<'_>) -> Self {
        let mut values = Scratch::new(matrix.rows * pitch(matrix.columns));
        matrix.copy_to(&mut values, pitch(matrix.columns));
        Self { values, shape: [matrix.rows, matrix.columns] }
    }

    fn matrix(&self) -> Matrix<'_> {
        Matrix::with_pitch(&self.values, self.shape, pitch(self.shape[1]))
    }
}

/// One head of one sequence, with the weights of a block of its queries.
struct Head<'a> {
    attention: &'a Attention,
    index: usize,
    q: Matrix<'a>,
    k_t: Matrix<'a>,
    weights: Scratch,
    /// For each weight, above 0 if the padding or the explicit mask hides its key.
    hidden: Scratch,
    /// From one query's row of `hidden` to the next. It is 0 if all have the same.
    hidden_pitch: usize,
    pitch: usize,
    /// Whether later keys may be left out. They may not if an operand has a NaN or an infinity, which
    /// even a weight of zero passes on.
    may_skip: bool,
}

impl<'a> Head<'a> {
    fn new(
        attention: &'a Attention,
        index: usize,
        [q, k_t]: [&'a Aligned; 2],
        others: &[&Aligned],
    ) -> Self {
        let (pitch, rows) = (pitch(attention.keys), QUERIES_AT_ONCE.min(attention.queries));
        let hidden_pitch = if attention.hidden.is_some() { pitch } else { 0 };
        Self {
            attention,
            index,
            q: q.matrix(),
            k_t: k_t.matrix(),
            weights: Scratch::new(rows * pitch),
            hidden: Scratch::new(rows * hidden_pitch + pitch),
            hidden_pitch,
            pitch,
            may_skip: attention.is_causal
                && [q, k_t].iter().chain(others).all(|x| is_finite(x.matrix())),
        }
    }

    fn view<'b>(&self, values: &'b [f32], rows: usize, seen: usize) -> Matrix<'b> {
        Matrix::with_pitch(values, [rows, seen], self.pitch)
    }

    fn scale(&self) -> f32 {
        (self.attention.width as f32).sqrt().recip()
    }

    #[inline(always)]
    fn dropout_of(&self, query: usize) -> Option<Dropout> {
        Some(self.attention.dropout?.fork(self.index * self.attention.queries + query))
    }

    fn mark_hidden(&mut self, queries: Range<usize>) {
        let Attention { keys, ref padding, ref hidden, .. } = *self.attention;
        let sequence = self.index / self.attention.heads;
        let count = if hidden.is_some() { queries.len() } else { 1 };
        for (query, marks) in queries.zip(self.hidden.chunks_exact_mut(self.pitch)).take(count) {
            marks.fill(0.0);
            let row = sequence * self.attention.queries + query;
            for (mask, row) in [(padding, sequence), (hidden, row)] {
                let Some(mask) = mask else { continue };
                for (mark, &is_hidden) in marks.iter_mut().zip(&mask[row * keys..][..keys]) {
                    *mark += f32::from(is_hidden);
                }
            }
        }
    }

    /// Computes the weights of `queries`. Returns how many keys those cover; the rest have none.
    fn weigh(&mut self, queries: Range<usize>) -> usize {
        self.mark_hidden(queries.clone());
        let (keys, horizon) = (self.attention.keys, self.attention.horizon(queries.end - 1));
        if self.may_skip
            && (1..keys).contains(&horizon)
            && self.weigh_first(queries.clone(), horizon)
        {
            return horizon;
        }
        self.weigh_first(queries, keys);
        keys
    }

    /// Takes the softmax over `seen` keys. Returns whether hidden ones have no weight.
    fn weigh_first(&mut self, queries: Range<usize>, seen: usize) -> bool {
        let (attention, scale) = (self.attention, self.scale());
        let (q, keys) = (self.q.rows(queries.clone()), self.k_t.columns(0..seen));
        multiply(&mut rows_over(&mut self.weights, [queries.len(), seen], self.pitch), q, keys);
        // One loop for each pass, so that the processor can overlap the rows.
        let mut maxima = [0.0; QUERIES_AT_ONCE];
        let maxima = &mut maxima[..queries.len()];
        let (weights, hidden, pitch, hidden_pitch) =
            (&mut *self.weights, &*self.hidden, self.pitch, self.hidden_pitch);
        vectorized!(|simd| {
            let masked = simd.splat(attention.masked_score);
            for (i, max) in maxima.iter_mut().enumerate() {
                let (row, hidden) =
                    (&mut weights[i * pitch..][..seen], &hidden[i * hidden_pitch..][..seen]);
                let horizon = attention.horizon(queries.start + i);
                for_vectors(
                    seen,
                    #[inline(always)]
                    |at| {
                        is_seen(simd, hidden, horizon, at)
                            .select(simd.load(&row[at]) * scale, masked)
                            .store(&mut row[at]);
                    },
                );
                *max = reduce::max(simd, row);
            }
            for (i, &max) in maxima.iter().enumerate() {
                softmax::in_place(simd, &mut weights[i * pitch..][..seen], max);
            }
        });
        maxima.iter().all(|max| max - attention.masked_score > OUT_OF_REACH)
    }

    fn drop_out(&mut self, queries: Range<usize>, seen: usize) {
        vectorized!(|simd| {
            for (i, query) in queries.enumerate() {
                let Some(dropout) = self.dropout_of(query) else { return };
                let row = &mut self.weights[i * self.pitch..][..seen];
                for_vectors(
                    seen,
                    #[inline(always)]
                    |at| {
                        (simd.load(&row[at]) * dropout.factors(simd, at.start)).store(&mut row[at]);
                    },
                );
            }
        });
    }

    /// Turns `gradients` from those of the weights into those of the products of queries and keys, and
    /// applies the dropout to the weights.
    fn differentiate(&mut self, queries: Range<usize>, seen: usize, gradients: &mut [f32]) {
        let (attention, scale) = (self.attention, self.scale());
        let mut factors = Scratch::new(seen);
        factors.fill(1.0);
        vectorized!(|simd| {
            let factors = &mut factors[..seen];
            for (i, query) in queries.enumerate() {
                if let Some(dropout) = self.dropout_of(query) {
                    for_vectors(
                        seen,
                        #[inline(always)]
                        |at| dropout.factors(simd, at.start).store(&mut factors[at]),
                    );
                }
                let (weights, gradients) = (
                    &mut self.weights[i * self.pitch..][..seen],
                    &mut gradients[i * self.pitch..][..seen],
                );
                let mean = reduce::sum_of(
                    simd,
                    seen,
                    #[inline(always)]
                    |at| {
                        simd.load(&gradients[at])
                            * simd.load(&factors[at])
                            * simd.load(&weights[at])
                    },
                );
                let (hidden, horizon) =
                    (&self.hidden[i * self.hidden_pitch..][..seen], attention.horizon(query));
                for_vectors(
                    seen,
                    #[inline(always)]
                    |at| {
                        let (weight, factor) = (simd.load(&weights[at]), simd.load(&factors[at]));
                        let gradient =
                            simd.load(&gradients[at]).mul_add(factor, -mean) * weight * scale;
                        is_seen(simd, hidden, horizon, at).keep(gradient).store(&mut gradients[at]);
                        (weight * factor).store(&mut weights[at]);
                    },
                );
            }
        });
    }
}

#[inline(always)]
fn is_seen<S: Simd>(simd: S, hidden: &[f32], horizon: usize, at: Span) -> Mask<S> {
    simd.below(simd.count_from(at.start as u32), horizon as u32)
        & simd.load(&hidden[at]).at_most(0.0)
}

fn is_finite(matrix: Matrix<'_>) -> bool {
    vectorized!(|simd| {
        let mut zeros = simd.splat(0.0);
        for row in 0..matrix.rows {
            let row = matrix.line(row);
            for_vectors(
                row.len(),
                #[inline(always)]
                |at| {
                    zeros = simd.load(&row[at]).mul_add(0.0, zeros);
                },
            );
        }
        zeros.sum() == 0.0
    })
}
