import { Dismiss } from "../../actions/dismiss.js";
import { Requeue } from "../../actions/requeue.js";
import type { DeadLetterGroup } from "../../state/api.js";
import { link } from "../../state/route.js";
import { counted } from "../../text/format.js";
import { Badge } from "../../ui/badge.js";
import { Facts } from "../../ui/facts.js";
import { Notice } from "../../ui/notice.js";
import { Refs } from "../../ui/refs.js";
import { Time } from "../../ui/time.js";

export function Group({ group, incident }: { group: DeadLetterGroup; incident: string | undefined }) {
  const { name, cause, count, inDoubt, sampleIds, sampleRefs } = group;
  const filters = { name, cause: cause ?? undefined, incident };
  // With no cause to select by, the name alone would take in the job's other groups.
  const selection = cause === null ? { ids: sampleIds } : filters;
  const about = `${name}: ${cause ?? "no error recorded"}`;
  return (
    <article class="card stack" aria-label={about}>
      <div class="row apart">
        <div class="row">
          <Badge tone="bad" icon="cross" label={counted(count, "job")} />
          <h3>
            <a href={link("dead", filters)}>{about}</a>
          </h3>
        </div>
        <div class="row">
          <Requeue selection={selection} about={about} />
          <Dismiss selection={selection} about={about} />
        </div>
      </div>
      {group.sampleMessage && <pre>{group.sampleMessage}</pre>}
      <Facts
        across
        wide={["Who is affected"]}
        facts={{
          "Who is affected": sampleRefs.length > 0 && (
            <Refs refs={sampleRefs} most={3} partial={count > sampleIds.length} />
          ),
          First: <Time at={group.firstAt} />,
          Latest: <Time at={group.lastAt} />,
        }}
      />
      {inDoubt > 0 && (
        <Notice tone="warn">
          {counted(inDoubt, "job")} stopped for review, so a requeue leaves {inDoubt === 1 ? "it" : "them"} out. Open
          each one to decide.
        </Notice>
      )}
    </article>
  );
}
