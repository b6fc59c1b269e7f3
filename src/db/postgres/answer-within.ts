import { within } from "../../base/within.js";

/** The server's answer, or an error that reads as the reason for a lost connection. `wrap` puts it into such a message. */
export function answerWithin<T>(ms: number, answer: Promise<T>, wrap = (reason: Error) => reason): Promise<T> {
  return within(ms, answer, () => wrap(new Error("no answer in time")));
}
