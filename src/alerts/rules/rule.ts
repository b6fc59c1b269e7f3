import type { IncidentDetails, RuleName } from "../../core/alert-message.js";
import type { AlertSettings } from "../../core/alert-settings.js";
import type { Incident, Tally } from "../../core/incident.js";
import type { Sql } from "../../store/sql.js";
import type { Work } from "../../store/work.js";

export interface Sighting {
  incident: Incident;
  /** The incident's tally with what this look found. */
  tally: Tally;
  cleared: boolean;
  /** People hear of it even if it has cleared before its alert is due. */
  mustTell?: boolean;
}

export interface Look {
  sightings: Sighting[];
  /** The rule stopped at its batch size, and wants another check at once. */
  more: boolean;
}

/** A rule says what is wrong. When people hear about it is decided for all rules alike, by `decideIncident`. */
export interface Rule {
  name: RuleName;
  /** How a `worsened` alert introduces a class that is new to the incident, if it is no error class. */
  newClassLabel?: string;
  /** A cheap condition that holds whenever `look` may find a change. Every process tests it at every interval. */
  signs: Sql;
  /** Returns one sighting for each incident, both those given and those it makes with `open`. */
  look(
    incidents: readonly Incident[],
    open: (subject: string) => Work<Incident>,
    settings: AlertSettings,
    now: number,
  ): Work<Look>;
  /** Null while there is nothing to act on, which holds a due alert back. Never null for a new incident. */
  describe(incident: Incident, now: number): Work<IncidentDetails | null>;
  describeEnd(incident: Incident, before: IncidentDetails): Work<IncidentDetails>;
}
