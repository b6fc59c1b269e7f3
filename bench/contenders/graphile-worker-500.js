import { graphileWorker } from "../clients/graphile-worker.js";

export default graphileWorker({
  label: "Graphile Worker, localQueue 500",
  localQueue: () => 500,
  pace: { 24: 40_000, 200: 40_000 },
});
