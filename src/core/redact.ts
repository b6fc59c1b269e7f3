// What the rest of jobwarden uses to keep secrets out of errors and logs.
export { redactFields } from "./redact-fields.js";
export { scrub, scrubAndCut } from "./scrub.js";
export { isSecretName } from "./secret-names.js";
export { REDACTED } from "./secret-spans.js";
export { cut } from "./text.js";
