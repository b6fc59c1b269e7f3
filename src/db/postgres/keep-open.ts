import { UsageError } from "../../base/errors.js";
import { endsTransaction } from "./ends-transaction.js";

/** What pg's `query` takes in place of a text. One with `submit`, such as a cursor, reports through events of its own. */
interface QueryObject {
  text?: unknown;
  callback?: unknown;
  submit?: unknown;
}

export interface KeptOpen {
  /** Runs the handler's code. If that has tried to end the transaction, it fails, whatever the code made of the refusal. */
  run<T>(code: () => Promise<T>): Promise<T>;
  /** Lets the transaction's owner end it. */
  release(): void;
}

/**
 * Makes a client refuse every statement that would end its transaction, before it is sent. To notice a COMMIT afterwards
 * would be too late for a worker that dies in between. The client stays the same object, by which libraries know it.
 */
export function keepOpen(client: { query(...given: never[]): unknown }): KeptOpen {
  const { query } = client;
  const wasOwn = Object.hasOwn(client, "query");
  let held = true;
  let refusal: UsageError | undefined;

  function guarded(...given: unknown[]): unknown {
    const [first] = given;
    const { text, callback, submit }: QueryObject = typeof first === "string" ? { text: first } : (first ?? {});
    if (!held || typeof text !== "string" || !endsTransaction(text)) return Reflect.apply(query, client, given);
    refusal ??= new UsageError(
      "The code in ctx.transaction must not send COMMIT or ROLLBACK itself. The statement was refused, and the step's " +
        "writes were rolled back. Return to commit, throw to roll back, and use SAVEPOINT to undo a part.",
    );
    const tell = [...given, callback].find((each) => typeof each === "function");
    if (tell) return process.nextTick(tell, refusal);
    if (submit) throw refusal;
    return Promise.reject(refusal);
  }

  client.query = guarded;
  return {
    run: (code) =>
      code().finally(() => {
        if (refusal) throw refusal;
      }),
    release() {
      held = false;
      // Whoever has wrapped it since, as a tracer may, goes on calling it.
      if (client.query !== guarded) return;
      if (wasOwn) client.query = query;
      else Reflect.deleteProperty(client, "query");
    },
  };
}
