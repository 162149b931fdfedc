//! Records as TensorBoard events, and events as bytes.

use std::io::Read;

use firebox_core::Result;
use prost::Message;

use super::proto::{self, Event, Value};
use crate::entry::Entry;
use crate::{Histogram, Hyperparam, Hyperparams, Image, Stamp, Status};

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
    summary(at, vec![Value { metadata, ..tagged(&format!("_hparams_/{part}")) }])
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

/// Appends the event's length and bytes, each with its checksum.
pub(super) fn frame(event: &Event, file: &mut Vec<u8>) {
    let body = event.encode_to_vec();
    for part in [&(body.len() as u64).to_le_bytes()[..], &body] {
        file.extend(part);
        file.extend(checksum(part));
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// One past the highest step of a file's summaries, as far as TensorBoard could read them.
pub(super) fn next_step(mut file: impl Read) -> i64 {
    let mut part = |length: u64| {
        let mut bytes = Vec::new();
        file.by_ref().take(length.checked_add(4)?).read_to_end(&mut bytes).ok()?;
        let sum = bytes.split_off(bytes.len().checked_sub(4)?);
        (sum == checksum(&bytes)).then_some(bytes)
    };
    let events = std::iter::from_fn(|| {
        let length = u64::from_le_bytes(part(8)?.try_into().ok()?);
        part(length)
    });
    let summaries = events.flat_map(|bytes| Event::decode(&*bytes)).filter(|e| e.summary.is_some());
    summaries.map(|event| event.step.saturating_add(1)).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn framed(event: Event) -> Vec<u8> {
        let mut bytes = Vec::new();
        frame(&Event { wall_time: 1.0, ..event }, &mut bytes);
        bytes
    }

    fn hex(bytes: &[u8]) -> String {
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    #[test]
    fn events_are_the_bytes_that_tensorboard_writes() {
        assert_eq!(u32::from_le_bytes(checksum(b"123456789")), 0xc78a_b0e5);
        let [version, _] = head(0);
        assert_eq!(
            hex(&framed(version)),
            "1800000000000000a37f4b2209000000000000f03f1a0d627261696e2e4576656e743a3286bf577a"
        );

        let at = Stamp { step: 3, time: Duration::ZERO };
        let loss = framed(from_entry(&Entry::Metrics(at, [("loss".into(), 0.5)].into())).unwrap());
        assert_eq!(
            hex(&loss),
            "1a00000000000000129bd82d09000000000000f03f10032a0d0a0b0a046c6f7373150000003f7fb84377"
        );
        assert_eq!(next_step(&loss[..]), 4);
        assert_eq!(next_step(&loss[..loss.len() - 1]), 0);
    }
}
