import type { Author } from "../admin/actions/attribution.js";
import type { Database } from "../db/store.js";
import type { Work } from "../db/work.js";
import type { Refs } from "../engine/job/new-job.js";

/** How a feature takes a customer's data out of its own rows. `ops/erase` calls each hook in a transaction. */
export interface ErasureHooks {
  /** Before any job is touched: removes what would make more jobs. The result is warnings. */
  begin?(erasure: Erasure): Work<string[]>;
  /** Before and after each round of cancelling: ends and empties batches, and returns their ids. */
  endBatches?(erasure: Erasure): Work<string[]>;
  /** The errors that the feature has on record under this job name for other customers. */
  otherErrors?(name: string, refs: Refs): Work<string[]>;
  /** Takes out the errors and step names that it has copied from the customer's jobs. Not called in a dry run. */
  eraseQuotes?(traces: Traces, othersOf: (name: string) => Work<Texts>): Work<void>;
  /** After the last job has been emptied. Not called in a dry run. */
  finish?(refs: Refs): Work<void>;
}

/** One call of `jobs.erase`. */
export interface Erasure {
  db: Database;
  refs: Refs;
  author: Author;
  dryRun: boolean;
}

// Incidents, alerts and features quote errors and step names, and do not record whose they are. So a text goes if it may
// be the customer's, and stays if somebody else's job has the very same: "HTTP 401" then tells nothing of the customer.

/** The error messages and step names of some jobs. */
export interface Texts {
  errors: ReadonlySet<string>;
  steps: ReadonlySet<string>;
}

/** How one customer shows in records that are not their jobs. */
export interface Traces {
  refs: Refs;
  jobIds: ReadonlySet<string>;
  /** The messages of their jobs' errors, by job name. */
  errors: ReadonlyMap<string, ReadonlySet<string>>;
  steps: ReadonlySet<string>;
}

/**
 * Whether a line quotes one of these messages. It is a cause, a colon and the message, or the message alone. A long one
 * has been cut, and ends in an ellipsis.
 */
export function quotes(line: string, messages: ReadonlySet<string>): boolean {
  const afterCause = line.indexOf("): ");
  const readings = afterCause < 0 ? [line] : [line, line.slice(afterCause + "): ".length)];
  if (readings.some((text) => messages.has(text))) return true;
  if (!line.endsWith("…")) return false;
  const starts = readings.map((text) => text.slice(0, -1));
  for (const message of messages) if (starts.some((start) => message.startsWith(start))) return true;
  return false;
}
