import type { Status } from "../../state/api.js";
import { link } from "../../state/route.js";
import { readProblem } from "../../text/problems.js";
import { Notice } from "../../ui/notice.js";
import { Prose } from "../../ui/prose.js";
import { Section } from "../../ui/section.js";

export function Problems({ problems, status }: { problems: string[]; status: Status }) {
  if (problems.length === 0) return null;
  return (
    <Section title={status.openIncidents.length > 0 ? "Other problems" : "Problems"}>
      {problems.map((problem, index) => {
        const { name, code } = readProblem(problem, status) ?? {};
        const dead = code === "dead-letters";
        return (
          <Notice key={index} tone="warn">
            <p>
              <Prose text={problem} />
            </p>
            {name && <a href={link(dead ? "dead" : "jobs", { name })}>See the {dead ? "dead letters" : "jobs"}</a>}
          </Notice>
        );
      })}
    </Section>
  );
}
