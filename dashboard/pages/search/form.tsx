import { useEffect, useState } from "preact/hooks";
import { get, messageOf } from "../../state/api.js";
import { useJobNames } from "../../state/overview.js";
import { type Filters, go } from "../../state/route.js";
import { stateLooks } from "../../text/looks.js";
import { Choose } from "../../ui/choose.js";
import { Field } from "../../ui/field.js";
import { Notice } from "../../ui/notice.js";

const MAX_GUESSES = 8;
const states = Object.entries(stateLooks).map(([state, { label }]) => [state, label] as const);

export function SearchForm({ filters }: { filters: Filters }) {
  const names = useJobNames();
  const [text, setText] = useState(filters.ref ?? "");
  const [trouble, setTrouble] = useState<string | null>(null);
  useEffect(() => setText(filters.ref ?? ""), [filters.ref]);

  async function search(words: string) {
    if (/^#\d+$/.test(words)) return go(`jobs/${words.slice(1)}`);
    if (names.includes(words)) {
      setText("");
      return go("jobs", { ...filters, name: words, ref: undefined });
    }
    if (words === "" || words.includes("=")) return go("jobs", { ...filters, ref: words.replace(/\s*=\s*/, "=") });
    const { ref, keys } = await guessRef(words, filters.name);
    const isNumber = /^\d+$/.test(words);
    if (ref === undefined && isNumber) return go(`jobs/${words}`);
    if (ref === undefined) {
      const tried = keys.length > 0 ? ` under ${keys.join(", ")}` : "";
      return setTrouble(
        `Nothing was found for “${words}”${tried}. Say what it is, as in ${keys[0] ?? "account"}=${words}.`,
      );
    }
    if (isNumber) setTrouble(`These jobs have ${ref}. For the job with that id, search for #${words}.`);
    go("jobs", { ...filters, ref });
  }

  function submit(event: Event) {
    event.preventDefault();
    setTrouble(null);
    search(text.trim()).catch((error) => setTrouble(messageOf(error)));
  }

  return (
    <search class="stack">
      <form class="filters" onSubmit={submit}>
        <div class="query">
          <Field label="Job id, or who it is for">
            {(control) => (
              <input
                {...control}
                type="search"
                value={text}
                onInput={(event) => setText(event.currentTarget.value)}
                placeholder="18422 or account=acme"
                autocapitalize="none"
                spellcheck={false}
              />
            )}
          </Field>
          <button type="submit" class="button primary">
            Search
          </button>
        </div>
        <Choose
          label="Job type"
          any="Any"
          options={names}
          value={filters.name}
          onChange={(name) => go("jobs", { ...filters, name })}
        />
        <Choose
          label="State"
          any="Any"
          options={states}
          value={filters.state}
          onChange={(state) => go("jobs", { ...filters, state })}
        />
      </form>
      {trouble && (
        <Notice tone="warn" urgent>
          {trouble}
        </Notice>
      )}
    </search>
  );
}

/** A person knows the customer, and seldom what the developers named the ref. The names that recent jobs use are tried. */
async function guessRef(value: string, name: string | undefined): Promise<{ ref?: string; keys: string[] }> {
  const { items } = await get("jobs", { name, limit: 100 });
  const keys = [...new Set(items.flatMap(({ refs }) => Object.keys(refs)))].slice(0, MAX_GUESSES);
  const lower = value.toLowerCase();
  const seen = items.flatMap(({ refs }) => Object.values(refs)).find((each) => each.toLowerCase() === lower);
  const spellings = new Set([value, lower, seen ?? lower.replace(/^./, (first) => first.toUpperCase())]);
  const guesses = [...spellings].flatMap((each) => keys.map((key) => `${key}=${each}`));
  const answers = await Promise.all(guesses.map((ref) => get("jobs", { ref: [ref], limit: 1 })));
  return { ref: guesses.find((_, index) => answers[index]?.items.length), keys };
}
