import { jobwarden } from "../clients/jobwarden.js";

export default jobwarden({ label: "jobwarden on SQLite", store: "sqlite", pace: { 24: 30_000, 200: 55_000 } });
