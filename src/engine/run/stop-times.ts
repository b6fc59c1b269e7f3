// A stop ends within its timeout and 5 s, whatever the handlers and the database do. So the default of 25 s fits into
// the 30 s that most process managers allow. These are the parts of those 5 s, in order.

export const DEFAULT_STOP_TIMEOUT_MS = 25_000;

/** For handlers to return once their signals are aborted. */
export const STOP_GRACE_MS = 2_000;
/** For the last outcomes to be recorded. */
export const STOP_RECORD_MS = 1_500;
/** For the background tasks to end and the process to sign off. The rest is left for closing connections. */
export const STOP_SIGN_OFF_MS = 800;

/** How long after its timeout a stop has given up on everything. */
export const STOP_OVERTIME_MS = STOP_GRACE_MS + STOP_RECORD_MS + STOP_SIGN_OFF_MS;
