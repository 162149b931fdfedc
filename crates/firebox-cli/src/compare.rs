//! `firebox compare`.

mod input;

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use firebox_core::{Context, Result, ensure};
use firebox_dump::{Comparator, Report, Rules, Verdict, suggest_rules};

use self::input::Input;
use crate::html_file::HtmlFile;
use crate::output::TROUBLE;

/// Names the first tensor at which two runs diverge.
///
/// Each side is a folder or a file: firebox's or SGLang's dumps, `torch.save` files, pickles,
/// safetensors, `.npy`, `.npz`, or a profile with logged tensors.
#[derive(Debug, clap::Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Exits with 0 for a match, 1 for a mismatch, and 2 for a wrong call or when \
                  nothing could be compared."
)]
pub(crate) struct Compare {
    /// The run that is taken to be right.
    #[arg(long, value_name = "PATH")]
    baseline_path: PathBuf,
    /// The run to check.
    #[arg(long, value_name = "PATH")]
    target_path: PathBuf,
    /// The debug buffer of a baseline that is a profile, if it does not lie beside it.
    #[arg(long, value_name = "FILE")]
    baseline_debug_buffer: Option<PathBuf>,
    /// The same for the target.
    #[arg(long, value_name = "FILE")]
    target_debug_buffer: Option<PathBuf>,

    /// The target's first step, paired with the same step of the baseline.
    #[arg(long, value_name = "STEP")]
    start_step: Option<u64>,
    /// The target's first step, paired with the baseline's step 0 as in SGLang 0.5.9.
    #[arg(long, value_name = "STEP", conflicts_with = "start_step")]
    start_id: Option<u64>,
    /// The target's last step.
    #[arg(long, value_name = "STEP", visible_alias = "end-id")]
    end_step: Option<u64>,
    /// The baseline's step to pair with the target's first.
    #[arg(long, value_name = "STEP", visible_alias = "baseline-start-id")]
    baseline_start_step: Option<u64>,
    /// Only tensors whose name or label, like `step=0___rank=0___dump_index=1___name=x`, has a match.
    #[arg(long, value_name = "REGEX")]
    filter: Option<String>,

    /// `default`, `sglang`, or a TOML file with thresholds, renames and rearrangements.
    #[arg(long, default_value = "default")]
    rules: PathBuf,
    /// The largest rel_diff that passes, in place of the thresholds by type.
    #[arg(long, value_name = "NUMBER", allow_hyphen_values = true)]
    diff_threshold: Option<f64>,
    /// Counts a skipped tensor, or one that only the baseline has, as a mismatch.
    #[arg(long)]
    strict: bool,

    /// Prints a draft of a rules file, with the renames and rearrangements that pair the two sides.
    #[arg(long, conflicts_with_all = ["rules", "json", "html", "strict", "filter"])]
    suggest_rules: bool,

    /// Prints one JSON object instead of text.
    #[arg(long)]
    json: bool,
    /// Adds the mean, deviation and percentiles of every tensor to the JSON.
    #[arg(long, requires = "json")]
    statistics: bool,
    /// Also writes a page that plots the error along the layers.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Compare {
    pub(crate) fn run(self, out: &mut impl Write) -> Result<ExitCode> {
        let comparator = self.comparator()?;
        let baseline = Input::open(&self.baseline_path, self.baseline_debug_buffer.as_deref());
        let baseline = baseline.context(|| "the baseline")?;
        let target = Input::open(&self.target_path, self.target_debug_buffer.as_deref());
        let target = target.context(|| "the target")?;
        if self.suggest_rules {
            let rules = suggest_rules(&baseline.side, &target.side)?;
            out.write_all(rules.as_bytes()).context(|| "cannot print the rules")?;
            return Ok(ExitCode::SUCCESS);
        }
        let rules_file = Some(&self.rules).filter(|path| path.is_file());
        let inputs = baseline.paths.iter().chain(&target.paths).chain(rules_file);
        let page = self.html.as_deref().map(|path| HtmlFile::outside(path, inputs)).transpose()?;

        let report = comparator.compare(&baseline.side, &target.side)?;
        self.print(&report, out).context(|| "cannot print the report")?;
        if let Some(page) = page {
            page.write(&report.to_html())?;
        }
        Ok(match report.verdict() {
            Verdict::Match => ExitCode::SUCCESS,
            Verdict::Mismatch => ExitCode::FAILURE,
            _ => ExitCode::from(TROUBLE),
        })
    }

    fn comparator(&self) -> Result<Comparator> {
        let mut rules = match self.rules.to_str() {
            Some("default") => Rules::default(),
            Some("sglang") => Rules::sglang(),
            _ => Rules::from_file(&self.rules)
                .context(|| "--rules takes `default`, `sglang` or a TOML file")?,
        };
        if let Some(threshold) = self.diff_threshold {
            rules = rules.threshold(threshold);
        }
        let first = self.start_step.or(self.start_id).unwrap_or(0);
        let last = self.end_step.unwrap_or(u64::MAX);
        ensure!(first <= last, "the first step, {first}, is after the last, {last}");
        let comparator = Comparator::new()
            .rules(rules)
            .steps(first..=last)
            .baseline_start(self.baseline_start_step.or(self.start_step).unwrap_or(0))
            .strict(self.strict)
            .all_statistics(self.statistics);
        Ok(self.filter.iter().fold(comparator, Comparator::filter))
    }

    fn print(&self, report: &Report, out: impl Write) -> std::io::Result<()> {
        let mut out = BufWriter::new(out);
        if self.json {
            serde_json::to_writer_pretty(&mut out, report)?;
        } else {
            write!(out, "{report}")?;
        }
        writeln!(out)?;
        out.flush()
    }
}
