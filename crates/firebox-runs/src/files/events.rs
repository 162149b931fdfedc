//! The event files of one folder, in the order of their names.
//!
//! A run that is started again repeats some steps. As in TensorBoard, a later file replaces what the earlier
//! ones have from its first step on: for one metric, or after a session's start for all.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use firebox_core::internal::status::Status;
use firebox_core::{Result, bail, ensure};
use prost::Message;
use serde_json::Value;

use super::hyperparams::Hyperparams;
use super::proto::{self, Event};
use super::tail::{Change, Tail, part};
use crate::series::Curves;

/// The bytes before each event: its length, and the checksum of that.
const HEAD: u64 = 12;
const LONGEST_EVENT: u64 = 1 << 30;

pub(crate) fn is_event_file(name: &str) -> bool {
    name.contains("tfevents")
}

#[derive(Debug, Default)]
pub(super) struct Events {
    /// Each file that has been read, with what is wrong with it.
    files: Vec<(Tail, Option<String>)>,
    pub(super) curves: Curves,
    /// The curves of earlier files that the latest has not added to yet.
    earlier: std::collections::HashSet<String>,
    pub(super) hyperparams: Hyperparams,
    pub(super) ending: Option<Status>,
}

impl Events {
    pub(super) fn faults(&self) -> impl Iterator<Item = &String> {
        self.files.iter().flat_map(|(_, fault)| fault)
    }

    pub(super) fn refresh(&mut self, folder: &Path) {
        let children = folder.read_dir().into_iter().flatten().flatten();
        let events = children.filter(|child| is_event_file(&child.file_name().to_string_lossy()));
        let mut paths: Vec<PathBuf> = events.map(|child| child.path()).collect();
        paths.sort();
        let is_as_read = |(index, (tail, _)): (usize, &(Tail, _))| match tail.change() {
            _ if paths.get(index) != Some(&tail.path) => false,
            // Only the last file may grow, since later ones replace steps of earlier ones.
            Ok(Change::Grown(..)) => index + 1 == self.files.len(),
            Ok(Change::Rewritten) => false,
            Ok(Change::None) | Err(_) => true,
        };
        if !self.files.iter().enumerate().all(is_as_read) {
            *self = Self::default();
        }
        for path in paths.into_iter().skip(self.files.len().saturating_sub(1)) {
            let mut tail = match self.files.pop_if(|(tail, _)| tail.path == path) {
                Some((tail, _)) => tail,
                None => {
                    self.earlier = self.curves.keys().cloned().collect();
                    Tail::new(path)
                }
            };
            let fault =
                self.read(&mut tail).err().map(|error| format!("{}: {error}", tail.path.display()));
            self.files.push((tail, fault));
        }
    }

    fn read(&mut self, tail: &mut Tail) -> Result<()> {
        let Change::Grown(mut file, length) = tail.change()? else { return Ok(()) };
        let mut offset = tail.offset;
        let read = self.read_events(&mut file, &mut offset, length);
        // What is damaged stays unread, and so is reported again.
        tail.advance(&mut file, offset, if read.is_ok() { length } else { offset })?;
        read
    }

    /// Half an event at the end is still being written.
    fn read_events(&mut self, file: &mut File, offset: &mut u64, length: u64) -> Result<()> {
        let mut file = BufReader::with_capacity(1 << 16, part(file, *offset, length)?);
        let (mut head, mut body) = ([0; HEAD as usize], Vec::new());
        while length - *offset >= HEAD {
            file.read_exact(&mut head)?;
            let Some(size) =
                checked(&head).and_then(|size| size.try_into().ok()).map(u64::from_le_bytes)
            else {
                bail!("it is damaged at byte {offset}, and is read up to there");
            };
            ensure!(
                size <= LONGEST_EVENT,
                "the event at byte {offset} has over {LONGEST_EVENT} bytes"
            );
            if length - *offset < HEAD + size + 4 {
                break;
            }
            body.resize(size as usize + 4, 0);
            file.read_exact(&mut body)?;
            let Some(event) = checked(&body).and_then(|body| Event::decode(body).ok()) else {
                bail!("it is damaged at byte {offset}, and is read up to there");
            };
            self.take(event);
            *offset += HEAD + size + 4;
        }
        Ok(())
    }

    fn take(&mut self, Event { step, summary, session_log }: Event) {
        let step = step as f64;
        if session_log.is_some_and(|log| log.status == proto::SESSION_START) {
            self.curves.values_mut().for_each(|points| points.retain(|point| point.0 < step));
            self.curves.retain(|_, points| !points.is_empty());
            self.ending = None;
        }
        for value in summary.into_iter().flat_map(|summary| summary.values) {
            match (value.plugin(), value.scalar()) {
                (Some(plugin), _) if plugin.name == "hparams" => {
                    self.take_hyperparams(&plugin.content)
                }
                (plugin, Some(scalar)) if plugin.is_none_or(|it| it.name == "scalars") => {
                    let is_first_in_file =
                        !self.earlier.is_empty() && self.earlier.remove(&value.tag);
                    let points = self.curves.entry(value.tag).or_default();
                    if is_first_in_file {
                        points.retain(|point| point.0 < step);
                    }
                    points.push((step, scalar));
                }
                _ => {}
            }
        }
    }

    fn take_hyperparams(&mut self, content: &[u8]) {
        let proto::Hyperparams { start, end } =
            proto::Hyperparams::decode(content).unwrap_or_default();
        for (name, proto::Hyperparam { number, text, flag }) in start.unwrap_or_default().values {
            // TensorBoard stores every number as a float.
            let whole = number
                .filter(|it| it.fract() == 0.0 && it.abs() < 1e15)
                .map(|it| Value::from(it as i64));
            let value =
                whole.or(number.map(Into::into)).or(text.map(Into::into)).or(flag.map(Into::into));
            self.hyperparams.insert(name, value.unwrap_or_default());
        }
        self.ending = match end.map(|end| end.status) {
            Some(proto::SUCCESS) => Some(Status::Finished),
            Some(proto::FAILURE) => Some(Status::Failed),
            _ => self.ending,
        };
    }
}

/// `bytes` without the checksum at their end, if that holds.
fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (bytes, sum) = bytes.split_last_chunk()?;
    let masked = crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8);
    (masked.to_le_bytes() == *sum).then_some(bytes)
}
