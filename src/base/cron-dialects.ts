/** The highest value of each of six fields, from the second to the day of the week. */
const HIGHEST = [59, 59, 23, 31, 12, 6];

/**
 * Why an expression that was written for another scheduler would mean something else here, or null. It finishes the
 * sentence "cron is …, which".
 */
export function dialectFaultOf(cron: string): string | null {
  if (/^rate ?\(/i.test(cron)) return 'is a rate expression of AWS. For a fixed period, use every, such as "10m".';
  const wrapped = /^cron ?\( ?(.*?) ?\)$/i.exec(cron)?.[1];
  const fields = (wrapped ?? cron).split(" ");
  // AWS asks for a "?" in one of its day fields, which are the third and the fifth. Here those are the hour and the month.
  const yearLast = fields.length === 6 && (fields[2] === "?" || fields[4] === "?" || /^\d{4}/.test(fields[5] ?? ""));
  if (yearLast) {
    const same = [...fields.slice(0, 4), withDayNames(fields[4] ?? "")].join(" ").replaceAll("?", "*");
    return `is in the format of AWS, with the year last. Here six fields start with the second. Write "${same}".`;
  }
  if (wrapped !== undefined) return 'has "cron(…)" around it. Give the fields alone.';
  if (fields.length !== 5 && fields.length !== 6) return null;

  const dayOfWeek = fields.at(-1) ?? "";
  const misplaced = (field: string, index: number) =>
    field.includes("?") && index !== fields.length - 1 && index !== fields.length - 3;
  if (fields.some(misplaced)) return 'has a "?" outside the two day fields. For every value, write "*".';
  if (fields.at(-3) === "?" && withDayNames(dayOfWeek) !== dayOfWeek) {
    return (
      'has a "?" and a numbered day of the week. To AWS and Quartz day 1 is Sunday, and here it is Monday. ' +
      'Name the day, as in "mon-fri".'
    );
  }
  return null;
}

/** Names the days of a field in which Sunday is 1. A number after "/" or "#" is no day. */
function withDayNames(dayOfWeek: string): string {
  const names = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
  return dayOfWeek.replace(/(?<![/#\d])[1-7](?!\d)/g, (day) => names[Number(day) - 1] ?? day);
}

/** Rewrites a step that has only a start, such as the minutes "5/15", as the range that it stands for: "5-59/15". */
export function withStepsAsRanges(cron: string): string {
  const fields = cron.split(" ");
  const highest = HIGHEST.slice(-fields.length);
  return fields.map((field, index) => field.replace(/(^|,)(\w+)\//g, `$1$2-${highest[index]}/`)).join(" ");
}
