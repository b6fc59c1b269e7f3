import type { Logger } from "../../../base/logger.js";
import { redactFields } from "../../../base/secrets/redact-fields.js";
import type { JobPolicy } from "../../job/job-policy.js";
import { shownMeta } from "../../job/meta.js";
import type { Report } from "../../settle/ending.js";
import { AttemptLink, type LinkServices } from "../attempt-link.js";
import type { CallNews } from "../calls/handler-calls.js";
import { type Assignment, type HandlerEnd, type LinkedAttempt, Stop } from "../link.js";
import { onBehalf } from "../origin.js";
import { progressFlushMs } from "../overdue.js";
import type { JournalEntry, Position } from "../steps/journal.js";
import { logWithoutInputs, storedInputs } from "./others-inputs.js";
import { sharedMeta } from "./shared-meta.js";

/** One job of a call. */
export interface Member {
  task: Assignment;
  link: AttemptLink;
  attempt: LinkedAttempt;
  end(end: HandlerEnd): void;
}

/** Its outcome is still up to the handler. */
export function isLive({ attempt }: Member): boolean {
  return !attempt.over && attempt.stop.reason === undefined;
}

/** The jobs of a call as one attempt. It lasts as long as any of theirs, and has the fence of the oldest that is live. */
class CallAttempt implements LinkedAttempt {
  readonly stop = new Stop();
  readonly name: string;
  readonly queue: string;
  /** No job's refs speak for the others. */
  readonly refs = null;
  members: readonly Member[];

  constructor({ name, queue }: JobPolicy, members: readonly Member[]) {
    this.name = name;
    this.queue = queue;
    this.members = members;
  }

  get lead(): Member {
    return this.members.find(isLive) ?? (this.members[0] as Member);
  }

  get id(): string {
    return this.lead.attempt.id;
  }

  get worker(): string {
    return this.lead.attempt.worker;
  }

  get claim(): number {
    return this.lead.attempt.claim;
  }

  get number(): number {
    return this.lead.attempt.number;
  }

  get over(): boolean {
    return this.members.every(({ attempt }) => attempt.over);
  }

  get keepsPlace(): boolean {
    return this.members.some(({ attempt }) => attempt.keepsPlace);
  }

  /** A refused fence, which is what null stands for, is only the lead's. */
  interrupt(report: Report | null): void {
    for (const { attempt } of report ? this.members : [this.lead]) attempt.interrupt(report);
  }
}

/** The link of a call's handler. It passes signs of life on to the link of each job, and carries out requests itself. */
export class CallLink extends AttemptLink {
  declare readonly attempt: CallAttempt;
  /** A loop over the inputs may give a sign for each, and each sign goes to all. */
  readonly #signEveryMs: number;
  /** Set with the first line. The oldest job keeps the call's log. */
  #logging: { keeper: AttemptLink; fields: object } | undefined;
  #signAt = Number.NEGATIVE_INFINITY;

  constructor(policy: JobPolicy, members: readonly Member[], services: LinkServices) {
    super(new CallAttempt(policy, members), services, progressFlushMs(policy.timeouts));
    this.#signEveryMs = Math.min(100, policy.timeouts.progressMs / 20);
  }

  get members(): readonly Member[] {
    return this.attempt.members;
  }

  override moved(position: Position | null): void {
    const now = this.services.clock.now();
    if (!position && now < this.#signAt + this.#signEveryMs) return;
    this.#signAt = now;
    for (const { link } of this.members) link.moved(position, null);
  }

  /** Each job gets the note. One that has been taken away meanwhile refuses it, which is no failure of the call. */
  override async saveFailure(entries: readonly JournalEntry[]): Promise<void> {
    const save = (member: Member) =>
      member.link.ask("note", [entries]).catch((error) => {
        if (isLive(member)) throw error;
      });
    await Promise.all(this.members.filter(isLive).map(save));
  }

  override noteKeyed(keyed: boolean): void {
    for (const { link } of this.members) link.noteKeyed(keyed);
  }

  /** One record of the HTTP calls will do. */
  override called(news: CallNews): void {
    this.members[0]?.link.called(news);
  }

  override log(level: keyof Logger, fields: object, message: string): void {
    const { id: jobId, name: jobName, queue, worker } = this.attempt;
    const own = { jobId, jobName, queue, worker, inputs: this.members.length, source: "handler" };
    this.#logging ??= this.#startLog();
    const all = { ...fields, ...own, ...this.#logging.fields };
    this.#logging.keeper.keepLine(level, fields, message);
    onBehalf(() => this.services.logger[level](all, message));
  }

  #startLog(): { keeper: AttemptLink; fields: object } {
    const { members, lead } = this.attempt;
    if (members.length > 1) lead.link.maskLog = logWithoutInputs(storedInputs(members));
    for (const { link } of members) if (link !== lead.link) link.logKeeper = lead.task.id;
    const meta = sharedMeta(members.map(({ task }) => shownMeta(task.meta)));
    return { keeper: lead.link, fields: Object.keys(meta).length > 0 ? { meta: redactFields(meta) } : {} };
  }
}
