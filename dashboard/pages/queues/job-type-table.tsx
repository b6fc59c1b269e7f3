import type { Status } from "../../state/api.js";
import { useIsOperator } from "../../state/overview.js";
import { link } from "../../state/route.js";
import { counted, number } from "../../text/format.js";
import { Badge } from "../../ui/badge.js";
import { Table } from "../../ui/table.js";
import { Time } from "../../ui/time.js";
import { LimitsInForce } from "./limits-in-force.js";
import { jobTypeLook, limitsOf } from "./standing.js";
import { switchColumn } from "./switch-column.js";

export function JobTypeTable({ status }: { status: Status }) {
  const operator = useIsOperator();
  return (
    <Table
      label="Job types"
      rows={status.jobTypes}
      keyOf={({ name }) => name}
      columns={[
        {
          title: "Job type",
          cell({ name, waiting, deadLetters }) {
            const limits = limitsOf(status, "job", name);
            return (
              <>
                <a href={link("jobs", { name })}>{name}</a>
                <div class="muted small">
                  {number(waiting)} waiting{deadLetters > 0 && ` · ${counted(deadLetters, "dead letter")}`}
                  {limits && <LimitsInForce limits={limits} />}
                </div>
              </>
            );
          },
        },
        { title: "State", cell: (type) => <Badge {...jobTypeLook(type, status)} /> },
        { title: "Last run", cell: (type) => <Time at={type.lastRunAt} /> },
        { title: "Last success", cell: (type) => <Time at={type.lastSuccessAt} /> },
        { title: "Last heartbeat", cell: (type) => <Time at={type.lastHeartbeatAt} /> },
        { title: "Last timeout", cell: (type) => <Time at={type.lastTimeoutAt} /> },
        operator && switchColumn(status, "job"),
      ]}
    />
  );
}
