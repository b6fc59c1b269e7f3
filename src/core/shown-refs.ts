import type { Refs } from "./new-job.js";
import { isSecretName, REDACTED } from "./redact.js";
import { findSecretShapes } from "./secret-shapes.js";
import { maskSpans } from "./secret-spans.js";

/** Refs exist to say who is affected, so an e-mail address stays readable here, unlike one in an error. */
export function withoutSecrets(refs: Refs): Refs {
  return Object.fromEntries(
    Object.entries(refs).map(([name, value]) => [
      name,
      isSecretName(name) ? REDACTED : maskSpans(value, findSecretShapes(value)),
    ]),
  );
}
