interface ExpiredLease {
  timeoutMs: number;
  suspectUntil: number | null;
}

/** What the watchdog knows of its own way to the database. */
export interface Witness {
  /** For how long the database has answered it promptly, without a break. */
  steadyMs: number;
  /** That time began with an outage, a restart of the database or a long lock wait, not with the watchdog's own start. */
  sawOutage: boolean;
}

type LeaseVerdict = { action: "wait" } | { action: "suspect"; until: number } | { action: "lose" };

/**
 * An outage is not a death. An expired lease is first marked, and the worker is lost only if it is still silent when
 * the mark runs out. That is never sooner than a full timeout after the database was last known to be in trouble.
 */
export function judgeLease(lease: ExpiredLease, witness: Witness, now: number): LeaseVerdict {
  const owedMs = Math.ceil(lease.timeoutMs - witness.steadyMs);
  if (lease.suspectUntil === null)
    return { action: "suspect", until: now + Math.max(owedMs, Math.ceil(lease.timeoutMs / 4)) };
  if (now < lease.suspectUntil) return { action: "wait" };
  // A watchdog that has only just started respects another's mark, or a process that keeps crashing would put off
  // every rescue for ever.
  return witness.sawOutage && owedMs > 0 ? { action: "suspect", until: now + owedMs } : { action: "lose" };
}
