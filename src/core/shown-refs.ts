import type { Refs } from "./new-job.js";
import { processCopies } from "./process-secrets.js";
import { isSecretName, REDACTED } from "./redact.js";
import { findSecretShapes } from "./secret-shapes.js";
import { maskSpans } from "./secret-spans.js";

/** Refs exist to say who is affected, so an e-mail address stays readable here, unlike one in an error. */
export function withoutSecrets(refs: Refs): Refs {
  return Object.fromEntries(
    Object.entries(refs).map(([name, value]) => [name, isSecretName(name) ? REDACTED : maskSecrets(value)]),
  );
}

/** For a ref or a unique key, which is stored as given so that it can be searched for. */
export function maskSecrets(text: string): string {
  return maskSpans(text, findSecretShapes(text).concat(processCopies().find(text)));
}
