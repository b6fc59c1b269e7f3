/** One job type with a cap of one, as the manual describes it. Jobs are named by their place in `jobs`. */
export class Model {
  static MAX_ATTEMPTS = 2;
  jobs = [];
  starts = 0;
  #paused = false;
  #clock = 0;

  get running() {
    return this.jobs.findIndex(({ state }) => state === "running");
  }

  /** The operation with a job that exists as its target, or null if there is none. */
  aim(operation) {
    if (operation.kind === "end") return this.running === -1 ? null : { ...operation, target: this.running };
    if (operation.target === undefined) return operation;
    return this.jobs.length === 0 ? null : { ...operation, target: operation.target % this.jobs.length };
  }

  apply(operation, input) {
    const answer = this[operation.kind](this.jobs[operation.target], operation, input);
    this.#startNext();
    return answer;
  }

  view() {
    return this.jobs.map(({ state, input, outcomes }) => ({ state, input, outcomes }));
  }

  enqueue(_, { key, replace, delayed, priority }, input) {
    const holder = this.#holders(key).at(-1);
    const fields = { input, priority, dueAt: delayed ? null : ++this.#clock };
    const stays = holder && (!replace || holder.outcomes.length === 0);
    for (const job of this.jobs) {
      if (replace && key !== undefined && job.key === key && !(stays && job === holder)) job.superseded = true;
    }
    if (stays) {
      // With no delay, a job that is due keeps its place.
      if (replace) Object.assign(holder, fields, !delayed && { dueAt: holder.dueAt ?? fields.dueAt });
      return { job: this.jobs.indexOf(holder), created: false };
    }
    return {
      job: this.jobs.push({ ...fields, key, state: "queued", spent: 0, outcomes: [], after: holder }) - 1,
      created: true,
    };
  }

  end(job, { how }) {
    if (how === "succeed") this.#close(job, "succeeded", "succeeded");
    else if (how === "dismiss") this.#close(job, "dismissed", "dismissed");
    else if (how === "snooze") this.#close(job, "snoozed", "queued", { dueAt: null, spent: job.spent - 1 });
    else if (how === "permanent" || job.spent >= Model.MAX_ATTEMPTS) this.#close(job, "failed", "dead");
    else this.#close(job, "failed", "queued", { dueAt: null });
  }

  cancel(job) {
    if (job.state === "running") this.#close(job, "cancelled", "cancelled");
    else if (job.state === "queued") job.state = "cancelled";
    else return false;
    return true;
  }

  restart(job) {
    if (job.state === "dead") return this.requeue(job);
    if (job.state === "running") this.#close(job, "interrupted", "queued", { dueAt: ++this.#clock });
    else if (job.state === "queued") job.dueAt ??= ++this.#clock;
    else return false;
    return true;
  }

  requeue(job) {
    if (job.state !== "dead" || job.superseded || this.#holders(job.key).length > 0) return false;
    Object.assign(job, { state: "queued", spent: 0, dueAt: ++this.#clock, after: undefined });
    return true;
  }

  dismiss(job) {
    if (job.state !== "dead") return false;
    job.state = "dismissed";
    return true;
  }

  pause() {
    this.#paused = true;
  }

  resume() {
    this.#paused = false;
  }

  #holders(key) {
    return this.jobs.filter((job) => key !== undefined && job.key === key && isUnfinished(job));
  }

  #close(job, outcome, state, changes = {}) {
    Object.assign(job, { state, outcomes: job.outcomes.with(-1, outcome), ...changes });
  }

  #startNext() {
    if (this.#paused || this.running !== -1) return;
    const [next] = this.jobs
      .filter(({ state, dueAt, after }) => state === "queued" && dueAt !== null && !(after && isUnfinished(after)))
      .sort((a, b) => b.priority - a.priority || a.dueAt - b.dueAt);
    if (!next) return;
    Object.assign(next, { state: "running", spent: next.spent + 1, outcomes: [...next.outcomes, null] });
    this.starts++;
  }
}

function isUnfinished({ state }) {
  return state === "queued" || state === "running";
}
