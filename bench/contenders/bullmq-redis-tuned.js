import { bullmq } from "../clients/bullmq.js";

export default bullmq({
  label: "BullMQ on Redis, removeOnComplete",
  store: "redis",
  removeOnComplete: true,
  pace: { 24: 15_000, 200: 15_000 },
});
