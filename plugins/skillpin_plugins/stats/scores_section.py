"""The schema of `scores` in skillpin.yaml. Every command loads it, so it is apart from the code that sums them up."""

SECTION = {
    "type": ["object", "null"],
    "description": "Outputs for `stats` to sum up, by skill, such as {essays/grade: {output: mark, min: 0.7}}.",
    "propertyNames": {"pattern": "^[a-z0-9_-]+/[a-z0-9_-]+$"},
    "additionalProperties": {
        "type": "object",
        "required": ["output"],
        "properties": {
            "output": {"type": "string", "description": "The name of an output that is a number."},
            "min": {"type": "number", "description": "A lower mean is a breach."},
            "max": {"type": "number", "description": "A higher mean is a breach."},
        },
        "additionalProperties": False,
    },
}
