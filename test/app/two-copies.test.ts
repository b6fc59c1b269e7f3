import { expect, test } from "vitest";
import * as ours from "../../src/index.js";
import { openWarden, outcomesOf } from "../engine/wardens.js";
import { describeSqlite } from "../support/databases.js";
import { libraryUrl } from "../support/processes.js";

// The built package is a second copy beside the source.
const theirs: typeof ours = await import(libraryUrl);

test("instanceof gives the same answer for every error class, whichever copy made the error", () => {
  const classesOf = (copy: typeof ours) => Object.entries(copy).filter(([name]) => /^[A-Z].*Error$/.test(name));
  const recognisedAs = (error: object) =>
    classesOf(ours).flatMap(([name, each]) => (error instanceof each ? name : []));
  const answers = (maker: typeof ours) =>
    Object.fromEntries(classesOf(maker).map(([name, each]) => [name, recognisedAs(Object.create(each.prototype))]));

  expect(theirs.UsageError).not.toBe(ours.UsageError);
  expect(answers(theirs)).toEqual(answers(ours));
  expect(answers(theirs).InvalidInputError.sort()).toEqual(["InvalidInputError", "JobwardenError", "UsageError"]);
});

test("a subclass recognises only its own instances, and nothing else passes for an error", () => {
  class CardDeclined extends ours.PermanentError {}

  expect(new CardDeclined("No.")).toBeInstanceOf(CardDeclined);
  expect(new CardDeclined("No.")).toBeInstanceOf(theirs.PermanentError);
  for (const other of [new ours.PermanentError("No."), new Error("No."), "No.", null, undefined]) {
    expect(other instanceof CardDeclined).toBe(false);
    expect(other instanceof ours.UsageError).toBe(false);
  }
});

describeSqlite("two copies of the package", (store) => {
  test("a warden runs the other copy's job, and heeds its errors", async () => {
    const job = theirs.defineJob({
      name: "charge",
      run() {
        throw new theirs.PermanentError("Declined.");
      },
    });
    const warden = openWarden(await store.create(), { jobs: [job] });
    await warden.startWorker();

    const { id } = await warden.enqueue(job, {});

    expect(outcomesOf(await warden.reached(id, "dead"))).toHaveLength(1);
    await expect(warden.enqueue(job, { pay() {} })).rejects.toBeInstanceOf(theirs.InvalidInputError);
  });
});
