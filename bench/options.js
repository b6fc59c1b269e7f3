import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { namesIn } from "./catalog.js";

const comparison = ["drain", "enqueue", "latency"];
const usage = `Usage: npm run bench -- [--scenario NAME|all]... [--case TEXT]... [--contender NAME]...
         [--rounds N] [--jobs N] [--scale X] [--profile DIR]
Scenarios:  ${namesIn("scenarios").join(", ")} (default: ${comparison.join(", ")})
Contenders: ${namesIn("contenders").join(", ")}`;

export function readOptions() {
  try {
    const [one, many] = [{ type: "string" }, { type: "string", multiple: true }];
    const flags = { rounds: one, jobs: one, scale: one, profile: one, scenario: many, case: many, contender: many };
    const { values } = parseArgs({ options: { ...flags, help: { type: "boolean" } } });
    if (values.help) {
      console.log(usage);
      process.exit(0);
    }
    const scale = Number(values.scale ?? 1);
    if (!(Number.isFinite(scale) && scale > 0))
      throw new Error(`--scale takes a number above 0, not "${values.scale}".`);
    const named = (values.scenario ?? comparison).flatMap((name) =>
      name === "all" ? [...comparison, ...namesIn("scenarios")] : name,
    );
    return {
      rounds: count("--rounds", values.rounds),
      jobs: count("--jobs", values.jobs),
      scale,
      profile: values.profile && resolve(values.profile),
      cases: values.case,
      scenarios: choice("scenarios", named),
      contenders: choice("contenders", values.contender),
    };
  } catch (error) {
    refuse(error.message);
  }
}

export function refuse(cause) {
  console.error(`${cause}\n${usage}`);
  process.exit(2);
}

function count(flag, text) {
  if (text === undefined) return undefined;
  if (!/^[1-9]\d*$/.test(text)) throw new Error(`${flag} takes a whole number above 0, not "${text}".`);
  return Number(text);
}

function choice(folder, names = namesIn(folder)) {
  const unknown = names.find((name) => !namesIn(folder).includes(name));
  if (unknown !== undefined) throw new Error(`"${unknown}" is not among the ${folder}.`);
  return [...new Set(names)];
}
