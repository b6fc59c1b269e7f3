import { createCipheriv, createDecipheriv, randomBytes, randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync, writeSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { JobwardenError, messageOf } from "../../base/errors.js";

const CIPHER = "aes-256-gcm";
/** Before each page stand its length, its nonce and its tag. */
const [NONCE_AT, TAG_AT, HEADER_BYTES] = [4, 16, 32];

type Move = (file: number, bytes: Buffer, offset: number, length: number, position: number) => number;

/**
 * Pages of JSON data that wait on disk. The file loses its name before the first write, so it goes with the process
 * however that ends, and its key is only in memory. Every call is synchronous, as a transaction on SQLite must be.
 */
export class Spool<Page> {
  readonly #key = randomBytes(32);
  #file: number | undefined;
  #size = 0;

  add(page: Page): void {
    const nonce = randomBytes(TAG_AT - NONCE_AT);
    const cipher = createCipheriv(CIPHER, this.#key, nonce);
    const body = Buffer.concat([cipher.update(JSON.stringify(page)), cipher.final()]);
    const header = Buffer.concat([Buffer.alloc(NONCE_AT), nonce, cipher.getAuthTag()]);
    header.writeUInt32LE(body.length);
    for (const bytes of [header, body]) {
      this.#transfer(writeSync, bytes, this.#size);
      this.#size += bytes.length;
    }
  }

  *pages(): Generator<Page> {
    for (let position = 0; position < this.#size; ) {
      const header = this.#transfer(readSync, Buffer.alloc(HEADER_BYTES), position);
      const body = this.#transfer(readSync, Buffer.alloc(header.readUInt32LE()), position + HEADER_BYTES);
      position += HEADER_BYTES + body.length;
      const decipher = createDecipheriv(CIPHER, this.#key, header.subarray(NONCE_AT, TAG_AT));
      const text = decipher.setAuthTag(header.subarray(TAG_AT)).update(body).toString();
      decipher.final();
      yield JSON.parse(text);
    }
  }

  /** Forgets the pages and frees their disk space. */
  clear(): void {
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = undefined;
    this.#size = 0;
  }

  #transfer(move: Move, bytes: Buffer, position: number): Buffer {
    try {
      this.#file ??= openNameless();
      for (let done = 0; done < bytes.length; ) {
        const moved = move(this.#file, bytes, done, bytes.length - done, position + done);
        if (moved === 0) throw new Error("it ends too early");
        done += moved;
      }
      return bytes;
    } catch (cause) {
      throw new JobwardenError(
        `Could not use a temporary file in ${tmpdir()}: ${messageOf(cause)}. Make room there, or set TMPDIR to another folder.`,
        { cause },
      );
    }
  }
}

function openNameless(): number {
  const path = join(tmpdir(), `jobwarden-${randomUUID()}`);
  const file = openSync(path, "wx+", 0o600);
  try {
    unlinkSync(path);
    return file;
  } catch (error) {
    closeSync(file);
    throw error;
  }
}
