import { bullmq } from "../clients/bullmq.js";

export default bullmq({ label: "BullMQ on Redis, defaults", store: "redis", pace: { 24: 15_000, 200: 15_000 } });
