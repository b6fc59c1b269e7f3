import { jobwarden } from "../clients/jobwarden.js";

export default jobwarden({ label: "jobwarden on PostgreSQL", store: "postgres", pace: { 24: 20_000, 200: 40_000 } });
