import { createWarden } from "jobwarden";
import config from "@/jobwarden.config";

export const warden = createWarden(config);
