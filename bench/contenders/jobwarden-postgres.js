import { jobwardenOn } from "../jobwarden-contender.js";

export default jobwardenOn({ label: "jobwarden on PostgreSQL", store: "postgres" });
