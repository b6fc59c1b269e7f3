import { graphileWorker } from "../clients/graphile-worker.js";

export default graphileWorker({ label: "Graphile Worker, defaults", pace: { 24: 3_000, 200: 3_000 } });
