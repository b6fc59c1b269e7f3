import { CAP } from "../mix.js";
import { groupBy } from "./group-by.js";

/** No stale attempt changes anything, and live attempts keep their cap. */
export function* checkFences({ recorded, jobs }) {
  const succeeded = jobs.filter(({ state }) => state === "succeeded");
  for (const { id, result, worker, attempts } of succeeded) {
    if (result?.attempt !== attempts || !worker?.includes(`-${result.pid}-`)) {
      yield { text: `Job ${id} was held by attempt ${attempts} of ${worker}, and ended by run ${result?.run}.` };
    }
  }
  for (const [job, own] of groupBy(recorded("reserved"), ({ job }) => job)) {
    if (new Set(own.map(({ token }) => token)).size > 1) {
      yield { text: `The runs of job ${job} went on with different results of one step.` };
    }
  }

  // A run whose result was accepted held its job from start to end. Of the others, nobody knows for how long.
  const live = new Set(succeeded.filter(({ name }) => name === "limited").map(({ result }) => result?.run));
  const edges = [...recorded("returned"), ...recorded("started")].filter(({ run }) => live.has(run));
  const running = new Set();
  for (const { kind, job } of edges.sort((a, b) => a.at - b.at)) {
    if (kind === "returned") running.delete(job);
    else if (running.add(job).size > CAP)
      yield { text: `The jobs ${[...running]} ran at once, under a cap of ${CAP}.` };
  }
}
