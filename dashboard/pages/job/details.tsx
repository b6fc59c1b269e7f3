import type { JobView } from "../../state/api.js";
import { link } from "../../state/route.js";
import { Facts } from "../../ui/facts.js";
import { Refs } from "../../ui/refs.js";
import { Section } from "../../ui/section.js";
import { Time } from "../../ui/time.js";

export function Details({ job }: { job: JobView }) {
  const { name, refs, tick, endedAt, lastHeartbeatAt } = job;
  return (
    <div class="stack loose">
      <Section title="Details">
        <div class="card">
          <Facts
            wide={["For", "Type", "Unique key"]}
            facts={{
              For: Object.keys(refs).length > 0 && <Refs refs={[refs]} most={20} />,
              Type: <a href={link("jobs", { name })}>{name}</a>,
              Queue: job.queue,
              Priority: String(job.priority),
              Enqueued: <Time at={job.createdAt} />,
              Ended: endedAt && <Time at={endedAt} />,
              "Last sign of life": lastHeartbeatAt && <Time at={lastHeartbeatAt} />,
              Schedule: tick && <a href={link("schedules", { schedule: tick.schedule })}>{tick.schedule}</a>,
              Batch: job.batchId,
              "Unique key": job.key,
            }}
          />
        </div>
      </Section>
      <Value title="Input" value={job.input} />
      <Value title="Result" value={job.result} />
    </div>
  );
}

const FOLDED_FROM_CHARS = 1_500;

function Value({ title, value }: { title: string; value: unknown }) {
  if (value === null || value === undefined) return null;
  const text = JSON.stringify(value, null, 2);
  return (
    <Section title={title}>
      {text.length < FOLDED_FROM_CHARS ? (
        <pre class="card">{text}</pre>
      ) : (
        <details>
          <summary>Show all of it</summary>
          <pre class="card">{text}</pre>
        </details>
      )}
    </Section>
  );
}
