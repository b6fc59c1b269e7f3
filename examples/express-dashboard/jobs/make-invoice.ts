import { defineJob, PermanentError } from "jobwarden";
import { z } from "zod";

/** Stands in for your database. */
const billingAddresses = new Map([["acme", "1 Main Street, Springfield"]]);

export const makeInvoice = defineJob({
  name: "make-invoice",
  input: z.object({ accountId: z.string() }),
  refs: ({ accountId }) => ({ account: accountId }),
  feature: "Invoices",
  owner: "Billing",
  firstAction: "Ask the customer for a billing address, then requeue.",
  run({ accountId }) {
    const address = billingAddresses.get(accountId);
    if (!address) throw new PermanentError("The account has no billing address.", { class: "validation" });
    return { billedTo: address };
  },
});
