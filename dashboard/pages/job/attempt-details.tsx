import type { Attempt, Step } from "../../state/api.js";
import { between } from "../../text/format.js";
import { Icon } from "../../ui/icon.js";

export function AttemptDetails({ attempt, steps }: { attempt: Attempt; steps: Step[] }) {
  const { worker, version, startedAt, endedAt, error, abandoned } = attempt;
  return (
    <>
      <p class="muted small">
        {endedAt && `${between(startedAt, endedAt)} · `}version {version} · worker {worker}
      </p>
      {steps.length > 0 && (
        <ol class="steps">
          {steps.map((step) => (
            <li key={step.name} class={step.endedAt ? "good" : "plain"}>
              <Icon name={step.endedAt ? "check" : endedAt ? "cross" : "play"} />
              <span>{step.name}</span>
              <span class="muted small">
                {step.endedAt
                  ? `done in ${between(step.startedAt, step.endedAt)}`
                  : endedAt
                    ? "not finished"
                    : "under way"}
              </span>
            </li>
          ))}
        </ol>
      )}
      {error && (
        <div class="advice">
          <p>{error.message}</p>
          <p class="muted small">
            {[error.type, error.class, error.code, error.step && `at “${error.step}”`].filter(Boolean).join(" · ")}
          </p>
          {(error.stack || error.causes.length > 0) && (
            <details>
              <summary>Details for developers</summary>
              <pre>
                {[error.stack, ...error.causes.map(({ type, message }) => `Caused by ${type}: ${message}`)].join("\n")}
              </pre>
            </details>
          )}
        </div>
      )}
      {abandoned && (
        <p class="muted small">Its code may have gone on for a while. Nothing more from it was recorded.</p>
      )}
    </>
  );
}
