/** Counts how often each numbered job has run. */
export class Tally {
  calls = 0;
  #runs;

  constructor(expected = 1_024) {
    // Written at once, or resident memory would seem to grow through a long run.
    this.#runs = new Uint8Array(expected).fill(0);
  }

  note(n) {
    if (n >= this.#runs.length) {
      const runs = new Uint8Array(2 * n);
      runs.set(this.#runs);
      this.#runs = runs;
    }
    this.#runs[n]++;
    this.calls++;
  }

  /** Throws unless each job ran once and, where the queue keeps history, the right number is recorded as succeeded. */
  async check(jobs, queue, succeeding = jobs) {
    for (let n = 0; n < jobs; n++) {
      if (this.#runs[n] !== 1) throw new Error(`Job ${n} ran ${this.#runs[n] ?? 0} times.`);
    }
    if (this.calls !== jobs) throw new Error(`Handlers ran ${this.calls} times for ${jobs} jobs.`);
    const succeeded = (await queue?.countSucceeded?.()) ?? succeeding;
    if (succeeded !== succeeding) throw new Error(`${succeeded} jobs are recorded as succeeded, not ${succeeding}.`);
  }
}
