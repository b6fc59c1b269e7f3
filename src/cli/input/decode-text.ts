import { UsageError } from "../../base/errors.js";

type Encoding = "UTF-8" | "UTF-16LE" | "UTF-16BE";

export interface DecodedText {
  /** Without its byte-order mark, and with every line ending as "\n". */
  text: string;
  encoding: Encoding;
  /** Whether some bytes were invalid. They stand as U+FFFD, which a sound file may hold too. */
  damaged: boolean;
}

/** Decodes a text file as editors, shells and Windows save them. */
export function decodeText(bytes: Buffer): DecodedText {
  return decoderFor(bytes)(bytes, true);
}

/** The same for bytes that arrive in chunks. No piece ends inside a character or a line ending. */
export async function* decodePieces(chunks: AsyncIterable<Buffer>): AsyncGenerator<DecodedText> {
  let decode: ReturnType<typeof decoderFor> | undefined;
  let bytes = Buffer.alloc(0);
  for await (const chunk of chunks) {
    bytes = Buffer.concat([bytes, chunk]);
    if (!decode && bytes.length < 2) continue;
    decode ??= decoderFor(bytes);
    yield decode(bytes, false);
    bytes = Buffer.alloc(0);
  }
  yield (decode ?? decoderFor(bytes))(bytes, true);
}

/** Where the text stands for bytes that are invalid in its encoding, or -1. */
export function findDamage({ text, damaged }: DecodedText): number {
  return damaged ? text.indexOf("\ufffd") : -1;
}

export function undecodable(source: string, line: number, { encoding }: DecodedText): UsageError {
  return new UsageError(`${source}, line ${line}: This is not valid ${encoding}. Save the file as UTF-8.`);
}

/** ASCII text as bytes that can be added to a file of this encoding. */
export function encodeAscii(text: string, encoding: Encoding): Buffer {
  const bytes = Buffer.from(text, encoding === "UTF-8" ? "utf8" : "utf16le");
  return encoding === "UTF-16BE" ? bytes.swap16() : bytes;
}

function decoderFor(start: Buffer): (bytes: Buffer, isLast: boolean) => DecodedText {
  const encoding = encodingOf(start);
  // The strict decoder says that there is damage, and only the lenient one shows where.
  const [lenient, strict] = [new TextDecoder(encoding), new TextDecoder(encoding, { fatal: true })];
  let held = "";
  return (bytes, isLast) => {
    const whole = held + lenient.decode(bytes, { stream: !isLast });
    held = isLast ? "" : (/\r{1,2}$/.exec(whole.slice(-2))?.[0] ?? "");
    // Windows turns a CRLF that is written in text mode into CR CR LF.
    const text = whole.slice(0, whole.length - held.length).replace(/\r{1,2}\n|\r/g, "\n");
    try {
      strict.decode(bytes, { stream: !isLast });
      return { text, encoding, damaged: false };
    } catch {
      return { text, encoding, damaged: true };
    }
  };
}

/** Without a byte-order mark, the zero byte of the first character tells: JSON and .env files begin in ASCII. */
function encodingOf([first, second]: Buffer): Encoding {
  if (first === 0 || (first === 0xfe && second === 0xff)) return "UTF-16BE";
  return second === 0 || (first === 0xff && second === 0xfe) ? "UTF-16LE" : "UTF-8";
}
