import type { Attribution } from "../../admin/api.js";
import { ruleNames } from "../../admin/inspect/finding.js";
import type { SilenceOptions } from "../../alerts/api.js";
import { describeAcknowledgement } from "../../alerts/incident-step.js";
import { readIncidentId, unknownIncident } from "../../alerts/incidents.js";
import { describeTarget, findSilence } from "../../alerts/inhibition.js";
import { UsageError } from "../../base/errors.js";
import { didYouMean } from "../../base/options.js";
import { command, counted } from "../../base/phrases.js";
import type { Warden } from "../../index.js";
import type { Command } from "../command.js";
import { atLeastASecond, choice, notEmpty } from "../flags.js";
import { printIncident, printIncidents, printOpenIncidents, printSilences } from "../output/incidents.js";
import { localTime, localZone } from "../output/text.js";
import type { Shell } from "../shell.js";

const readId = (text: string) => readIncidentId(text, "The incident");

export function addIncidents(program: Command, shell: Shell): void {
  const incidents = program.command("incidents").description("look at, acknowledge, resolve and silence incidents");
  const about = (verb: string) => incidents.command(verb).argument("<id>", "the incident", readId);

  incidents
    .command("list")
    .withLimit()
    .description("list incidents, newest first")
    .option("--open", "leave out the resolved ones")
    .examples("incidents list", "incidents list --open --json")
    .action(({ open, limit }: { open?: boolean; limit: number }) =>
      shell.list(
        limit,
        (warden, limit) => warden.incidents.list({ open, limit }),
        open ? printOpenIncidents : printIncidents,
      ),
    );

  about("show")
    .description("show an incident, with its messages and whether each has arrived")
    .examples("incidents show 7")
    .action(async (id: string) => {
      const incident = await shell.ask((warden) => warden.incidents.get(id));
      if (!incident) throw unknownIncident(id);
      shell.print(incident, printIncident);
    });

  about("ack")
    .withAttribution()
    .description("say that you are on it, which stops reminders and escalation")
    .examples('incidents ack 7 --reason "rotating the key"')
    .action((id: string, flags: Attribution) =>
      shell.show(
        (warden) => warden.incidents.ack(id, flags),
        (terminal, { acknowledged }) => {
          if (acknowledged) terminal.paragraph(`Incident ${id}: ${describeAcknowledgement(acknowledged)}`);
          terminal.paragraph("Its reminders and escalation stop, until a new kind of error appears.");
        },
      ),
    );

  about("resolve")
    .withAttribution()
    .description("close an incident by hand, without changing any job")
    .examples('incidents resolve 7 --reason "sent by hand"')
    .action((id: string, flags: Attribution) =>
      shell.show(
        (warden) => warden.incidents.resolve(id, flags),
        (terminal, { systemAction }) => terminal.paragraph(`Incident ${id} is resolved. ${systemAction}`),
      ),
    );

  addSilences(incidents, shell);
}

function addSilences(incidents: Command, shell: Shell): void {
  incidents
    .command("silence")
    .withAttribution()
    .description("hold back alerts for a time; it needs --for and --reason")
    .argument("[id]", "one incident", readId)
    .option("--rule <rule>", "the incidents of this rule", choice("--rule", ruleNames))
    .option("--subject <name>", "those about this job, queue, schedule or monitor", notEmpty("--subject"))
    .option("--all", "every incident")
    .requiredOption("--for <duration>", "how long", atLeastASecond("--for"))
    .examples(
      'incidents silence 7 --for 2h --reason "the provider is down"',
      'incidents silence --rule stuck --subject import --for 1d --reason "large backfill"',
      'incidents silence --all --for 30m --reason "database upgrade"',
    )
    .action(async (incident: string | undefined, flags: SilenceOptions) => {
      if (!flags.reason) throw new UsageError("A silence needs --reason, so that others know when to lift it.");
      const { made, open, warning } = await shell.ask(async (warden) => ({
        made: await warden.incidents.silence({ ...flags, incident }),
        open: await warden.incidents.list({ open: true, limit: 10_000 }),
        warning: flags.subject === undefined ? null : await warnOfSubject(warden, flags.subject),
      }));
      if (warning) shell.terminal.warn(warning);
      const covered = open.filter((each) => findSilence(each, [made]));
      shell.print(made, (terminal, { id, until }) =>
        terminal.paragraph(
          `Silenced ${describeTarget(made)} until ${localTime(until)} (${localZone()}). ` +
            `That covers ${counted(covered.length, "open incident")} now. ` +
            `To end it sooner, run ${command("incidents", "unsilence", id)}.`,
        ),
      );
    });

  incidents
    .command("silences")
    .description("list the silences in force")
    .examples("incidents silences")
    .action(() => shell.show((warden) => warden.incidents.silences(), printSilences));

  incidents
    .command("unsilence")
    .withAttribution()
    .description("end a silence now")
    .argument("<id>", "the silence, as `incidents silences` lists it")
    .examples("incidents unsilence 3")
    .action((id: string, flags: Attribution) =>
      shell.show(
        (warden) => warden.incidents.unsilence(id, flags),
        (terminal, lifted) => terminal.paragraph(`Lifted the silence on ${describeTarget(lifted)}.`),
      ),
    );
}

/** Only a warning, since a silence may be meant for a job that is about to be deployed. */
async function warnOfSubject(warden: Warden, subject: string): Promise<string | null> {
  const known = [
    "workers",
    "database",
    ...(await warden.status()).jobTypes.flatMap(({ name, queue }) => [name, queue ?? name]),
    ...(await warden.schedules.list({ limit: 1_000 })).map(({ name }) => name),
    ...(await warden.monitors.list()).map(({ name }) => name),
    ...(await warden.incidents.list({ limit: 1_000 })).map((incident) => incident.subject),
  ];
  if (known.includes(subject)) return null;
  return `Found no job, queue, schedule or monitor named "${subject}".${didYouMean(subject, known)}`;
}
