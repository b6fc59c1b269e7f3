/** The base of every error that jobwarden raises on purpose. Its message is fit to show to a person. */
export class JobwardenError extends Error {
  override name = "JobwardenError";
}

/** The call was wrong: an unknown job or option, a bad duration or URL. Nothing was written. */
export class UsageError extends JobwardenError {
  override name = "UsageError";
}

/** A job's input fails its schema, is too large, or would not come back exactly as given. */
export class InvalidInputError extends UsageError {
  override name = "InvalidInputError";
  /** In `enqueueMany`, the position of the refused input, from 0. */
  index: number | undefined;
}

/** The database cannot be reached or did not answer in time. From an enqueue, it means that no job was made. */
export class DatabaseUnavailableError extends JobwardenError {
  override name = "DatabaseUnavailableError";
}

/** The connection broke while an enqueue was committing and did not come back: the job may exist. */
export class EnqueueUnknownError extends JobwardenError {
  override name = "EnqueueUnknownError";
}

/** The text of anything thrown. Node leaves the message empty when every address of a host refuses. */
export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && error.message === "") return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}
