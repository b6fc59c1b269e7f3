import { Dismiss } from "../../actions/dismiss.js";
import { Cancel, Restart } from "../../actions/job-actions.js";
import { Requeue } from "../../actions/requeue.js";
import { get, type JobView } from "../../state/api.js";
import { useNow } from "../../state/clock.js";
import { useLive } from "../../state/live.js";
import { link } from "../../state/route.js";
import { jobLook } from "../../text/looks.js";
import { Badge } from "../../ui/badge.js";
import { Loaded } from "../../ui/loaded.js";
import { Page } from "../../ui/page.js";
import { Section } from "../../ui/section.js";
import { Details } from "./details.js";
import { Timeline } from "./timeline.js";
import { Why } from "./why.js";

export function JobPage({ id }: { id: string }) {
  const live = useLive(async () => {
    const job = await get("jobs/:id", { id });
    return { job, why: await get("jobs/:id/why", { id }) };
  }, id);
  const job = live.data?.job;
  const lead = job && (
    <div class="row">
      <Badge {...jobLook(job)} />
      Job {id}
    </div>
  );
  return (
    <Page
      title={job?.name ?? `Job ${id}`}
      lead={lead}
      back={{ href: link("jobs"), label: "Jobs" }}
      controls={job && <Controls job={job} />}
    >
      <Loaded live={live}>
        {({ job, why }) => (
          <div class="columns">
            <div class="stack loose">
              <Why job={job} explanation={why} />
              <Section title="Timeline">
                <Timeline job={job} />
              </Section>
            </div>
            <Details job={job} />
          </div>
        )}
      </Loaded>
    </Page>
  );
}

function Controls({ job: { id, name, state, health, runAt } }: { job: JobView }) {
  const waits = Date.parse(runAt) > useNow();
  if (state === "dead") {
    const one = { selection: { ids: [id] }, about: `${name} #${id}` };
    return (
      <>
        <Requeue {...one} primary />
        <Dismiss {...one} />
      </>
    );
  }
  if (state !== "queued" && state !== "running") return null;
  return (
    <>
      {(state === "running" || waits) && <Restart id={id} waiting={state === "queued"} primary={health === "stuck"} />}
      <Cancel id={id} />
    </>
  );
}
