import type { JobwardenErrorCode } from "../../base/error-codes.js";
import { brand, JobwardenError } from "../../base/errors.js";
import type { JobError } from "../../engine/job/job-error.js";
import type { JobState } from "../../engine/job/job-view.js";

/** From `result`: the job has ended without success. */
export class JobFailedError extends JobwardenError {
  static {
    brand(JobFailedError, "JobFailedError");
  }
  override name = "JobFailedError";
  override readonly code: JobwardenErrorCode = "job-failed";
  /** The job that was asked for. */
  readonly jobId: string;
  /** How it ended. A dead letter can still be requeued. */
  readonly state: "dead" | "dismissed" | "cancelled";
  /** The error of its last attempt, with secrets masked. Null if that had none, or if it never ran. */
  readonly error: JobError | null;

  constructor(message: string, facts: Pick<JobFailedError, "jobId" | "state" | "error">) {
    super(message);
    this.jobId = facts.jobId;
    this.state = facts.state;
    this.error = facts.error;
  }
}

/** From `result`: the job has not ended in time. It goes on, and `result` can be asked again. */
export class ResultTimeoutError extends JobwardenError {
  static {
    brand(ResultTimeoutError, "ResultTimeoutError");
  }
  override name = "ResultTimeoutError";
  override readonly code: JobwardenErrorCode = "result-timeout";
  /** The job that was asked for. */
  readonly jobId: string;
  /** Where the job stood then. Null if the database did not answer. */
  readonly state: JobState | null;

  constructor(message: string, facts: Pick<ResultTimeoutError, "jobId" | "state">) {
    super(message);
    this.jobId = facts.jobId;
    this.state = facts.state;
  }
}
