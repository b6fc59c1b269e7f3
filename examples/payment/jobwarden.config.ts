import { defineConfig } from "jobwarden";
import { sendReceipt } from "./jobs/send-receipt.js";
import { takePayment } from "./jobs/take-payment.js";

export default defineConfig({ jobs: [takePayment, sendReceipt] });
