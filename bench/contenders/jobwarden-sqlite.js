import { jobwardenOn } from "../jobwarden-contender.js";

export default jobwardenOn({ label: "jobwarden on SQLite", store: "sqlite" });
