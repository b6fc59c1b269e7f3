import type { Status } from "../state/api.js";

/** How the server's sentence about a job type goes on after the name. The API has no field for a problem's code. */
const openings = {
  "no-worker": /^has [\d,]+ due jobs?, and no live worker/,
  "backlog-age": /^has a backlog:/,
  stuck: /^has [\d,]+ stuck job/,
  "dead-letters": /^has [\d,]+ dead letter/,
};

type Code = keyof typeof openings;

/** Which problem of which job type a sentence tells. Null for any other sentence. */
export function readProblem(text: string, { jobTypes }: Status): { name: string; code: Code } | null {
  const name = jobTypes.find((type) => text.startsWith(`"${type.name}" has `))?.name;
  if (name === undefined) return null;
  const rest = text.slice(`"${name}" `.length);
  const code = (Object.keys(openings) as Code[]).find((each) => openings[each].test(rest));
  return code ? { name, code } : null;
}

/** Whether the server has found this problem with one of the job types. The page does not judge that again. */
export function hasProblem(code: Code, types: readonly { name: string }[], status: Status): boolean {
  return status.problems.some((text) => {
    const problem = readProblem(text, status);
    return problem?.code === code && types.some(({ name }) => name === problem.name);
  });
}
