/// Has glibc keep the memory of freed tensors for the next step, and returns whether it does.
///
/// Otherwise glibc returns that memory to the system, and each step pays for thousands of page faults.
/// The setting applies to the whole process, whose memory then never shrinks from its peak. So call it
/// from a program's `main`, and not from a library. Without glibc it does nothing.
pub fn keep_freed_memory() -> bool {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // Large blocks come from the heap too, and the heap is never trimmed. The second alone would
        // make a step slower.
        #[expect(unsafe_code, reason = "the standard library has no such setting")]
        // SAFETY: `mallopt` takes two integers, and locks the allocator while it stores them.
        let set = |(name, value)| unsafe { libc::mallopt(name, value) == 1 };
        [(libc::M_MMAP_MAX, 0), (libc::M_TRIM_THRESHOLD, -1)].into_iter().all(set)
    }
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    false
}
