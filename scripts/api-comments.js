import { relative } from "node:path";
import ts from "typescript";

/** Users read every member of these in their editor, also the ones that are neither a call nor an option. */
const DESCRIBED_IN_FULL = new Set(["Warden", "JobContext"]);
/** Types that travel both ways, with the side that counts: a user passes a warden on, but never writes one. */
const FIXED_SIDES = { Warden: "received", Job: "received", AnyJob: "received", Verdict: "received", Channel: "given" };
/** Stand-ins for another library's object, and carriers of a type. A user writes none of their members. */
const OPAQUE = /Transaction$|^(PgClient|PgPool|SqliteDatabase|OpenTelemetryApi|JobTaking)$/;

/**
 * What lacks a doc comment in the declarations that `entryFiles` export, as `file: name`: an exported name, a method, or
 * a field that a user gives. A field of a result needs none, since its name and type often say it all.
 */
export function findUndocumented(entryFiles, compilerOptions, rootDir) {
  const program = ts.createProgram(entryFiles, ts.convertCompilerOptionsFromJson(compilerOptions, rootDir).options);
  const checker = program.getTypeChecker();
  const missing = new Set();
  const seen = { given: new Set(), received: new Set() };

  function isOurs(node) {
    const file = node.getSourceFile();
    return !program.isSourceFileFromExternalLibrary(file) && !program.isSourceFileDefaultLibrary(file);
  }

  function demandComment(symbol) {
    const own = symbol.declarations?.filter(isOurs) ?? [];
    if (own.length === 0 || symbol.getDocumentationComment(checker).length > 0) return;
    missing.add(`${relative(rootDir, own[0].getSourceFile().fileName)}: ${pathOf(own[0])}`);
  }

  /** `side` says whether a user gives a value of this type or receives one. */
  function visit(type, reachedAs) {
    const name = type.symbol?.name ?? "";
    const side = FIXED_SIDES[name] ?? reachedAs;
    if (OPAQUE.test(name) || seen[side].has(type)) return;
    seen[side].add(type);
    if (type.isUnionOrIntersection()) for (const part of type.types) visit(part, side);
    if (!(type.flags & ts.TypeFlags.Object)) return;
    if (type.objectFlags & ts.ObjectFlags.Reference)
      for (const part of checker.getTypeArguments(type)) visit(part, side);
    for (const index of checker.getIndexInfosOfType(type)) visit(index.type, side);

    for (const signature of [...type.getCallSignatures(), ...type.getConstructSignatures()]) {
      if (!signature.declaration || !isOurs(signature.declaration)) continue;
      // A generic method makes new types at each visit, so its declaration is visited instead.
      const { parameters, type: result } = signature.declaration;
      const otherSide = side === "given" ? "received" : "given";
      for (const parameter of parameters) visit(checker.getTypeAtLocation(parameter), otherSide);
      if (result) visit(checker.getTypeFromTypeNode(result), side);
    }
    for (const member of type.getProperties()) {
      if (!member.declarations?.some(isOurs)) continue;
      const value = checker.getNonNullableType(checker.getTypeOfSymbol(member));
      // An overload rules a field out by making it `undefined`.
      if (value.flags & ts.TypeFlags.Never) continue;
      const isCall = value.getCallSignatures().length > 0;
      if (side === "given" || isCall || DESCRIBED_IN_FULL.has(name)) demandComment(member);
      visit(value, side);
    }
  }

  for (const file of entryFiles) {
    for (const name of checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)))) {
      const symbol = name.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(name) : name;
      demandComment(symbol);
      if (symbol.flags & ts.SymbolFlags.Value) visit(checker.getTypeOfSymbol(symbol), "received");
    }
  }
  return [...missing].sort();
}

/** Such as `JobOptions.timeouts.soft`. */
function pathOf(node) {
  if (ts.isSourceFile(node)) return "";
  return [pathOf(node.parent), node.name?.getText()].filter(Boolean).join(".");
}
