// Makes form fields from the JSON Schema of an MCP elicitation. Each field has an element, and a `read` that
// returns its value, or undefined if it was left empty.

import { field, h } from "./dom.js";

const INPUT_TYPES = new Map([
  ["email", "email"],
  ["uri", "url"],
  ["date", "date"],
  ["date-time", "datetime-local"],
]);
const YES_OR_NO = [
  [true, "Yes"],
  [false, "No"],
];
let groups = 0;

export function schemaFields(schema) {
  const required = list(schema?.required);
  const properties = new Map([
    ...required.map((name) => [name, {}]),
    ...Object.entries(schema?.properties ?? {}),
  ]);
  const fields = [...properties].map(([name, property]) => ({
    name,
    ...fieldFor({
      ...withoutNull(property),
      label: String(property?.title ?? name),
      required: required.includes(name),
    }),
  }));
  const given = () =>
    fields.map(({ name, read }) => [name, read()]).filter(([, value]) => value !== undefined);
  return { elements: fields.map((each) => each.element), read: () => Object.fromEntries(given()) };
}

const list = (value) => (Array.isArray(value) ? value : []);

/** Unwraps an optional field, which Pydantic writes as "any of" its type and null. */
function withoutNull(property) {
  const kinds = list(property?.anyOf).filter((kind) => kind?.type !== "null");
  return kinds.length === 1 && kinds[0]?.type ? { ...property, ...kinds[0], anyOf: undefined } : property;
}

/** Returns the schema's choices, as pairs of a value and its label. */
function choicesOf(schema) {
  const titled = list(schema?.oneOf ?? schema?.anyOf).filter((option) => option?.const !== undefined);
  return [
    ...titled.map((option) => [option.const, option.title ?? option.const]),
    ...list(schema?.enum).map((value, index) => [value, schema.enumNames?.[index] ?? value]),
  ];
}

function fieldFor(schema) {
  // A checkbox will not do, because an untouched one would send a "no" that nobody chose.
  if (schema.type === "boolean") return choice(schema, "radio", YES_OR_NO);
  if (choicesOf(schema).length) return choice(schema, "radio", choicesOf(schema));
  if (choicesOf(schema.items).length) return choice(schema, "checkbox", choicesOf(schema.items));
  if (schema.type === "number" || schema.type === "integer") return number(schema);
  return schema.type === "string" ? string(schema) : anyJson(schema);
}

const labelOf = ({ label, required }) => (required ? label : `${label} (optional)`);

function choice(schema, type, choices) {
  const name = `choice-${++groups}`;
  const required = schema.required && type === "radio";
  const inputs = choices.map(([value]) =>
    h("input", { type, name, required, checked: [schema.default].flat().includes(value) }),
  );
  const element = h(
    "fieldset",
    null,
    h("legend", null, labelOf(schema)),
    choices.map(([, label], index) => h("label.choice", null, inputs[index], String(label))),
    schema.description && h("small", null, schema.description),
  );

  function read() {
    const values = choices.filter((_, index) => inputs[index].checked).map(([value]) => value);
    if (type === "radio") return values[0];
    if (!values.length && !schema.required) return undefined;
    if (values.length < schema.minItems)
      throw new Error(`${schema.label}: choose at least ${schema.minItems}`);
    if (values.length > schema.maxItems)
      throw new Error(`${schema.label}: choose at most ${schema.maxItems}`);
    return values;
  }

  return { element, read };
}

function typed(schema, attributes, convert) {
  const input = h("input", { required: schema.required, value: schema.default, ...attributes });
  const read = () => (input.value === "" ? undefined : convert(input.value));
  return { read, element: field(labelOf(schema), input, schema.description) };
}

function number(schema) {
  const step = schema.type === "integer" ? 1 : "any";
  return typed(schema, { type: "number", step, min: schema.minimum, max: schema.maximum }, (text) => {
    if (Math.abs(text) > Number.MAX_SAFE_INTEGER)
      throw new Error(`${schema.label}: too large to send exactly`);
    return Number(text);
  });
}

function string(schema) {
  const type = INPUT_TYPES.get(schema.format) ?? "text";
  const convert = type === "datetime-local" ? (text) => new Date(text).toISOString() : String;
  return typed(schema, { type, minlength: schema.minLength, maxlength: schema.maxLength }, convert);
}

function anyJson(schema) {
  return typed(schema, { placeholder: "JSON", value: JSON.stringify(schema.default) }, (text) => {
    try {
      return JSON.parse(text);
    } catch {
      throw new Error(`${schema.label}: write it as JSON`);
    }
  });
}
