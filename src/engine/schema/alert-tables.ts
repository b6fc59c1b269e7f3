import { generatedId, identifier, prefix } from "../../db/columns.js";
import { type Sql, sql } from "../../db/sql.js";

export const alertTables: Sql[] = [
  // The columns from `tally` on are JSON. `due_at` is when time alone brings the next step, such as a reminder.
  sql`create table jobwarden.incidents (
    id ${generatedId},
    opened_at bigint not null,
    resolved_at bigint,
    news_at bigint,
    due_at bigint,
    rule ${identifier} not null,
    subject ${identifier} not null,
    tally text not null,
    last_alert text,
    details text,
    course text,
    acknowledgement text,
    resolved_by text
  )`,
  sql`create unique index ${prefix}incidents_open on jobwarden.incidents (rule, subject) where resolved_at is null`,

  // One row for each alert and channel. A claim moves `due_at` to the end of its lease, so the message of a sender that
  // dies falls due again by itself. `held_until` is a Retry-After, and holds back the whole channel. From `failing_at`
  // on, an unsent message counts against its channel; `failing` says that a check has seen that.
  sql`create table jobwarden.outbox (
    id ${generatedId},
    incident_id bigint not null,
    created_at bigint not null,
    due_at bigint not null,
    failing_at bigint not null,
    held_until bigint,
    copied_at bigint,
    sent_at bigint,
    claim integer not null default 0,
    failures integer not null default 0,
    failing integer not null default 0,
    exempt integer not null,
    type text not null,
    channel ${identifier} not null,
    message_id text not null,
    alert text not null,
    last_error text
  )`,
  sql`create index ${prefix}outbox_waiting on jobwarden.outbox (channel, incident_id, id) where sent_at is null`,
  sql`create index ${prefix}outbox_by_incident on jobwarden.outbox (incident_id)`,
  sql`create index ${prefix}outbox_by_time on jobwarden.outbox (channel, created_at)`,

  // What a channel's flood brake has held. `digest_id` is the outbox row that stands for it, and `listed` says that the
  // digest names its incident.
  sql`create table jobwarden.held_alerts (
    id ${generatedId},
    incident_id bigint not null,
    created_at bigint not null,
    due_at bigint not null,
    digest_id bigint,
    listed integer not null default 0,
    type text not null,
    channel ${identifier} not null
  )`,
  sql`create index ${prefix}held_alerts_by_incident on jobwarden.held_alerts (incident_id)`,
  sql`create index ${prefix}held_alerts_waiting on jobwarden.held_alerts (channel) where digest_id is null`,

  // A silence covers the incidents that meet each of `incident_id`, `rule` and `subject` that it has.
  sql`create table jobwarden.silences (
    id ${generatedId},
    incident_id bigint,
    since bigint not null,
    ends_at bigint not null,
    rule ${identifier},
    subject ${identifier},
    actor text not null,
    reason text not null
  )`,
  sql`create index ${prefix}silences_by_end on jobwarden.silences (ends_at)`,

  // Finds what became of an incident's dead letters without reading every other job of that name.
  sql`create index ${prefix}finished_recovered on jobwarden.finished (incident_id)
    where incident_id is not null and state <> 'dead'`,

  // The attempts that an open incident is about, as they stood then: a job's own row forgets that at its next claim.
  // `incident_id` is null until a check has counted one. `stopped` marks one that jobwarden ended by itself.
  sql`create table jobwarden.setbacks (
    rule ${identifier} not null,
    job_id bigint not null,
    worker ${identifier} not null,
    claim bigint not null,
    incident_id bigint,
    started_at bigint not null,
    moved_at bigint not null,
    soft_ms bigint,
    progress_ms bigint not null,
    stopped integer not null,
    settled integer not null default 0,
    name ${identifier} not null,
    queue ${identifier} not null,
    refs text,
    progress text,
    primary key (rule, job_id, worker, claim)
  )`,
];
