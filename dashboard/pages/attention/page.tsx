import { useOverview } from "../../state/overview.js";
import { link } from "../../state/route.js";
import { Loaded } from "../../ui/loaded.js";
import { Page } from "../../ui/page.js";
import { Holds } from "./holds.js";
import { OpenIncidents } from "./open-incidents.js";
import { Problems } from "./problems.js";
import { Verdict } from "./verdict.js";

export function AttentionPage() {
  return (
    <Page title="Needs attention">
      <Loaded live={useOverview()}>
        {(overview) => (
          <>
            <Verdict {...overview} />
            <OpenIncidents reports={overview.incidents} open={overview.status.openIncidents} />
            <Problems {...overview} />
            <Holds status={overview.status} />
            <p>
              <a href={link("incidents")}>Past incidents</a>
            </p>
          </>
        )}
      </Loaded>
    </Page>
  );
}
