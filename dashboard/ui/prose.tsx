import { Time } from "./time.js";

// In an alert, a command has no backticks: it follows a colon and ends the text.
const COMMAND = /(`jobwarden [^`]+`|(?<=: )jobwarden [\w "…-]+$)/;
const MOMENT = /(?:at )?(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ) \((?:in [^()]+|[^()]+ ago)\)/;
const PARTS = new RegExp(`${COMMAND.source}|${MOMENT.source}`);

/** The server's sentences, which the command line shares, with commands set as code and times kept current. */
export function Prose({ text }: { text: string }) {
  return (
    <>
      {text.split(PARTS).map((part: string | undefined, index) => {
        if (part === undefined || index % 3 === 0) return part;
        if (index % 3 === 1) return <code key={index}>{part.replaceAll("`", "")}</code>;
        // An error message can hold something that only looks like a time.
        return Number.isNaN(Date.parse(part)) ? part : <Time key={index} at={part} />;
      })}
    </>
  );
}
