import { createReadStream } from "node:fs";
import { CsvError, parse } from "csv-parse";
import { PermanentError } from "jobwarden";
import { z } from "zod";

export const contact = z.object({
  email: z.email(),
  // Bytes that are not UTF-8 arrive as U+FFFD, and would be imported as that.
  name: z.string().regex(/^[^\ufffd]*$/, 'Not UTF-8. Save the file as "CSV UTF-8"'),
});

/** The file's contacts, in its order. A fault in the file is permanent, since a retry would find it again. */
export async function* readContacts(file: string, delimiter: string): AsyncGenerator<z.infer<typeof contact>> {
  const parser = parse({
    bom: true,
    columns: (names: string[]) => names.map((name) => name.toLowerCase()),
    delimiter,
    info: true,
    skip_empty_lines: true,
    skip_records_with_empty_values: true,
    trim: true,
  });
  try {
    for await (const { record, info } of createReadStream(file).compose(parser)) {
      const row = contact.safeParse(record);
      if (!row.success) {
        const faults = row.error.issues.map(({ path, message }) => `column ${path.join(".")}: ${message}`);
        throw new PermanentError(`${file}, line ${info.lines}, ${faults.join("; ")}`, { class: "validation" });
      }
      yield row.data;
    }
  } catch (error) {
    throw error instanceof CsvError ? new PermanentError(`${file}: ${error.message}`, { class: "validation" }) : error;
  }
}
