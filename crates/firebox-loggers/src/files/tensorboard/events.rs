//! Records as TensorBoard events.

use firebox_core::Result;
use prost::Message;

use super::proto::{self, Event, Value};
use crate::entry::Entry;
use crate::files::format::Fingerprint;
use crate::{Histogram, Hyperparam, Hyperparams, Image, Stamp, Status};

const HPARAMS: &str = "_hparams_/";

/// The first events of a file. Readers drop what they hold from `next_step` on.
pub(super) fn head(next_step: i64) -> [Event; 2] {
    let start = proto::SessionLog { status: proto::SESSION_START };
    [
        Event { file_version: Some("brain.Event:2".into()), ..event(Stamp::now(0)) },
        Event { step: next_step, session_log: Some(start), ..event(Stamp::now(0)) },
    ]
}

pub(super) fn from_entry(entry: &Entry) -> Result<Event> {
    Ok(match entry {
        Entry::Metrics(at, metrics) => {
            let scalar = |(key, &value): (&String, _)| Value {
                simple_value: Some(value as f32),
                ..tagged(key)
            };
            summary(*at, metrics.iter().map(scalar).collect())
        }
        Entry::Histogram(at, key, value) => summary(*at, vec![histogram(key, value)]),
        Entry::Text(at, key, value) => summary(*at, vec![text(key, value)]),
        Entry::Image(at, key, value) => summary(*at, vec![image(key, value)?]),
        Entry::Hyperparams(hyperparams) => session_start(hyperparams),
    })
}

/// TensorBoard keeps the first end that it reads, so a run that may go on gets none.
pub(super) fn session_end(status: Status) -> Option<Event> {
    let status = match status {
        Status::Success => proto::SUCCESS,
        Status::Failed => proto::FAILURE,
        Status::Interrupted => return None,
    };
    let now = Stamp::now(0);
    let end = Some(proto::SessionEnd { status, time: now.time.as_secs_f64() });
    Some(hparams(now, "session_end_info", &proto::HParamsData { start: None, end }))
}

/// No `experiment` summary goes with it. TensorBoard then finds the columns by itself, in all runs,
/// whereas a summary would have to name the metrics before any is logged.
fn session_start(hyperparams: &Hyperparams) -> Event {
    const EXACT_IN_A_DOUBLE: u64 = 1 << 53;
    let convert = |(key, value)| {
        let mut hparam = proto::HParam::default();
        match value {
            Hyperparam::Bool(flag) => hparam.flag = Some(flag),
            Hyperparam::Float(number) if number.is_finite() => hparam.number = Some(number),
            Hyperparam::Integer(number) if number.unsigned_abs() <= EXACT_IN_A_DOUBLE => {
                hparam.number = Some(number as f64);
            }
            other => hparam.text = Some(other.to_string()),
        }
        (key, hparam)
    };
    let now = Stamp::now(0);
    let start = Some(proto::SessionStart {
        hparams: hyperparams.flatten().into_iter().map(convert).collect(),
        time: now.time.as_secs_f64(),
    });
    hparams(now, "session_start_info", &proto::HParamsData { start, end: None })
}

fn hparams(at: Stamp, part: &str, data: &proto::HParamsData) -> Event {
    let metadata = plugin("hparams", data.encode_to_vec());
    summary(at, vec![Value { metadata, ..tagged(&format!("{HPARAMS}{part}")) }])
}

fn histogram(key: &str, histogram: &Histogram) -> Value {
    // A limit is a bucket's right edge, so an empty bucket in front carries the left one.
    let buckets: Vec<f64> = [0].iter().chain(histogram.counts()).map(|&n| n as f64).collect();
    let histogram = proto::Histogram {
        min: histogram.min(),
        max: histogram.max(),
        num: buckets.iter().sum(),
        sum: histogram.sum(),
        sum_squares: histogram.sum_squares(),
        bucket_limits: histogram.edges(),
        buckets,
    };
    Value { histogram: Some(histogram), ..tagged(key) }
}

/// A scalar, since TensorBoard draws a table around a list of one.
fn text(key: &str, text: &str) -> Value {
    let tensor = Some(proto::Tensor {
        dtype: proto::STRING_DTYPE,
        shape: Some(()),
        strings: vec![text.into()],
    });
    Value { tensor, metadata: plugin("text", Vec::new()), ..tagged(&format!("{key}/text_summary")) }
}

fn image(key: &str, image: &Image) -> Result<Value> {
    let image = proto::Image {
        height: image.height(),
        width: image.width(),
        colorspace: image.channels().into(),
        png: image.to_png()?,
    };
    Ok(Value { image: Some(image), ..tagged(key) })
}

fn plugin(name: &str, content: Vec<u8>) -> Option<proto::Metadata> {
    let plugin_data = Some(proto::PluginData { plugin_name: name.into(), content });
    Some(proto::Metadata { plugin_data })
}

fn tagged(tag: &str) -> Value {
    Value { tag: tag.into(), ..Value::default() }
}

fn summary(at: Stamp, values: Vec<Value>) -> Event {
    Event { summary: Some(proto::Summary { values }), ..event(at) }
}

fn event(at: Stamp) -> Event {
    let step = at.step.try_into().unwrap_or(i64::MAX);
    Event { wall_time: at.time.as_secs_f64(), step, ..Event::default() }
}

/// A checksum of an event's step and values. For hyper-parameters, which hold times, only the tag counts.
pub(super) fn fingerprint(event: &Event) -> Option<Fingerprint> {
    let parts = event.summary.as_ref()?.values.iter().map(|value| {
        if value.tag.starts_with(HPARAMS) {
            value.tag.clone().into()
        } else {
            value.encode_to_vec()
        }
    });
    let step = crc32c::crc32c(&event.step.to_le_bytes());
    Some(parts.fold(step, |sum, part| crc32c::crc32c_append(sum, &part)))
}
