import { fileURLToPath } from "node:url";
import ts from "typescript";

const typesFile = fileURLToPath(new URL("../../src/http/api-types.ts", import.meta.url));

/** The source of a module with the JSON Schema of every answer, as the compiler reads the types. */
export function writeAnswerSchemas() {
  const options = { strict: true, module: ts.ModuleKind.NodeNext, target: ts.ScriptTarget.ES2023, types: [] };
  const program = ts.createProgram([typesFile], options);
  const checker = program.getTypeChecker();
  const exported = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(typesFile)));
  const declared = (name) => checker.getDeclaredTypeOfSymbol(exported.find((symbol) => symbol.name === name));
  const named = new Map();

  function schemaOf(type) {
    if (type.flags & (ts.TypeFlags.Any | ts.TypeFlags.Unknown) || type.aliasSymbol?.name === "JsonValue") return {};
    if (type.flags & ts.TypeFlags.Null) return { type: "null" };
    if (type.flags & ts.TypeFlags.BooleanLike) return { type: "boolean" };
    if (type.flags & ts.TypeFlags.NumberLike) return { type: "number" };
    if (type.isStringLiteral()) return { type: "string", enum: [type.value] };
    if (type.flags & ts.TypeFlags.StringLike) return { type: "string" };
    if (type.isUnion()) return unionOf(type.types.filter((each) => !(each.flags & ts.TypeFlags.Undefined)));
    if (checker.isArrayType(type)) return { type: "array", items: schemaOf(checker.getTypeArguments(type)[0]) };
    if (!(type.objectFlags & ts.ObjectFlags.Interface)) return objectOf(type);
    const { name } = type.symbol;
    if (!named.has(name)) named.set(name, { type }).get(name).schema = objectOf(type);
    if (named.get(name).type !== type) throw new Error(`Two types in the answers are named ${name}.`);
    return { $ref: `#/components/schemas/${name}` };
  }

  function unionOf(types) {
    const words = types.filter((each) => each.isStringLiteral()).map((each) => each.value);
    const others = types.filter((each) => !each.isStringLiteral()).map((each) => JSON.stringify(schemaOf(each)));
    const choices = [...new Set(others)].sort().map((each) => JSON.parse(each));
    if (words.length > 0) choices.unshift({ type: "string", enum: words.sort() });
    return choices.length === 1 ? choices[0] : { anyOf: choices };
  }

  function objectOf(type) {
    const values = type.getStringIndexType();
    if (values) return { type: "object", additionalProperties: schemaOf(values) };
    const fields = type.getProperties().toSorted((a, b) => (a.name < b.name ? -1 : 1));
    return {
      type: "object",
      properties: Object.fromEntries(fields.map((field) => [field.name, schemaOf(checker.getTypeOfSymbol(field))])),
      required: fields.filter((field) => !(field.flags & ts.SymbolFlags.Optional)).map((field) => field.name),
    };
  }

  const answerOf = (route) => checker.getTypeOfSymbol(checker.getTypeOfSymbol(route).getProperty("answer"));
  const answers = declared("ApiRoutes")
    .getProperties()
    .map((route) => [route.name, schemaOf(answerOf(route))]);
  schemaOf(declared("ErrorAnswer"));
  const lines = (entries) => entries.map(([name, schema]) => `  "${name}": ${JSON.stringify(schema)},\n`).join("");
  return `// Made from api-types.ts by "npx vitest run test/http/openapi.test.ts --update". That test fails when they differ.
// biome-ignore-all format: one line for each schema
import type { ApiRoutes } from "../api-types.js";

export const answerSchemas: Record<keyof ApiRoutes, object> = {
${lines(answers)}};

export const namedSchemas: Record<string, object> = {
${lines([...named.keys()].sort().map((name) => [name, named.get(name).schema]))}};
`;
}
