import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { expect, test } from "vitest";
import { projectDir } from "../../scripts/dependencies.js";
import * as adapters from "../../src/adapters/index.js";
import * as http from "../../src/http/index.js";
import * as library from "../../src/index.js";
import * as testing from "../../src/testing/index.js";

const read = (path: string) => readFileSync(join(projectDir, path), "utf8");
const source = readdirSync(join(projectDir, "src"), { recursive: true, withFileTypes: true });

test("the architecture page lists the folders of src/, and no others", () => {
  const listed = [...read("docs/architecture.md").matchAll(/`(src\/[\w/-]+)\/`/g)].map(([, folder]) => folder);
  const folders = source
    .filter((entry) => entry.isDirectory())
    .map((entry) => relative(projectDir, join(entry.parentPath, entry.name)));

  expect(new Set(listed)).toEqual(new Set(folders));
});

test("every file that the architecture page names is there", () => {
  const named = [...read("docs/architecture.md").matchAll(/`([\w/-]+\.ts)`/g)].map(([, path]) => path);
  const files = source.map((entry) => join(entry.parentPath, entry.name));
  const isThere = (path) => existsSync(join(projectDir, path)) || files.some((file) => file.endsWith(`/${path}`));

  expect(named.filter((path) => !isThere(path))).toEqual([]);
});

test("the reference names every export, every call of a warden and every variable of ours", async () => {
  const warden = library.createWarden({ database: "sqlite::memory:" });
  const variables = source
    .filter((entry) => entry.isFile())
    .flatMap(
      (entry) => readFileSync(join(entry.parentPath, entry.name), "utf8").match(/(?<=env\.)JOBWARDEN_\w+/g) ?? [],
    );
  const names = [...[library, http, adapters, testing, warden].flatMap(Object.keys), ...variables];
  await warden.close();

  const page = read("docs/reference.md");
  expect(names.filter((name) => !new RegExp(`\`${name}\\b`).test(page))).toEqual([]);
});

test("the README links to every page of the manual", () => {
  const pages = readdirSync(join(projectDir, "docs")).filter((name) => name.endsWith(".md"));
  const readme = read("README.md");

  expect(pages.filter((name) => !readme.includes(`](docs/${name})`))).toEqual([]);
});
