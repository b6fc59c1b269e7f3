import { graphileWorker } from "../clients/graphile-worker.js";

export default graphileWorker({
  label: "Graphile Worker, localQueue C+1",
  localQueue: (concurrency) => concurrency + 1,
  pace: { 24: 17_500, 200: 27_500 },
});
