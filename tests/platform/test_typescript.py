import pytest

from itx.platform.typescript import typescript_of

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
HAS_A = {"properties": {"a": {**TEXT, "nullable": True}}}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"type": ["string", "null"]}, "string | null"),
        ({**TEXT, "nullable": True}, "string | null"),
        ({"type": "array", "items": {"enum": ["a", 1]}}, 'Array<"a" | 1>'),
        ({"type": "array", "prefixItems": [TEXT, NUMBER]}, "[string, number]"),
        ({"type": "array", "items": [TEXT, NUMBER]}, "[string, number]"),
        ({"allOf": [{"anyOf": [TEXT, NUMBER]}, TEXT]}, "(string | number) & string"),
        ({"type": "object", "additionalProperties": NUMBER}, "Record<string, number>"),
        (
            {"properties": {"a-b": {**TEXT, "description": "Ends */ here"}}, "required": ["a-b"]},
            '{ /** Ends * / here */ "a-b": string }',
        ),
        ({"$ref": "#/$defs/a~1b%20c/anyOf/1", "$defs": {"a/b c": {"anyOf": [1, TEXT]}}}, "string"),
        ({"properties": {"next": {"$ref": "#"}}}, "{ next?: { next?: unknown } }"),
        ({"$ref": "https://example.com/schema"}, "unknown"),
        ({"enum": []}, "unknown"),
        (
            {"$ref": "#/$defs/a", "properties": {"b": TEXT}, "$defs": {"a": HAS_A}},
            "{ a?: string | null } & { b?: string }",
        ),
        (
            {"allOf": [HAS_A], "properties": {"b": TEXT}, "required": ["a", "b"]},
            "{ a: string | null } & { b: string }",
        ),
        ({"type": "object", "allOf": [HAS_A, {"required": ["a"]}]}, "{ a: string | null }"),
        (
            {"properties": {"b": TEXT}, "oneOf": [HAS_A, {"properties": {"c": TEXT}}]},
            "({ a?: string | null } | { c?: string }) & { b?: string }",
        ),
        ({**HAS_A, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, "{ a?: string | null }"),
        (
            {"allOf": [HAS_A], "anyOf": [{"properties": {"c": TEXT}}]},
            "{ a?: string | null } & { c?: string }",
        ),
        ({**TEXT, "anyOf": [{"format": "date"}, {"format": "time"}]}, "string"),
        ({"$ref": "#/$defs/a", "enum": ["x"], "$defs": {"a": TEXT}}, '"x"'),
        (True, "unknown"),
    ],
)
def test_a_schema_reads_as_typescript(schema, expected):
    assert typescript_of(schema) == expected


def test_shared_references_cannot_make_a_declaration_vast():
    levels = {
        str(level): {"properties": {f"p{n}": {"$ref": f"#/$defs/{level + 1}"} for n in range(200)}}
        for level in range(5)
    }
    assert len(typescript_of({"$ref": "#/$defs/0", "$defs": levels})) < 100_000
