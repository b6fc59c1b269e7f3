import { isSecretName, REDACTED } from "../../base/secrets/redact.js";
import { findSecretShapes } from "../../base/secrets/shapes.js";
import { maskSpans } from "../../base/secrets/spans.js";
import { processCopies } from "../../base/secrets/variables.js";
import type { Refs } from "./new-job.js";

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
