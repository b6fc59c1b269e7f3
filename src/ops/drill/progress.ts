import { command, isoTime } from "../../base/phrases.js";
import type { DrillStage } from "./drill.js";
import type { Diagnosis, StageStatus } from "./stages.js";

/** Long enough for a worker that is starting, and for a second try at a channel. */
const OBSTACLE_LASTS_MS = 6_000;
/** A shorter wait is not worth a line. */
const TELL_WAIT_AFTER_MS = 500;

/** Turns one look after another at a drill's stages into news, each piece once. */
export class DrillProgress {
  /** Those that have passed or failed. */
  readonly stages: DrillStage[] = [];
  readonly #waits = new Map<string, { since: number; obstructedSince: number | null; told: string | null }>();

  constructor(
    private readonly startedAt: number,
    private readonly deadline: number,
    private readonly tell: (stage: DrillStage) => void,
  ) {}

  get failure(): DrillStage | null {
    return this.stages.find(({ state }) => state === "failed") ?? null;
  }

  /** A stage that has passed or failed stays so. With `stop`, one that has not passed fails now. */
  follow(status: StageStatus, now: number, stop: Diagnosis | null): DrillStage["state"] {
    const { stage, channel = null, reached, obstacle } = status;
    const over = this.stages.find((each) => each.stage === stage && each.channel === channel);
    if (over) return over.state;
    if (reached) {
      this.report({ stage, channel, state: "passed", message: reached.message, worker: reached.worker }, reached.at);
      return "passed";
    }
    const key = `${stage} ${channel}`;
    const wait = this.#waits.get(key) ?? { since: now, obstructedSince: null, told: null };
    this.#waits.set(key, wait);
    wait.obstructedSince = obstacle && (wait.obstructedSince ?? now);

    const hopeless = now >= this.deadline || now - (wait.obstructedSince ?? now) >= OBSTACLE_LASTS_MS;
    const verdict = stop ?? (hopeless ? (obstacle ?? status.suspicion ?? unexplained(status)) : null);
    if (verdict) {
      this.report({ stage, channel, state: "failed", message: verdict.cause, fix: verdict.fix }, now);
      return "failed";
    }
    const message = `Waiting for ${status.waitsFor}.`;
    if (now - wait.since >= TELL_WAIT_AFTER_MS && message !== wait.told) {
      wait.told = message;
      this.report({ stage, channel, state: "waiting", message }, now);
    }
    return "waiting";
  }

  report(news: Pick<DrillStage, "stage" | "state" | "message"> & Partial<DrillStage>, at: number): void {
    const { stage, state, message, fix = null, channel = null, worker = null } = news;
    const elapsedMs = Math.max(0, at - this.startedAt);
    const whole = { stage, state, at: isoTime(at), elapsedMs, message, fix, channel, worker };
    if (state !== "waiting") this.stages.push(whole);
    this.tell(whole);
  }
}

function unexplained({ waitsFor }: StageStatus): Diagnosis {
  return {
    cause: `The time ran out while waiting for ${waitsFor}.`,
    fix: `Look at ${command("status")} and the workers' logs. If all is well there, give the drill a longer timeout.`,
  };
}
