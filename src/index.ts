export type * from "./admin/api.js";
export type * from "./admin/drill-api.js";
export type * from "./admin/incidents-api.js";
export type * from "./admin/monitors-api.js";
export type * from "./admin/schedules-api.js";
export type * from "./admin/setup-api.js";
export type * from "./admin/stats-api.js";
export { type ChannelMessage, channel } from "./alerts/channels/custom.js";
export { type DiscordOptions, discord } from "./alerts/channels/discord.js";
export { type EmailOptions, email } from "./alerts/channels/email.js";
export { type PagerDutyOptions, pagerDuty } from "./alerts/channels/pager-duty.js";
export { type SlackOptions, slack } from "./alerts/channels/slack.js";
export type { SmtpOptions } from "./alerts/channels/smtp-options.js";
export { type WebhookOptions, webhook } from "./alerts/channels/webhook.js";
export { type Config, defineConfig } from "./client/config.js";
export { defineJob, type JobOptions } from "./client/define-job.js";
export type { BatchOptions, EnqueueOptions, StreamOptions, SyncEnqueueOptions } from "./client/enqueue-options.js";
export type { ErrorInfo } from "./client/error-hook.js";
export type {
  AnyJob,
  Job,
  JobContext,
  JobLog,
  OnDeadContext,
  ProgressReport,
  StepContext,
  StepOptions,
} from "./client/job.js";
export type { ScheduleOptions } from "./client/schedule-options.js";
export type { Alert, AlertType, DigestEntry, RuleName, Severity } from "./core/alert-message.js";
export type { AlertOptions, Channel } from "./core/alert-settings.js";
export { assertOk, HttpError } from "./core/assert-ok.js";
export type { BatchCounts, BatchFilter, BatchOutcome, BatchState, BatchView, EnqueuedBatch } from "./core/batch.js";
export type { BreakerOptions } from "./core/breaker-options.js";
export type { Duration } from "./core/duration.js";
export {
  BatchIncompleteError,
  DatabaseUnavailableError,
  EnqueueUnknownError,
  InvalidInputError,
  JobwardenError,
  QueueFullError,
  UsageError,
} from "./core/errors.js";
export { PermanentError, TransientError } from "./core/handler-errors.js";
export type { IncidentView } from "./core/incident.js";
export type { ErrorClass, JobError } from "./core/job-error.js";
export type { Attempt, JobState, JobView } from "./core/job-view.js";
export type { Logger } from "./core/logger.js";
export type { Enqueued, EnqueuedStream, Refs } from "./core/new-job.js";
export type { DeadJob } from "./core/on-dead.js";
export type { QueueOptions } from "./core/queue-policy.js";
export type { RetryOptions, RetryPreset } from "./core/retry-policy.js";
export type { RouteOptions, TierOptions } from "./core/routes.js";
export type { RuleOptions } from "./core/rule-options.js";
export type { JobTick } from "./core/schedule.js";
export type { ScheduleDetails, SchedulesStatus, ScheduleView, TickView } from "./core/schedule-view.js";
export type * from "./core/status-view.js";
export type { TickCause } from "./core/tick.js";
export type { RateOptions } from "./core/token-bucket.js";
export type { WindowOptions } from "./core/window.js";
export type { Migrated } from "./store/store.js";
export { createWarden, type Warden } from "./warden.js";
export type { WorkOnceOptions, WorkOnceSummary } from "./wiring/once-options.js";
export type { StopOptions, Worker, WorkerOptions } from "./worker/worker-options.js";
