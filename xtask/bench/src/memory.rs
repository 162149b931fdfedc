use firebox::{Context, Result};

/// The most bytes that this process has had in memory.
pub(crate) fn peak() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.unwrap_or_default().trim().parse::<f64>().context(|| "no VmHWM")? * 1024.0)
}
