// What the rest of jobwarden uses to keep secrets out of errors and logs.

export { cut } from "../text.js";
export { isSecretName } from "./names.js";
export { redactFields } from "./redact-fields.js";
export { scrub, scrubAndCut } from "./scrub.js";
export { REDACTED } from "./spans.js";
