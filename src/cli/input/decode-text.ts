import { isUtf8 } from "node:buffer";

type Encoding = "UTF-8" | "UTF-16LE" | "UTF-16BE" | "UTF-32LE" | "UTF-32BE";

/** No valid encoding gives half of a surrogate pair, so one can stand for damage. U+FFFD may be in the file itself. */
const DAMAGE = "\ud800";
const MARKS = /^\ufeff+/;

export interface DecodedText {
  /** Without its byte-order mark, and with every line ending as "\n". Check it with `findDamage`. */
  text: string;
  encoding: Encoding;
}

/** Decodes a text file as editors, shells and Windows save them. */
export function decodeText(bytes: Buffer): DecodedText {
  const encoding = detectEncoding(bytes);
  const text = decodeAs(encoding, bytes);
  return { text: withPlainLineEndings(text.replace(MARKS, "")), encoding };
}

/** The same for bytes that arrive in chunks. No piece ends inside a character or a line ending. */
export async function* decodePieces(chunks: AsyncIterable<Buffer>): AsyncGenerator<DecodedText> {
  let encoding: Encoding | undefined;
  let bytes: Buffer = Buffer.alloc(0);
  let held = "";
  let begun = false;

  function decode(isLast: boolean): DecodedText {
    encoding ??= detectEncoding(bytes);
    const whole = isLast ? bytes.length : wholeUnits(bytes, encoding);
    let text = held + decodeAs(encoding, bytes.subarray(0, whole));
    bytes = bytes.subarray(whole);
    if (!begun) text = text.replace(MARKS, "");
    begun ||= text !== "";
    held = isLast ? "" : (/(?:\r+|[\ud800-\udbff])$/.exec(text.slice(-8))?.[0] ?? "");
    return { text: withPlainLineEndings(text.slice(0, text.length - held.length)), encoding };
  }

  for await (const chunk of chunks) {
    bytes = Buffer.concat([bytes, chunk]);
    if (encoding || bytes.length >= 4) yield decode(false);
  }
  yield decode(true);
}

function withPlainLineEndings(text: string): string {
  return text.replace(/\r+\n?/g, (ending) => (ending.endsWith("\n") ? "\n" : "\n".repeat(ending.length)));
}

/** How many of the bytes can be decoded without those that follow. */
function wholeUnits(bytes: Buffer, encoding: Encoding): number {
  if (encoding !== "UTF-8") return bytes.length - (bytes.length % (encoding.startsWith("UTF-16") ? 2 : 4));
  // A byte from 0xc0 up begins a character of at most four.
  const tail = bytes.subarray(-3);
  const lead = tail.findLastIndex((byte) => byte >= 0xc0);
  return lead === -1 ? bytes.length : bytes.length - tail.length + lead;
}

/** Where decoded text first stands for bytes that are invalid in their encoding, or -1. */
export function findDamage(text: string): number {
  return text.search(/\p{Surrogate}/u);
}

/** ASCII text as bytes that can be added to a file of this encoding. */
export function encodeAscii(text: string, encoding: Encoding): Buffer {
  const zeros = "\0".repeat(Number.parseInt(encoding.slice("UTF-".length), 10) / 8 - 1);
  return Buffer.from([...text].map((letter) => (encoding.endsWith("BE") ? zeros + letter : letter + zeros)).join(""));
}

/** Without a byte-order mark, the zero bytes of the first character tell: JSON and .env files begin in ASCII. */
function detectEncoding(bytes: Buffer): Encoding {
  const start = bytes.toString("hex", 0, 4);
  if (/^(fffe|(?!00)..00)0000/.test(start)) return "UTF-32LE";
  if (/^0000(feff|00(?!00))/.test(start)) return "UTF-32BE";
  if (/^(fffe|(?!00)..00)/.test(start)) return "UTF-16LE";
  if (/^(feff|00(?!00)..)/.test(start)) return "UTF-16BE";
  return "UTF-8";
}

function decodeAs(encoding: Encoding, bytes: Buffer): string {
  if (encoding === "UTF-8") return decodeUtf8(bytes);
  const unitBytes = encoding.startsWith("UTF-16") ? 2 : 4;
  const leftOver = bytes.length % unitBytes;
  const units = Buffer.from(bytes.subarray(0, bytes.length - leftOver));
  if (encoding === "UTF-16BE") units.swap16();
  if (encoding === "UTF-32BE") units.swap32();
  return (unitBytes === 2 ? units.toString("utf16le") : decodeUtf32(units)) + (leftOver > 0 ? DAMAGE : "");
}

function decodeUtf8(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  // Line by line, so that a U+FFFD in a sound line is not taken for the damage.
  return bytes.toString("latin1").replace(/[^\r\n]+/g, (raw) => {
    const line = Buffer.from(raw, "latin1");
    return isUtf8(line) ? line.toString() : line.toString().replaceAll("\ufffd", DAMAGE);
  });
}

function decodeUtf32(units: Buffer): string {
  let text = "";
  for (let offset = 0; offset < units.length; offset += 4) {
    const codePoint = units.readUInt32LE(offset);
    text += codePoint > 0x10ffff ? DAMAGE : String.fromCodePoint(codePoint);
  }
  return text;
}
