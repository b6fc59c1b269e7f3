import {
  optional,
  readDurationAtLeast,
  readFlag,
  readList,
  readName,
  readOptions,
  readText,
} from "../../../base/options.js";

export interface StepSettings {
  atMostOnce: boolean;
  retryRefusals: boolean;
  onceKey: string | null;
  timeoutMs: number | null;
  formerly: string[];
}

export type StepKind = "step" | "transaction";

const optionNames = {
  step: ["timeout", "atMostOnce", "onceKey", "formerly"],
  transaction: ["timeout", "formerly"],
} as const;

export function readStepOptions(options: unknown, kind: StepKind, what: string): StepSettings {
  const given = readOptions<(typeof optionNames.step)[number]>(options, what, optionNames[kind]);
  const guard = `${what}: atMostOnce`;
  const detailed = typeof given.atMostOnce === "object" && readOptions(given.atMostOnce, guard, ["retryRefusals"]);
  const formerly = typeof given.formerly === "string" ? [given.formerly] : given.formerly;
  return {
    atMostOnce: detailed ? given.atMostOnce !== null : readFlag(given.atMostOnce, guard),
    retryRefusals: detailed && readFlag(detailed.retryRefusals, `${guard}.retryRefusals`),
    onceKey: optional(given.onceKey, (key) => readText(key, `${what}: onceKey`, 512)),
    timeoutMs: optional(given.timeout, (timeout) => readDurationAtLeast(timeout, `${what}: timeout`, 1)),
    formerly: readList(formerly, `${what}: formerly`, readName),
  };
}
