import { bullmq } from "../clients/bullmq.js";

export default bullmq({ label: "BullMQ on PostgreSQL", store: "postgres", pace: { 24: 2_000, 200: 2_000 } });
