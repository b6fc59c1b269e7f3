import { Limit, PauseOrResume } from "../../actions/limit-actions.js";
import { useOverview } from "../../state/overview.js";
import { Empty } from "../../ui/empty.js";
import { Loaded } from "../../ui/loaded.js";
import { Notice } from "../../ui/notice.js";
import { Page } from "../../ui/page.js";
import { Section } from "../../ui/section.js";
import { JobTypeTable } from "./job-type-table.js";
import { LimitsInForce } from "./limits-in-force.js";
import { QueueTable } from "./queue-table.js";
import { WorkerTable } from "./worker-table.js";

export function QueuesPage() {
  const live = useOverview();
  const overall = live.data?.status.limits.find(({ kind }) => kind === "all");
  const all = { scope: { all: true as const }, limits: overall };
  return (
    <Page
      title="Queues and workers"
      lead="What waits, what runs, and what holds it back."
      controls={
        <>
          <PauseOrResume {...all} />
          <Limit {...all} />
        </>
      }
    >
      <Loaded live={live}>
        {({ status }) => (
          <>
            {overall && (
              <Notice tone={overall.cap === 0 ? "warn" : "plain"}>
                <strong>For all queues together</strong>
                <LimitsInForce limits={overall} />
              </Notice>
            )}
            {status.jobTypes.length === 0 ? (
              <Empty icon="layers" title="No queues yet">
                They appear when a worker starts or a job is enqueued.
              </Empty>
            ) : (
              <>
                <Section title="Queues">
                  <QueueTable status={status} />
                </Section>
                <Section title="Job types">
                  <JobTypeTable status={status} />
                </Section>
              </>
            )}
            <Section title="Workers">
              <WorkerTable workers={status.workers} />
            </Section>
          </>
        )}
      </Loaded>
    </Page>
  );
}
