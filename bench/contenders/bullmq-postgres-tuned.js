import { bullmq } from "../clients/bullmq.js";

export default bullmq({
  label: "BullMQ on PostgreSQL, removeOnComplete",
  store: "postgres",
  removeOnComplete: true,
  pace: { 24: 1_500, 200: 1_500 },
});
