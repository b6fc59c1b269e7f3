export type {
  AttentionReport,
  Attribution,
  AuditRecord,
  CancelOptions,
  CancelResult,
  DeadLetterGroup,
  DeadLetterSelection,
  DismissOptions,
  EraseOptions,
  EraseResult,
  Explanation,
  JobChangeProgress,
  JobChangeResult,
  ListDeadOptions,
  ListJobsOptions,
  PauseOptions,
  RequeueOptions,
  RequeueResult,
  RestartOptions,
  RestartResult,
  SwitchResult,
  SwitchTarget,
} from "./admin/api.js";
export type { DrillOptions } from "./admin/drill-api.js";
export type { SilenceOptions } from "./admin/incidents-api.js";
export type { PingOptions, PingResult } from "./admin/monitors-api.js";
export type { ListSchedulesOptions, ScheduleRun } from "./admin/schedules-api.js";
export type {
  DoctorOptions,
  DoctorReport,
  SetupApplyOptions,
  SetupApplyResult,
  SetupChange,
  SetupCheck,
} from "./admin/setup-api.js";
export type { Stats, StatsOptions, StatsSeries } from "./admin/stats-api.js";
export { type ChannelMessage, channel } from "./alerts/channels/custom.js";
export { type DiscordOptions, discord } from "./alerts/channels/discord.js";
export { type EmailOptions, email } from "./alerts/channels/email.js";
export { type PagerDutyOptions, pagerDuty } from "./alerts/channels/pager-duty.js";
export { type SlackOptions, slack } from "./alerts/channels/slack.js";
export type { SmtpOptions } from "./alerts/channels/smtp-options.js";
export { standardError } from "./alerts/channels/standard-error.js";
export { type WebhookOptions, webhook } from "./alerts/channels/webhook.js";
export { type Config, defineConfig } from "./client/config.js";
export { defineJob, type JobOptions } from "./client/define-job.js";
export type {
  BatchOptions,
  EnqueueOptions,
  FollowUpOptions,
  StreamEnqueueOptions,
  SyncEnqueueOptions,
} from "./client/enqueue-options.js";
export type { FailedAttempt } from "./client/error-hook.js";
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
export type { Alert, AlertType, RuleName, Severity } from "./core/alert-message.js";
export type { AlertOptions, Channel } from "./core/alert-settings.js";
export { assertOk, HttpError } from "./core/assert-ok.js";
export type {
  BatchOutcome,
  BatchState,
  BatchView,
  EnqueuedBatch,
  ListBatchesOptions,
} from "./core/batch.js";
export type { BreakerOptions } from "./core/breaker-options.js";
export type { DrillKind, DrillResult, DrillStage } from "./core/drill.js";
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
export type { IncidentReport } from "./core/incident-view.js";
export type { ErrorClass, JobError } from "./core/job-error.js";
export type { JobWithResult } from "./core/job-record.js";
export type { Attempt, JobState, JobView } from "./core/job-view.js";
export type { Logger } from "./core/logger.js";
export type { MonitorOptions } from "./core/monitor-policy.js";
export type { MonitorDetails, MonitorView } from "./core/monitor-view.js";
export type { Enqueued, EnqueuedStream, Refs } from "./core/new-job.js";
export type { DeadJob } from "./core/on-dead.js";
export type { QueueOptions } from "./core/queue-policy.js";
export type { RetryOptions, RetryPreset } from "./core/retry-policy.js";
export type { EscalationTier, RouteOptions } from "./core/routes.js";
export type { RuleOptions } from "./core/rule-options.js";
export type { JobTick, RunningTick } from "./core/schedule.js";
export type { ScheduleDetails, ScheduleView } from "./core/schedule-view.js";
export type { SetupExport } from "./core/setup/export-file.js";
export type { SilenceView } from "./core/silence.js";
export type { LimitDetails, Status } from "./core/status-view.js";
export type { RateOptions } from "./core/token-bucket.js";
export type { WindowOptions } from "./core/window.js";
export type { MigrateResult } from "./store/store.js";
export { createWarden, type Warden } from "./warden.js";
export type { WorkOnceOptions, WorkOnceSummary } from "./wiring/once-options.js";
export type { StopOptions, Worker, WorkerOptions } from "./worker/worker-options.js";
