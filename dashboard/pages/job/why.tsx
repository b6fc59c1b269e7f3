import type { Explanation, JobView } from "../../state/api.js";
import { number } from "../../text/format.js";
import { jobLook } from "../../text/looks.js";
import { Prose } from "../../ui/prose.js";
import { Section } from "../../ui/section.js";

export function Why({ job, explanation }: { job: JobView; explanation: Explanation }) {
  const facts = explanation.findings.flatMap((finding) => finding.facts);
  const next = explanation.findings.flatMap((finding) => finding.next);
  const diagnosis = facts.find((fact) => fact.startsWith(`It is ${job.health}:`));
  const commands = next.filter((step) => step.includes("`jobwarden "));
  const advice = next.filter((step) => !commands.includes(step));
  return (
    <Section title={job.state === "queued" ? "Why it waits" : "How it stands"}>
      <div class="card stack">
        {diagnosis && (
          <p>
            <strong>
              <Prose text={diagnosis} />
            </strong>
          </p>
        )}
        <p>
          <Prose text={facts.filter((fact) => fact !== diagnosis).join(" ")} />
        </p>
        {job.state === "running" && <Progress job={job} />}
        {advice.length > 0 && (
          <div class="advice">
            <Sentences sentences={advice} />
          </div>
        )}
        {commands.length > 0 && (
          <details>
            <summary>What can be done, with the commands</summary>
            <Sentences sentences={commands} />
          </details>
        )}
      </div>
    </Section>
  );
}

function Sentences({ sentences }: { sentences: string[] }) {
  return (
    <ul class="stack tight">
      {sentences.map((sentence, index) => (
        <li key={index}>
          <Prose text={sentence} />
        </li>
      ))}
    </ul>
  );
}

function Progress({ job }: { job: JobView }) {
  const { step, done, total } = job.progress ?? {};
  if (typeof done !== "number" || !total) return null;
  return (
    <div class={jobLook(job).tone}>
      <p class="row apart small">
        <strong>{step ?? "Progress"}</strong>
        {number(done)} of {number(total)}
      </p>
      <progress value={done} max={total} aria-label="Progress" />
    </div>
  );
}
